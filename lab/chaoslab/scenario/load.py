"""Finds a scenario, and reads and checks the whole of it before anything runs."""

import os
import sys
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from chaoslab.config import limits
from chaoslab.config.document import read_text, read_toml
from chaoslab.config.errors import ConfigError, listed, located, printable
from chaoslab.config.from_dict import text_of
from chaoslab.config.quantities import parse_float, read_count
from chaoslab.config.spelling import find, fold, nearest
from chaoslab.config.tables import TOP, key_error, place
from chaoslab.config.times import write_range, write_time
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.scenario.client import ClientModule, with_absolute_paths
from chaoslab.scenario.expect import read_expect
from chaoslab.scenario.faults import read_faults
from chaoslab.scenario.model import STACK_KEYS, Scenario
from chaoslab.scenario.schema import KEYS, SCHEMA, SECTIONS
from chaoslab.scenario.strategies import read_names, read_strategies
from chaoslab.scenario.sweep import Point, dotted, file_at, read_sweep
from chaoslab.scenario.validation import check_jobs, check_keys_matter, check_size
from chaoslab_reports.history.events import SweepPoint

_PACKAGE = "chaoslab_scenarios"


def built_in_names() -> list[str]:
    names = (file.name for file in files(_PACKAGE).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def load(name_or_path: str) -> Scenario:
    """Reads a built-in scenario or a file. A built-in name wins; the file can be had as ./name."""
    if name := find(name_or_path, built_in_names()):
        text = files(_PACKAGE).joinpath(f"{name}.toml").read_text("utf-8-sig")
        return parse(text, name, f"{name} (built in)")
    path = Path(name_or_path)
    with located(name_or_path or '""'):
        # Unlike Path.exists, this does not raise for a name that the system cannot take.
        if not os.path.lexists(name_or_path):
            raise ConfigError(_not_found(path))
        text = read_text(path)
    scenario = parse(text, printable(path.stem), name_or_path, path.parent)
    return _with_each_point(scenario, lambda each: replace(each, argument=name_or_path))


def say_what_it_hides(scenario: Scenario) -> None:
    """Warns if this is a built-in scenario, and a different file here has its name."""
    if scenario.argument not in built_in_names():
        return
    with suppress(OSError):
        for file in sorted(Path().iterdir()):
            if not (find(file.name.removesuffix(".toml"), [scenario.argument]) and file.is_file()):
                continue
            with suppress(ConfigError):
                if read_text(file) == scenario.source:
                    continue
            print(
                f"This is the built-in scenario {scenario.argument}, and not the file "
                f"{printable(file.name)}. To use the file, write ./{printable(file.name)}",
                file=sys.stderr,
            )


def parse(text: str, name: str, origin: str | None = None, folder: Path = Path()) -> Scenario:
    """Reads and checks a scenario's text.

    `origin` names the file in messages, and its paths count from `folder`.
    """
    with located(origin or name):
        top = SCHEMA.read(TOP, read_toml(text, parse_float))
        scenario = (_assemble_sweep if "sweep" in top else _assemble)(top, name, folder.resolve())
        check_keys_matter(scenario.points or [scenario])
    return _with_each_point(scenario, lambda each: replace(each, source=text, argument=name))


def without_file(text: str, name: str) -> Scenario:
    """Reads a scenario whose only file will be the copy in its run folder."""
    scenario = parse(text, name)
    if any(isinstance(each, ClientModule) for each in scenario.strategies.values()):
        scenario = parse(text_of(with_absolute_paths(tomllib.loads(text)), name), name)
    return _with_each_point(scenario, lambda each: replace(each, argument=""))


def with_devices(scenario: Scenario, count: int) -> Scenario:
    """The scenario as --devices changes it. A swept count stays."""

    def resized(each: Scenario) -> Scenario:
        if any(swept.key == "devices.count" for swept in each.swept_keys):
            return each
        each = replace(
            each, devices=replace(each.devices, count=read_count(count, 1, limits.DEVICES))
        )
        check_size(each)
        return each

    with located(f"{scenario.origin}: --devices"):
        return _with_each_point(scenario, resized)


def with_stacks(scenario: Scenario, **options: str | None) -> Scenario:
    """The scenario as --http, --mobile and --browser change it. None leaves a key as it is.

    Of a sweep over such a key, only the points with that value are left.
    """
    for key, typed in options.items():
        if typed is not None:
            scenario = _with_stack_key(scenario, key, read_stack_option(key, typed))
    return scenario


def read_stack_option(key: str, typed: str) -> str:
    """The usual spelling of the value of --http, --mobile or --browser."""
    with located(f"--{key}"):
        return str(KEYS[f"[{STACK_KEYS[key]}]"][key](typed))


def _with_stack_key(scenario: Scenario, key: str, value: str) -> Scenario:
    table = STACK_KEYS[key]

    def is_swept(each: Scenario) -> bool:
        return any(swept.key == f"{table}.{key}" for swept in each.swept_keys)

    def changed(each: Scenario) -> Scenario:
        section = {table: replace(getattr(each, table), **{key: value})}
        return each if is_swept(each) else replace(each, replaced=(*each.replaced, key), **section)

    points = [p for p in scenario.points if not is_swept(p) or p.stack_keys[key] == value]
    return _with_each_point(replace(scenario, points=tuple(points)), changed)


def _with_each_point(scenario: Scenario, change: Callable[[Scenario], Scenario]) -> Scenario:
    return replace(change(scenario), points=tuple(map(change, scenario.points)))


def _assemble_sweep(top: dict[str, Any], name: str, folder: Path) -> Scenario:
    points, metrics = read_sweep(top.pop("sweep"), top)
    scenarios = []
    for point in points:
        keys = tuple(axis.labelled(typed) for axis, typed in point)
        place_in_sweep = ",".join(f"{swept.key}={swept.label}" for swept in keys)
        with located(f"with {place_in_sweep}"):
            scenario = _assemble(file_at(point, top), f"{name}[{place_in_sweep}]", folder, point)
        scenarios.append(replace(scenario, point=SweepPoint(name, keys, metrics)))
    return replace(scenarios[0], name=name, point=None, points=tuple(scenarios))


def _assemble(top: dict[str, Any], name: str, folder: Path, point: Point = ()) -> Scenario:
    stated = frozenset(fold(key) for key, _ in dotted(top))
    makers = SECTIONS | {"proxy": GatewaySettings.of}
    sections: dict[str, Any] = {
        key: make(**SCHEMA.read(f"[{key}]", top.pop(key, {}))) for key, make in makers.items()
    }
    devices = sections["devices"]
    known = read_strategies(top.pop("strategies", {}), folder)
    strategies = known.strategies
    with located(place("compare", TOP)):
        compare = read_names(top.pop("compare"), strategies) if "compare" in top else None
    expect, named = read_expect(top.pop("expect", []), strategies, compare, devices, point)
    if compare is None:
        compare = tuple(dict.fromkeys((*Scenario.compare, *known.own_strategies, *named)))
    if "duration" not in top:
        raise key_error(
            "duration",
            TOP,
            "missing; expected the length of the run, such as "
            'duration = "3m", at the top of the file, above the first [table]',
        )
    if devices.start.high >= top["duration"]:
        raise key_error(
            "start",
            "[devices]",
            f"found {write_range(devices.start)}, expected a time "
            f"before the run ends at {write_time(top['duration'])}. Lower it, or raise `duration`",
        )
    faults = read_faults(top.pop("faults", []), top["duration"], devices)
    scenario = Scenario(
        name,
        compare=compare,
        faults=faults,
        expect=expect,
        stated=stated,
        **known._asdict(),
        **sections,
        **top,
    )
    check_jobs(scenario)
    with located(place("count", "[devices]")):
        check_size(scenario)
    return scenario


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
