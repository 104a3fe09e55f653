"""Finds a scenario, and reads and checks the whole of it before anything runs."""

import os
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from chaoslab.scenario import limits
from chaoslab.scenario.document import read_text, read_toml
from chaoslab.scenario.expect import read_expect
from chaoslab.scenario.faults import read_faults
from chaoslab.scenario.mistakes import ScenarioError as ScenarioError
from chaoslab.scenario.mistakes import listed, located, printable
from chaoslab.scenario.model import Scenario
from chaoslab.scenario.quantities import read_count
from chaoslab.scenario.schema import SECTIONS, TOP
from chaoslab.scenario.spelling import find, nearest
from chaoslab.scenario.strategies import read_names, read_strategies
from chaoslab.scenario.tables import place, read_table
from chaoslab.scenario.times import write_range, write_time
from chaoslab_clients.strategy import BUILT_IN

_PACKAGE = "chaoslab_scenarios"


def built_in_names() -> list[str]:
    names = (file.name for file in files(_PACKAGE).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def load(name_or_path: str) -> Scenario:
    """A built-in name wins over a file of that name, which can be had as ./name."""
    if name := find(name_or_path, built_in_names()):
        text = files(_PACKAGE).joinpath(f"{name}.toml").read_text("utf-8-sig")
        return parse(text, name, f"{name} (built in)")
    path = Path(name_or_path)
    with located(name_or_path or '""'):
        # Unlike Path.exists, this does not raise for a name that the system cannot take.
        if not os.path.lexists(name_or_path):
            raise ScenarioError(_not_found(path))
        text = read_text(path)
    return replace(parse(text, printable(path.stem), name_or_path), argument=name_or_path)


def parse(text: str, name: str, origin: str | None = None) -> Scenario:
    """`origin` names the file in messages."""
    with located(origin or name):
        scenario = _assemble(read_table(TOP, read_toml(text)), name)
        with located(place("count", "[devices]")):
            _check_size(scenario)
    return replace(scenario, source=text, argument=name)


def with_devices(scenario: Scenario, count: int) -> Scenario:
    with located(f"{scenario.argument or scenario.name}: --devices"):
        devices = replace(scenario.devices, count=read_count(count, 1, limits.DEVICES))
        scenario = replace(scenario, devices=devices)
        _check_size(scenario)
    return scenario


def find_strategy(scenario: Scenario, typed: str) -> str | None:
    """The name as the scenario spells it."""
    return find(typed, scenario.strategies)


def _assemble(top: dict[str, Any], name: str) -> Scenario:
    sections = {
        key: model(**read_table(f"[{key}]", top.pop(key, {}))) for key, model in SECTIONS.items()
    }
    devices = sections["devices"]
    strategies = read_strategies(top.pop("strategies", {}))
    with located(place("compare", TOP)):
        compare = read_names(top.pop("compare"), strategies) if "compare" in top else None
    expect = read_expect(top.pop("expect", []), strategies, compare, devices)
    if compare is None:
        own = [name for name in strategies if name not in BUILT_IN]
        named = [name for each in expect for name in each.strategies]
        compare = tuple(dict.fromkeys((*Scenario.compare, *own, *named)))
    if "duration" not in top:
        raise ScenarioError(
            f"{place('duration', TOP)}: missing; expected the length of the run, such as "
            'duration = "3m", at the top of the file, above the first [table]'
        )
    if devices.start.high >= top["duration"]:
        raise ScenarioError(
            f"{place('start', '[devices]')}: found {write_range(devices.start)}, expected a time "
            f"before the run ends at {write_time(top['duration'])}. Lower it, or raise `duration`"
        )
    faults = read_faults(top.pop("faults", []), top["duration"], devices)
    return Scenario(
        name,
        strategies=strategies,
        compare=compare,
        faults=faults,
        expect=expect,
        **sections,
        **top,
    )


def _check_size(scenario: Scenario) -> None:
    count, each = scenario.devices.count, scenario.devices.operations
    if count * each > limits.OPERATIONS:
        raise ScenarioError(
            f"found {count:,} devices with {each:,} `operations` each, "
            f"expected at most {limits.OPERATIONS:,} operations in all"
        )
    hits = sum(max(1, round(fault.share * count)) for fault in scenario.faults)
    if hits > limits.FAULT_HITS:
        raise ScenarioError(
            f"found {count:,} devices, which the faults would hit {hits:,} times, "
            f"expected at most {limits.FAULT_HITS:,} hits in all"
        )


def _not_found(path: Path) -> str:
    names = built_in_names()
    try:
        beside = {file.stem: str(file) for file in path.parent.iterdir() if file.suffix == ".toml"}
    except PermissionError as error:
        return f"its folder cannot be read: {error.strerror}"
    except (OSError, ValueError):
        beside = {}
    # By stem, or the shared ".toml" would make any two files look alike.
    options = {name: name for name in names} | beside
    near = nearest(path.stem, options)
    hint = f'. Did you mean "{options[near]}"?' if near else ""
    if path.parent != Path():
        return f"no such file{hint}"
    return f"no such file, and not a built-in scenario ({listed(names)}){hint}"
