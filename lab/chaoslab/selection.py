"""From what was asked for to the list of runs."""

import difflib
from collections.abc import Sequence

from chaoslab.errors import UsageError
from chaoslab.run_spec import RunSpec
from chaoslab.scenario.load import find_strategy, load, with_devices
from chaoslab.scenario.model import Engine, Scenario
from chaoslab.scenario.spelling import fold

HEADLINE = ("calm", "packet-loss", "nat-drop", "app-suspend", "buffering-proxy", "polling-storm")


def select_runs(
    scenario_names: Sequence[str],
    strategy_names: Sequence[str],
    *,
    engine: Engine,
    seeds: Sequence[int],
    devices: int | None,
    points: Sequence[str] = (),
) -> list[RunSpec]:
    """A strategy that only some of the scenarios define runs in those alone."""
    scenarios = _load_all(scenario_names or HEADLINE)
    if devices is not None:
        scenarios = [with_devices(scenario, devices) for scenario in scenarios]
    for typed in strategy_names:
        if not any(find_strategy(scenario, typed) for scenario in scenarios):
            known = sorted({name for scenario in scenarios for name in scenario.strategies})
            nearest = difflib.get_close_matches(typed.lower(), known, n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"There are {known}."
            raise UsageError(f"--strategy: there is no strategy {typed!r}. {hint}")
    scenarios = [point for scenario in scenarios for point in scenario.points or [scenario]]
    for typed in points:
        scenarios = _at_point(scenarios, typed)
    specs = []
    for scenario in scenarios:
        asked = [find_strategy(scenario, typed) for typed in strategy_names]
        names = dict.fromkeys(filter(None, asked)) if asked else scenario.compare
        specs += [RunSpec(scenario, name, engine, seed) for name in names for seed in seeds]
    return specs


def _at_point(scenarios: list[Scenario], typed: str) -> list[Scenario]:
    """Those that do not sweep the key stay as they are."""
    known = {
        _squeezed(f"{swept.key}={swept.label}"): f"{swept.key}={swept.label}"
        for scenario in scenarios
        for swept in (scenario.point.keys if scenario.point else ())
    }
    if _squeezed(typed) not in known:
        choices = f"Choose among: {', '.join(known.values())}" if known else "None has a [sweep]"
        raise UsageError(f"--point: the scenarios have no point {typed!r}. {choices}.")
    key, _, label = known[_squeezed(typed)].partition("=")
    return [
        scenario
        for scenario in scenarios
        if not scenario.point
        or all(swept.label == label for swept in scenario.point.keys if swept.key == key)
    ]


def _squeezed(text: str) -> str:
    return fold(text).replace("_", "")


def _load_all(names: Sequence[str]) -> list[Scenario]:
    scenarios: dict[str, Scenario] = {}
    for name in names:
        scenario = load(name)
        first = scenarios.setdefault(scenario.name, scenario)
        if first.source != scenario.source:
            raise UsageError(
                f"{first.argument} and {scenario.argument} are both called {scenario.name!r}, "
                "so their results could not be told apart. Rename one."
            )
    return list(scenarios.values())
