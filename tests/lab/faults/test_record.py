"""A new fault: its record is checked, it is described whole, and it counts only if it acted."""

from dataclasses import dataclass, replace
from typing import Annotated

import pytest

from chaoslab.config import values
from chaoslab.config.tables import keys_of
from chaoslab.faults import outage
from chaoslab.faults.record import (
    APP,
    SERVER,
    Fault,
    FaultOptions,
    FaultType,
    Injected,
    fault_types,
)
from chaoslab.scenario.describe import describe_fault
from chaoslab.scenario.schema import FAULT, FAULT_KEYS, KEYS
from chaoslab_reports.history import events as h
from lab_runs import fault, one_device


@dataclass(frozen=True)
class Limit(FaultOptions):
    limit: Annotated[int, values.count(1, 1000), "Requests a second"] = 5
    every: Annotated[float, values.interval, "Time"] = 1.0


async def throttle(options, system, exposure):
    with system.gateway.override(exposure.fault, capacity=options.limit):
        yield Injected("gateway")


@pytest.fixture
def as_outage(monkeypatch):
    """Puts another record under the name "outage"."""

    def register(**changes):
        record = replace(outage.FAULT, **{"options": Limit, "inject": throttle} | changes)
        monkeypatch.setitem(fault_types(), "outage", record)
        monkeypatch.setitem(FAULT_KEYS, "outage", FAULT_KEYS["outage"] | keys_of(Limit))
        for key, value_type in keys_of(Limit).items():
            monkeypatch.setitem(KEYS[FAULT], key, value_type)

    return register


@pytest.mark.parametrize("at", ["0s", "5s"])
@pytest.mark.parametrize(("limit", "exposed"), [(1, 1), (1000, 0)])
def test_a_fault_on_the_gateway_counts_only_if_it_refused(as_outage, at, limit, exposed):
    as_outage()
    throttled = fault("outage", at, "10s", f"limit = {limit}")
    played = one_device(throttled, base="poll", own='poll_interval = "300ms"')
    refused = any(request.refused_with for request in played.of(h.RequestSeen))
    assert played["exposed"] == refused == exposed
    assert played.run.verdict == ("none" if exposed else "inconclusive")


def test_a_limit_does_not_count_what_the_proxys_own_would_refuse(as_outage):
    as_outage()
    throttled = fault("outage", "0s", "10s", "limit = 1") + "[proxy]\ncapacity = 1"
    played = one_device(throttled, base="poll", own='poll_interval = "300ms"')
    assert any(request.refused_with for request in played.of(h.RequestSeen))
    assert (played["exposed"], [doubt.idle_fault for doubt in played.run.doubts]) == (0, [True])


def test_a_fault_on_the_server_that_kills_nothing_exposes_nothing(as_outage):
    as_outage(hits=SERVER, traits=h.FaultTraits("server"))
    assert one_device(fault("outage", "5s", "10s")).run.verdict == "inconclusive"


@pytest.mark.parametrize(("first", "second"), [("10s", "20s"), ("30s", "5s")])
def test_overrides_of_the_gateway_end_in_any_order(as_outage, first, second):
    as_outage()
    both = fault("outage", "2s", first, "limit = 1") + fault("outage", "5s", second, "limit = 99")
    own = 'poll_interval = "300ms"'
    played = one_device(both, base="poll", own=own, job="1m")
    refused = [request.at for request in played.of(h.RequestSeen) if request.refused_with]
    seconds = {"before": (2, 5), "under both": (5, 10), "between": (12, 32), "after": (32, 99)}
    found = {name for name, (a, b) in seconds.items() if any(a <= at < b for at in refused)}
    assert found == ({"before", "between"} if first == "30s" else {"before"})


def test_a_description_names_the_keys_that_were_changed(as_outage):
    as_outage()
    assert describe_fault(Fault("outage")).endswith("until the end")
    changed = Fault("outage", options=Limit(7, 0.5))
    assert describe_fault(changed).endswith('until the end, limit = 7, every = "0.5s"')


def test_a_bare_yield_is_named(as_outage):
    async def bare(options, system, exposure):
        yield

    as_outage(inject=bare)
    with pytest.RaisesGroup(
        pytest.RaisesExc(AssertionError, match="must yield"),
        flatten_subgroups=True,
        allow_unwrapped=True,
    ):
        one_device(fault("outage", "5s"))


@dataclass(frozen=True)
class Taken(FaultOptions):
    share: Annotated[float, values.share, "Share"] = 1.0


@dataclass(frozen=True)
class Wordless(FaultOptions):
    cut: values.Flag = False


class Undecorated(FaultOptions):
    cut: Annotated[bool, values.flag, "Whether to cut"] = False


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        ({"traits": h.FaultTraits("waiting")}, "rule of exposure"),
        ({"traits": h.FaultTraits("server")}, "rule of exposure"),
        ({"without_for": "its own time"}, "`own_time`"),
        ({"traits": h.FaultTraits("refuse")}, "rule of exposure"),
        ({"traits": h.FaultTraits("waiting"), "hits": APP}, "by_hand"),
        ({"by_hand": "pull the plug"}, "by_hand"),
        ({"options": Taken}, "`share`, and that name is taken"),
        ({"options": Wordless}, "`cut: Annotated"),
        ({"options": Undecorated}, "@dataclass"),
    ],
)
def test_a_slip_in_a_record_is_refused_at_once(slip, words):
    with pytest.raises(ValueError, match=words):
        replace(outage.FAULT, **slip)


def test_the_rule_of_exposure_has_no_default():
    with pytest.raises(TypeError, match="traits"):
        FaultType(name="x", summary="", hits=SERVER, options=Limit, inject=throttle)
    with pytest.raises(TypeError, match="exposure"):
        h.FaultTraits()
