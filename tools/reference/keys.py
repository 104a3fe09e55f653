"""The keys of a scenario file, each with its default."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import MISSING, fields
from typing import Any

from chaoslab.config.errors import Unexpected
from chaoslab.config.tables import TOP
from chaoslab.config.times import write_time
from chaoslab.config.values import ValueType
from chaoslab.config.write import write_value
from chaoslab.faults.record import Fault
from chaoslab.scenario.backoff import BACKOFF_KEYS, write_backoff
from chaoslab.scenario.model import Scenario
from chaoslab.scenario.schema import COMMON_FAULT_KEYS, EXPECT, KEYS, SECTIONS, STRATEGY
from chaoslab_clients.backoff import BackoffPolicy
from chaoslab_clients.strategy import Strategy
from chaoslab_reports.checker.metrics import METRICS
from tools.reference import entry

Keys = Mapping[str, ValueType[Any]]


def defaults_of(model: Any) -> dict[str, object]:
    return {each.name: each.default for each in fields(model) if each.default is not MISSING}


def entries(keys: Keys, defaults: Mapping[str, object]) -> list[str]:
    return [
        entry(f"{key} = {_spelling(defaults[key], each)}" if key in defaults else key, each.meaning)
        for key, each in keys.items()
    ]


def _spelling(default: object, value_type: ValueType[Any]) -> str:
    if default is None:
        for word in (False, "auto", "forever"):
            with suppress(Unexpected):
                if value_type(word) is None:
                    return write_value(word)
    if isinstance(default, float) and value_type.unit == "seconds":
        return write_value(write_time(default).replace(" ", ""))
    return write_value(default, value_type.unit)


def given(defaults: Mapping[str, object]) -> dict[str, object]:
    """Without the keys that are simply absent by default."""
    return {key: value for key, value in defaults.items() if value is not None}


def _settings() -> list[str]:
    own = {key: each for key, each in KEYS[TOP].items() if each.meaning}
    lines = entries(own, defaults_of(Scenario))
    for name, model in SECTIONS.items():
        lines += ["", f"### `[{name}]`", "", *entries(KEYS[f"[{name}]"], defaults_of(model))]
    return lines


def table(part: str) -> str:
    strategy = defaults_of(Strategy) | {"base": "default"}
    strategy["backoff"] = write_backoff(Strategy.backoff)
    scope = {key: each for key, each in KEYS[EXPECT].items() if key not in METRICS}
    parts = {
        "settings": _settings(),
        "fault": entries(COMMON_FAULT_KEYS, given(defaults_of(Fault))),
        "strategy": entries(KEYS[STRATEGY], strategy),
        "backoff": entries(BACKOFF_KEYS, defaults_of(BackoffPolicy)),
        "expect": entries(scope, {}),
    }
    return "\n".join(parts[part])
