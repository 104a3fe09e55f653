"""Every table of a scenario file, with its keys, how each is read and what it means."""

import re
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any, Literal

from chaoslab.config import limits, values
from chaoslab.config.errors import Unexpected, listed, show
from chaoslab.config.quantities import (
    bare_number,
    notation_hint,
    read_count,
    read_share,
    refuse_grouping,
    short_text,
)
from chaoslab.config.spelling import find, fold, nearest, pick
from chaoslab.config.tables import TOP, Schema, keys_of
from chaoslab.config.times import read_time
from chaoslab.config.values import ValueType, flag, interval, one_of, or_off
from chaoslab.faults.record import Anchor, fault_types
from chaoslab.scenario.backoff import backoff_changes
from chaoslab.scenario.flaws import FLAWS
from chaoslab.scenario.model import Expect, Scenario
from chaoslab_clients.safeguards import KeyScope, RetryOn
from chaoslab_clients.stacks import READERS
from chaoslab_clients.strategy import Strategy
from chaoslab_clients.transports import TRANSPORTS
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.history.events import DeviceKind, Operator

FAULT = "[[faults]]"
STRATEGY = "[strategies.NAME]"
EXPECT = "[[expect]]"

# The tables that a file has at most one of, each with the class that holds its keys.
SECTIONS: dict[str, Any] = {
    each.name: each.type for each in fields(Scenario) if is_dataclass(each.type)
}

_SYNONYMS = {
    "type": "kind",
    "protocol": "http",
    "http_version": "http",
    "latency": "rtt",
    "delay": "rtt",
    "packet_loss": "loss",
    "burst": "loss_burst",
    "burst_loss": "loss_burst",
    "duration": "for",
    "lasts": "for",
    "start": "at",
    "strategy": "compare",
    "strategies": "strategy",
    "timeout": "request_timeout",
    "give_up_after": "follow_retries",
    "edge": "preset",
    "module": "client",
    "missed": "missed_terminal",
    "wrong": "wrong_outcome",
    "duplicates": "duplicate_jobs",
}
_NOT_KEYS = {
    (TOP, "name"): "a scenario takes its name from its file; remove this key",
    (STRATEGY, "preset"): 'a strategy names its preset as its base, such as base = "axios-retry"',
    (TOP, "seed"): "the seed is given on the command line, with --seed",
}
_SIGNS: dict[str, Operator] = {
    "=": "==",
    "==": "==",
    "<": "<",
    "<=": "<=",
    "≤": "<=",
    ">": ">",
    ">=": ">=",
    "≥": ">=",
}
_SIGNED = re.compile(r"([<>=!≤≥]+) ?(.*)")


def _threshold(metric: str, value: object) -> tuple[Operator, float | Literal["all"]]:
    """What is expected of a metric, such as 0, "all" or "<= 2s"."""
    signed = _SIGNED.fullmatch(short_text(value))
    sign, amount = signed.groups() if signed else ("=", value)
    if sign not in _SIGNS:
        raise Unexpected(value, "a comparison that starts with =, <, <=, > or >=")
    if short_text(amount).lower() == "all":
        if not METRICS[metric].counts_operations:
            outcomes = listed([name for name in METRICS if METRICS[name].counts_operations], "and")
            raise Unexpected(value, f'a number: "all" is only for {outcomes}')
        return _SIGNS[sign], "all"
    if METRICS[metric].counts_operations and bare_number(amount) is None:
        expected = 'a number of operations, "all", or a comparison such as "> 0"'
        raise Unexpected(value, expected + notation_hint(amount))
    try:
        return _SIGNS[sign], _amount(METRICS[metric].unit.kind, amount)
    except Unexpected as error:
        error.found = value  # as the file has it, sign included
        raise


def _amount(unit: str, amount: object) -> float:
    if unit == "share":
        return read_share(amount)
    if unit == "count":
        try:
            return read_count(amount, 0, limits.METRIC_VALUE)
        except Unexpected:
            expected = 'a whole number such as 0, or a comparison such as "> 0"'
            raise Unexpected(amount, expected + notation_hint(amount)) from None
    number = bare_number(amount)
    if number is None and unit == "seconds":
        return read_time(amount)
    if number is None or number < 0:
        expected = 'a number, or a comparison such as "<= 2.5"'
        raise Unexpected(amount, expected + notation_hint(amount))
    refuse_grouping(amount)
    return float(number)


def _retries(value: object) -> int | None:
    """A count, or None for ever."""
    if (on := values.switch(value)) is not None:
        return None if on else 0
    if isinstance(value, str) and find(value, ["forever"]):
        return None
    try:
        return read_count(value, 0, limits.RETRIES)
    except Unexpected:
        expected = f'a whole number from 0 to {limits.RETRIES:,}, or "forever"'
        raise Unexpected(value, expected, nearest(value, ["forever"])) from None


def _request_timeout(value: object) -> float | Literal["auto"]:
    usual = values.switch(value) or (isinstance(value, str) and find(value, ["auto"]))
    return "auto" if usual else interval(value)


def _some_devices(value: object) -> float:
    if not (share := values.share(value)):
        raise Unexpected(value, "a share above 0%, or the fault would hit no device")
    return share


def _time_or_switch(usual: float | None) -> ValueType[float | None]:
    """A time, or `true` for the usual one."""
    return or_off(
        ValueType(lambda value: usual if values.switch(value) else interval(value), "seconds")
    )


def _advise(header: str, key: str, value: object) -> str | None:
    """Advice on an unknown key, where there is better than the nearest spelling."""
    is_table = isinstance(value, dict)
    if is_table and header == STRATEGY:
        return 'found a table inside a strategy. Quote a name with a dot in it: [strategies."v1.2"]'
    if is_table and header == FAULT:
        return f"found a table inside a fault. Start each with {FAULT}, then kind = {show(key)}"
    if is_table and (header, fold(key)) == (TOP, "strategy"):
        return f'not a key here. Did you mean "strategies"? Otherwise it goes in {EXPECT}'
    return _NOT_KEYS.get((header, fold(key)))


_LATER = ValueType(lambda value: value)  # for a key whose meaning depends on other keys
_PATH = values.text(4096)

COMMON_FAULT_KEYS: dict[str, ValueType[Any]] = {
    "kind": ValueType(partial(pick, known=fault_types())).means("One of the kinds below"),
    "at": values.time_range.means("When it begins (a range)"),
    "for": values.time_range.means(
        "How long it lasts (a range). By default, to the end of the run"
    ),
    "share": ValueType(_some_devices, "share").means("The share of devices that it hits"),
    "after": one_of(Anchor).means(
        "Count `at` from the device's first `tap`, or from when its job is `accepted`"
    ),
}
# By kind. Two kinds may each read a key of one name in their own way.
FAULT_KEYS = {
    kind: COMMON_FAULT_KEYS | keys_of(each.options) for kind, each in fault_types().items()
}
KEYS: dict[str, dict[str, ValueType[Any]]] = {
    TOP: keys_of(Scenario)
    | {"compare": _LATER.means("The strategies to run. Without it, the file's own run too")}
    | dict.fromkeys((*SECTIONS, "faults", "strategies", "expect", "sweep"), _LATER),
    **{f"[{name}]": keys_of(model) for name, model in SECTIONS.items()},
    FAULT: {key: each for keys in FAULT_KEYS.values() for key, each in keys.items()},
    STRATEGY: {
        "base": _LATER.means("The strategy or preset to start from"),
        "client": _PATH.means(
            "Your own Python, JavaScript or TypeScript module, relative to this file. Of the keys "
            "below, it takes `python`, `node` and `server_flaws`"
        ),
        "python": _PATH.means("The interpreter of a Python `client`, if not the lab's"),
        "node": _PATH.means("That of a JavaScript `client`, if not `node`"),
        "transport": ValueType(partial(pick, known=TRANSPORTS)).means(
            "One of the transports above"
        ),
        "idempotency_key": flag.means("Send the same key with every retry and second tap"),
        "key_scope": one_of(KeyScope).means(
            "`request` makes a new key for each request, which is a common mistake"
        ),
        "lookup_after": _time_or_switch(Strategy.lookup_after).means(
            "Once a submit is this old, look its job up before retrying, in case the key has "
            "expired"
        ),
        "retries": ValueType(_retries).means("How often to retry the submit"),
        "retry_on": one_of(RetryOn).means(
            "With `network-error`, a submit is not retried after a timeout or a 5xx"
        ),
        "follow_retries": ValueType(_retries).means(
            "How often in a row to retry while following the job, before showing an error"
        ),
        "poll_retries": or_off(values.count(0, limits.RETRIES)).means(
            "How often to retry a failed poll without waiting for `poll_interval`"
        ),
        "request_timeout": or_off(ValueType(_request_timeout, "seconds")).means(
            "How long to wait for an answer. `auto` is 10 s, or 60 s for `sync`"
        ),
        "backoff": backoff_changes.means("The delays between retries"),
        "watchdog": _time_or_switch(Strategy.watchdog).means(
            "The silence after which a stream or long poll is given up. `false` also turns "
            "off `fresh_connection` and `ping`, unless the table sets them"
        ),
        "ping": or_off(interval).means("The time between OkHttp's pings, on HTTP/2 and WebSocket"),
        "fresh_connection": flag.means("After a timeout, use none of the open connections again"),
        "resume": flag.means(
            "On reconnecting, send `Last-Event-ID` or a cursor, and any unacknowledged messages"
        ),
        "reconcile": flag.means(
            "On returning to the foreground or the network, ask once for the status"
        ),
        "status_fallback": flag.means(
            "With `reconcile`, also ask for the status when a stream fails"
        ),
        "persist": flag.means("Save the key and the job ID, so that they survive a `kill`"),
        "poll_interval": interval.means("The time between requests, for `poll`"),
        "fallback": or_off(ValueType(partial(pick, known=TRANSPORTS))).means(
            "The transport to change to when streams do not get through"
        ),
        "fallback_after": interval.means("The silence on a new stream that triggers `fallback`"),
        "browser_reconnect": flag.means("Leave reconnecting to the stack's `EventSource`"),
        "sse_reader": or_off(ValueType(partial(pick, known=READERS))).means(
            "`fetch-event-source`, in place of the stack's `EventSource`"
        ),
        "server_flaws": values.some_of(FLAWS).means(
            "The flaws of the server that this strategy runs against"
        ),
    },
    EXPECT: {
        "strategy": _LATER.means("Only this strategy, or list of strategies"),
        "where": _LATER.means("Only these values of swept keys"),
        "kind": one_of(DeviceKind).means("Only the `web` or the `mobile` devices"),
        **keys_of(Expect),
    },
}
for _metric in METRICS:
    if _metric in KEYS[EXPECT]:
        raise ValueError(f"the metric {_metric} is named like a key of {EXPECT}")
    KEYS[EXPECT][_metric] = ValueType(partial(_threshold, _metric))
SCHEMA = Schema(KEYS, _SYNONYMS, _advise)
