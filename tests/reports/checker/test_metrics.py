"""What must hold of every metric's record, whoever adds one."""

import dataclasses
import math
import subprocess
import sys
from itertools import product

import pytest

from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import Metric, Scope
from chaoslab_reports.checker.run import judge_operations
from chaoslab_reports.history import events as h
from chaoslab_reports.history.events import Expectation
from chaoslab_reports.history.index import HistoryIndex
from reports.made_up_histories import History

CUT_AT = 50
# These describe the run as it was. The last is a rate over the time that was spent undecided.
EXACT = ("operations", "undecided", "storm_rate")
OPEN = range(2, 6)  # the devices whose jobs are still running when the run is cut


def cut_short(end=CUT_AT, used=5000, **start):
    """Two operations are decided. Of five that are not, one has a job that has ended."""
    history = History(end=end, two_way=True, steps=3, capacity=8, **start)
    history.operations(2, progress_delay=1).operations(len(OPEN), done=None, shown=None)
    history.operations(shown=None).fault("outage", 5, 10.5).crash(2)
    history.step("charge", 1, ends=False).step("charge", 6).step("charge", 1, job="j2", ends=False)
    history.add(h.MessageSent(2, "d0-1", 1), h.MessageStored(3, "d0-1", 1))
    history.add(*(h.MessageSent(40, f"d{n}-1", 1) for n in OPEN))
    history.add(*(h.JobProgressed(49, f"j{n}", 0.5) for n in OPEN))
    return history.add(h.Traffic(end, 6, used, used / 1000), h.ConnectionOpened(1, 0))


def ending(state, at=None, screen=None):
    def events(job, operation, device):
        yield h.JobEnded(60, job, state)
        yield from [h.EndShown(at, operation, screen or state, job)] if at else []

    return events


def trouble(job, operation, device):
    yield h.JobCreated(55, operation, f"{job}-again")
    yield from (h.StepBegan(at, job, "reserve", True) for at in (55, 56))
    yield from (h.MessageSent(55, operation, number) for number in (2, 3))
    yield from (h.MessageStored(at, operation, n) for at, n in ((56, 3), (57, 2), (58, 2)))
    yield from [h.RequestSeen(55, device, "GET", "/", 503), h.ConnectionOpened(55, device)] * 9


def ease(job, operation, device):
    yield from (h.MessageStored(51, operation, 1), h.ProgressShown(50.5, operation, job, 0.5))
    yield h.StepBegan(51, job, "charge", False)


ENDINGS = [
    *(ending("completed", at) for at in (60.1, 200, None)),
    ending("failed", 61),
    ending("completed", 61, "failed"),
    lambda job, operation, device: [h.JobForgotten(55, job)],
]


@pytest.fixture(scope="module")
def later():
    """The metrics of each way in which the run might have gone on."""
    found = []
    for end, meanwhile, last_shown in product(ENDINGS, (trouble, ease), (True, False)):
        history = cut_short(400, 90_000 if meanwhile is trouble else 5000)
        history.add(*[h.EndShown(51, "d6-1", "completed", "j6")] * last_shown)
        for n in OPEN:
            history.add(*meanwhile(f"j{n}", f"d{n}-1", n), *end(f"j{n}", f"d{n}-1", n))
        found.append(history.run().metrics)
    return found


def bounds_when_cut(name):
    history = HistoryIndex(cut_short().events())
    scope = Scope(history, judge_operations(history))
    assert scope.undecided == 5
    return METRICS[name].bounds(scope, METRICS[name].measure(scope))


@pytest.mark.parametrize("name", [name for name in METRICS if name not in EXACT])
def test_bounds_hold_however_the_run_would_have_gone_on(name, later):
    low, high, _ = bounds_when_cut(name)
    values = [metrics[name] for metrics in later if metrics[name] is not None]
    assert low <= min(values) <= max(values) <= high
    assert low < high


@pytest.mark.parametrize("name", METRICS)
def test_no_value_that_undecided_operations_could_change_passes(name):
    found = cut_short().run().metrics[name]
    run = cut_short(expectations=(Expectation(name, "==", found),)).run()
    assert run.checks[0].result == ("pass" if name in EXACT else "inconclusive")


@pytest.mark.parametrize("name", METRICS)
def test_bounds_close_on_the_value_once_all_is_decided(name):
    def decided(**start):
        history = History(two_way=True, steps=3, **start).operations(2, progress_delay=1)
        history.step("charge", 1, ends=False).crash(2).step("charge", 6)
        history.fault("outage", 5, 10.5, cuts_off=True)
        history.add(h.MessageSent(2, "d0-1", 1), h.MessageStored(3, "d0-1", 1))
        return history.add(h.Traffic(300, 1, 10, 3.5)).run()

    found = decided().metrics[name]
    assert found < math.inf
    assert decided(expectations=(Expectation(name, "==", found),)).verdict == "pass"


def test_a_metric_cannot_be_made_without_bounds():
    given = {each.name: getattr(METRICS["lost"], each.name) for each in dataclasses.fields(Metric)}
    del given["bounds"]
    with pytest.raises(TypeError, match="bounds"):
        Metric(**given)


def test_a_history_that_expects_an_unknown_metric_is_refused_by_name():
    with pytest.raises(h.HistoryError, match="expects later_metric"):
        History(expectations=(Expectation("later_metric", "==", 0),)).operations().run()


def test_the_registry_imports_nothing_heavy():
    code = "import sys, chaoslab_reports.checker.metrics; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "numpy", "jinja2", "rich", "trio"} & set(loaded)


@pytest.mark.parametrize(
    ("name", "worse", "said"),
    [
        ("bytes", "Lower", '"higher", "lower" or None'),
        ("progress_seen", None, "a baseline needs `worse`"),
        ("lost", "lower", "it counts a harm"),
    ],
)
def test_a_direction_that_would_be_misread_is_refused(name, worse, said):
    with pytest.raises(ValueError, match=said):
        dataclasses.replace(METRICS[name], worse=worse)
