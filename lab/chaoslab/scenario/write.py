"""A scenario as the text of a file, with only the keys that differ from their defaults."""

from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from chaoslab.config.tables import TOP
from chaoslab.config.values import ValueType
from chaoslab.config.write import changed_fields, write_decimal, write_value
from chaoslab.faults.record import Fault
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.scenario.backoff import write_backoff
from chaoslab.scenario.client import ClientModule
from chaoslab.scenario.model import Expect, Scenario
from chaoslab.scenario.schema import EXPECT, FAULT, FAULT_KEYS, KEYS, SECTIONS, STRATEGY
from chaoslab_clients.strategy import BUILT_IN, NO_REMEDIES
from chaoslab_reports.checker.metrics import METRICS

_SETUP = ("duration", "patience", "patience_after_faults")


def write_scenario(scenario: Scenario, folder: Path | None = None) -> str:
    """The file's text. Of the scenario's own strategies, it has only those that are compared.

    Paths count from the `folder` that it is for, or else are absolute.
    """
    changed = changed_fields(scenario)
    top: dict[str, object] = {
        key: changed[key]
        for key in ("description", "duration", "compare", "patience", "patience_after_faults")
        if key in changed
    }
    tables = [write_table("", top, KEYS[TOP])]
    for name in SECTIONS:
        if keys := _section_keys(getattr(scenario, name)):
            tables.append(write_table(f"[{name}]", keys, KEYS[f"[{name}]"]))
    tables += [
        write_table(FAULT, _fault_keys(each), FAULT_KEYS[each.kind]) for each in scenario.faults
    ]
    for name in scenario.compare:
        if name not in BUILT_IN:
            own = scenario.strategies[name]
            keys = own.keys(folder) if isinstance(own, ClientModule) else {"base": "default"}
            keys |= _strategy_keys(scenario, name)
            tables.append(write_table(f"[strategies.{write_value(name)}]", keys, KEYS[STRATEGY]))
    return "\n\n".join([*tables, *_expect_tables(scenario)]) + "\n"


def changed_keys(scenario: Scenario, strategy: str) -> dict[str, object]:
    """What a run of the strategy is set up by, where that is not the default.

    Keys are named as in a sweep, such as "network.loss" and "faults.1.for".
    """
    top = changed_fields(scenario)
    tables = {
        "": {key: top[key] for key in _SETUP if key in top},
        **{f"{name}.": changed_fields(getattr(scenario, name)) for name in SECTIONS},
        **{f"faults.{n}.": _fault_keys(fault) for n, fault in enumerate(scenario.faults, 1)},
        "strategy.": _strategy_keys(scenario, strategy),
    }
    tables["proxy."].pop("preset", None)  # its keys are there, and only they decide the run
    own = scenario.strategies[strategy]
    if isinstance(own, ClientModule):
        tables["strategy."]["client"] = own.file.name  # a baseline may be from another machine
    elif not own.backoff.name:
        del tables["strategy."]["backoff"]
        tables["strategy.backoff."] = changed_fields(own.backoff)
    return {table + key: value for table, keys in tables.items() for key, value in keys.items()}


def _section_keys(section: object) -> dict[str, object]:
    """Those that differ from the defaults, or from the section's preset."""
    if not (isinstance(section, GatewaySettings) and section.preset):
        return changed_fields(section)
    preset = vars(GatewaySettings.of(section.preset))
    changed = {key: value for key, value in vars(section).items() if value != preset[key]}
    return {"preset": section.preset, **changed}


def _strategy_keys(scenario: Scenario, name: str) -> dict[str, object]:
    flaws = {"server_flaws": scenario.server_flaws[name]} if name in scenario.server_flaws else {}
    strategy = scenario.strategies[name]
    if isinstance(strategy, ClientModule):
        return {**flaws}
    keys = {key: value for key, value in changed_fields(strategy).items() if key not in NO_REMEDIES}
    # What a remedy is when it is left out depends on the watchdog.
    implied = BUILT_IN["default"].with_keys(watchdog=strategy.watchdog)
    keys |= {
        key: on for key in NO_REMEDIES if (on := getattr(strategy, key)) != getattr(implied, key)
    }
    if "backoff" in keys:
        keys["backoff"] = write_backoff(strategy.backoff)
    return keys | flaws


def _fault_keys(fault: Fault) -> dict[str, object]:
    keys = {"for" if key == "lasts" else key: value for key, value in changed_fields(fault).items()}
    keys.pop("options", None)
    return keys | changed_fields(fault.options)


def _scope(expect: Expect) -> dict[str, object]:
    """The keys that say which runs an expectation applies to."""
    named = {"strategy": expect.strategies, "kind": expect.expectation.kind}
    own = {key: value for key, value in changed_fields(expect).items() if key in KEYS[EXPECT]}
    return {key: value for key, value in named.items() if value} | own


def _expect_tables(scenario: Scenario) -> list[str]:
    tables: list[dict[str, object]] = []
    for heading, group in groupby(scenario.expect, _scope):
        tables.append(dict(heading))
        for wanted in (expect.expectation for expect in group):
            if wanted.metric in tables[-1]:
                tables.append(dict(heading))
            amount = wanted.value if wanted.value == "all" else write_decimal(wanted.value)
            if METRICS[wanted.metric].unit.kind == "share":
                amount = f"{write_decimal(float(amount) * 100)}%"
            if wanted.comparison != "==":
                amount = f"{wanted.comparison} {amount}"
            tables[-1][wanted.metric] = int(amount) if amount.isdecimal() else amount
    return [write_table(EXPECT, keys, KEYS[EXPECT]) for keys in tables]


def write_table(
    line: str, keys: Mapping[str, object], types: Mapping[str, ValueType[Any]] | None = None
) -> str:
    """A table under its header line. `types` gives the units of any bare numbers."""
    lines = [line]
    for key, value in keys.items():
        lines.append(f"{key} = {write_value(value, types[key].unit if types else 'number')}")
    return "\n".join(lines).lstrip()
