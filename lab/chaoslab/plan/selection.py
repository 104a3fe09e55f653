"""From what was asked for to the list of runs."""

import difflib
from collections import defaultdict
from collections.abc import Sequence

from chaoslab.config import limits
from chaoslab.config.spelling import fold
from chaoslab.errors import UsageError
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import find_strategy, load, with_devices
from chaoslab.scenario.model import Engine, Scenario
from chaoslab_reports.history.events import SweptKey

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
    scenarios = _at_points(scenarios, points)
    pairs = []
    for scenario in scenarios:
        asked = [find_strategy(scenario, typed) for typed in strategy_names]
        names = dict.fromkeys(filter(None, asked)) if asked else scenario.compare
        pairs += [(scenario, name) for name in names]
    if (runs := len(pairs) * len(seeds)) > limits.RUNS:
        raise UsageError(
            f"That is {runs:,} runs ({len(pairs):,} for each seed), and one command can make at "
            f"most {limits.RUNS:,}. Ask for fewer with --point, --strategy or --seeds."
        )
    specs = [RunSpec(scenario, name, engine, seed) for scenario, name in pairs for seed in seeds]
    for spec in specs:
        _require_possible(spec)
    return specs


def _at_points(scenarios: list[Scenario], typed: Sequence[str]) -> list[Scenario]:
    """Several values for one key add up. A scenario that does not sweep the key stays."""
    known = {f"{s.key}={s.label}": s for each in scenarios for s in _swept_keys(each)}
    wanted = defaultdict[str, set[str]](set)
    for text in typed:
        alike = [name for name in known if _squeezed(name) == _squeezed(text)]
        if not (found := [text] if text in known else alike):
            choices = f"Choose among: {', '.join(known)}" if known else "None has a [sweep]"
            raise UsageError(f"--point: the scenarios have no point {text!r}. {choices}.")
        for swept in (known[name] for name in found):
            wanted[swept.key].add(swept.label)
    return [
        scenario
        for scenario in scenarios
        if all(s.label in wanted[s.key] for s in _swept_keys(scenario) if s.key in wanted)
    ]


def _swept_keys(scenario: Scenario) -> tuple[SweptKey, ...]:
    return scenario.point.keys if scenario.point else ()


def _squeezed(text: str) -> tuple[str, str]:
    """A dash in a value is kept, since "2-5s" is not "25s"."""
    key, _, value = text.partition("=")
    return fold(key), "".join(value.casefold().split())


def _require_possible(spec: RunSpec) -> None:
    if spec.scenario.messages.every and spec.strategy.transports[0].holds_submit:
        raise UsageError(
            f"{spec.scenario.argument}: the strategy {spec.strategy_name!r} learns its job's ID "
            "only at the end, so it cannot send the job [messages]. Leave it out."
        )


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
