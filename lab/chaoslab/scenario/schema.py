"""Every table of a scenario file, with its keys and how each is read."""

from functools import partial
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import PlainValidator

from chaoslab.config import limits, values
from chaoslab.config.errors import Unexpected
from chaoslab.config.quantities import read_count
from chaoslab.config.spelling import find, suggestion
from chaoslab.config.values import Flag, Interval, one_of, or_off, read_by
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.network.settings import Network, Radio
from chaoslab.scenario.model import (
    Devices,
    Expect,
    Fault,
    Flaw,
    Job,
    Messages,
    Provider,
    Scenario,
    Server,
)
from chaoslab.scenario.thresholds import read_threshold
from chaoslab_clients.strategy import BackoffKind, KeyScope, Strategy, Transport
from chaoslab_reports.history.expectations import METRIC_UNITS, DeviceKind

TOP = "the top of the file"
FAULT = "[[faults]]"
STRATEGY = "[strategies.NAME]"
EXPECT = "[[expect]]"

# Keys by their unit. Any other amount is a time, a power or a count.
SHARES = ("share", "loss", "failure_rate", "poison_rate", "repeat_rate", "forgery_rate")
SIZES = ("upload", "size")

SECTIONS: dict[str, type] = {
    "devices": Devices,
    "job": Job,
    "messages": Messages,
    "server": Server,
    "provider": Provider,
    "network": Network,
    "proxy": GatewaySettings,
    "radio": Radio,
}


def _keys(model: type) -> dict[str, Any]:
    """The fields of a model that are annotated with a reader."""
    hints = get_type_hints(model, include_extras=True)
    return {
        "for" if name == "lasts" else name: hint
        for name, hint in hints.items()
        if get_origin(hint) is Annotated
    }


def _retries(value: object) -> int | None:
    if (on := values.switch(value)) is not None:
        return None if on else 0
    if isinstance(value, str) and find(value, ["forever"]):
        return None
    try:
        return read_count(value, 0, limits.RETRIES)
    except Unexpected:
        expected = f'a whole number from 0 to {limits.RETRIES:,}, or "forever"'
        raise Unexpected(value, expected + suggestion(value, ["forever"])) from None


def _time_or_switch(usual: float | None) -> PlainValidator:
    return read_by(or_off(lambda value: usual if values.switch(value) else values.interval(value)))


# A key of type Any is read later, because its meaning depends on other keys.
KEYS: dict[str, dict[str, Any]] = {
    TOP: _keys(Scenario)
    | dict.fromkeys(("compare", *SECTIONS, "faults", "strategies", "expect", "sweep"), Any),
    **{f"[{name}]": _keys(model) for name, model in SECTIONS.items()},
    FAULT: _keys(Fault),
    STRATEGY: {
        "base": Any,
        "transport": Annotated[Transport, read_by(one_of(Transport))],
        "idempotency_key": Flag,
        "key_scope": Annotated[KeyScope, read_by(one_of(KeyScope))],
        "lookup_after": Annotated[float | None, _time_or_switch(Strategy.lookup_after)],
        "retries": Annotated[int | None, read_by(_retries)],
        "request_timeout": Interval,
        "backoff": Annotated[BackoffKind, read_by(one_of(BackoffKind))],
        "watchdog": Annotated[float | None, _time_or_switch(Strategy.watchdog)],
        "resume": Flag,
        "reconcile": Flag,
        "status_fallback": Flag,
        "persist": Flag,
        "poll_interval": Interval,
        "fallback": Annotated[Transport | None, read_by(or_off(one_of(Transport)))],
        "fallback_after": Interval,
        "browser_reconnect": Flag,
        "server_flaws": Annotated[tuple[Flaw, ...], read_by(values.some_of(get_args(Flaw)))],
    },
    EXPECT: {
        "strategy": Any,
        "where": Any,
        "kind": Annotated[DeviceKind, read_by(one_of(DeviceKind))],
        **_keys(Expect),
        **{name: Annotated[Any, read_by(partial(read_threshold, name))] for name in METRIC_UNITS},
    },
}
