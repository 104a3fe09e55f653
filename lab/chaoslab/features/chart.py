"""Draws one metric of a folder's runs into one file. It judges only the runs that it draws."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace as replace_fields

from chaoslab.config.errors import Unexpected, listed, located, printable, show
from chaoslab.config.spelling import find, pick
from chaoslab.errors import UsageError
from chaoslab.store.export import Export
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import RunStarted
from chaoslab_reports.render.charts.canvas import DoesNotFit, TitleTooLong
from chaoslab_reports.render.charts.presentation import PAGES, NoValue, presentation_chart
from chaoslab_reports.render.charts.styles import strategy_styles

_SUFFIXES = (".png", ".svg", ".pdf")
_USUAL_METRIC = "missed_terminal"
_MOST_SCENARIOS = 40  # no page holds more, so there is no use in judging their runs


class Choice(NamedTuple):
    """What to draw, as it was typed. An empty list is the default."""

    metrics: Sequence[str]
    scenarios: Sequence[str]
    strategies: Sequence[str]
    points: Sequence[str]


def write_chart(path: Path, choice: Choice, out: Path, size: str, title: str | None) -> None:
    """Writes the chart, and prints its title and where it is."""
    with located("--size"):
        size = pick(size, PAGES)
    if title is not None and not title.strip():
        raise UsageError("--title is empty. Give it a value, or leave it out.")
    folder = RunFolder.open(path)
    export = _export(out)
    if not (every := folder.starts()):
        raise UsageError(f"No run in {path} finished, so there is nothing to chart.")
    starts = _choose(every, choice)
    metric = _metric(choice.metrics, starts)
    if len({_scenario(start) for start in starts}) > _MOST_SCENARIOS:
        raise _too_much(starts, size)
    styles = strategy_styles(every)
    places = {id(start): place for place, start in enumerate(every)}
    runs = folder.assess([places[id(start)] for start in starts], by_kind=False)
    folder.save_cache()
    try:
        picture = presentation_chart(
            ResultMatrix([_for_chart(run, metric) for run in runs]),
            metric,
            {start.strategy: styles[start.strategy] for start in starts},
            size=size,
            file_format=out.suffix[1:].lower(),
            title=title and title.strip(),
            unfinished=folder.unfinished,
        )
    except NoValue:
        known = [name for name in METRICS if any(run.metrics[name] is not None for run in runs)]
        others = listed([name for name in known if name != metric])
        raise UsageError(f"--metric: these runs have no {metric}. Choose {others}.") from None
    except TitleTooLong as error:
        raise UsageError(f"--title: one line holds {error.most} of these characters.") from None
    except DoesNotFit:
        raise _too_much(starts, size) from None
    export.write(picture.content)
    print(f"{printable(picture.title)}\nChart: {out}")


def _export(out: Path) -> Export:
    if out.suffix.lower() not in _SUFFIXES:
        with located("--out"):
            raise Unexpected(str(out), f"a file whose name ends in {listed(_SUFFIXES)}")
    return Export("--out", out)


def _scenario(start: RunStarted) -> str:
    """The name of a run's scenario, or of its sweep."""
    return start.point.sweep if start.point else start.scenario


def _choose(starts: list[RunStarted], choice: Choice) -> list[RunStarted]:
    """The runs to draw. Scenarios and strategies come in the order in which they were asked for."""
    scenarios = list(dict.fromkeys(map(_scenario, starts)))
    with located("--scenario"):
        wanted = [name if name in scenarios else pick(name, scenarios) for name in choice.scenarios]
    plain = [start.scenario for start in starts if not start.point]
    if not wanted and not choice.points and plain and (sweeps := {*scenarios} - {*plain}):
        left_out = printable(listed(sorted(sweeps), "and"))
        print(f"Sweeps are left out: {left_out}. Draw one with --scenario.", file=sys.stderr)
        wanted = plain
    if not (wanted or plain or choice.points) and len(scenarios) > 1:
        raise UsageError(f"Choose a sweep with --scenario: {printable(listed(scenarios))}.")
    starts = [start for start in starts if not wanted or _scenario(start) in wanted]
    if choice.points:
        from chaoslab.plan.selection import read_points  # slow to import

        keys = [start.point.keys if start.point else () for start in starts]
        is_wanted = read_points(choice.points, (swept for each in keys for swept in each))
        starts = [start for start, own in zip(starts, keys, strict=True) if is_wanted(own)]
        if not starts:
            raise UsageError("--point: no run has all of those values.")
    names = list(dict.fromkeys(start.strategy for start in starts))
    with located("--strategy"):
        strategies = [_strategy(typed, names) for typed in choice.strategies] or names
    order = wanted or scenarios
    chosen = [start for start in starts if start.strategy in strategies]
    if empty := [name for name in choice.scenarios if not find(name, map(_scenario, chosen))]:
        raise UsageError(f"--scenario: {show(empty[0])} has no run of the strategies or points.")
    return sorted(chosen, key=lambda s: (order.index(_scenario(s)), strategies.index(s.strategy)))


def _strategy(typed: str, names: list[str]) -> str:
    """A strategy by its name, or a transport's own by the words that label it."""
    from chaoslab_clients.transports import TRANSPORTS  # slow to import

    own = {
        name: each.strategy
        for each in TRANSPORTS.values()
        for name in (each.name, each.words)
        if each.strategy in names
    }
    if not find(typed, names) and (words := find(typed, own)):
        return str(own[words])
    return pick(typed, names)


def _metric(typed: Sequence[str], starts: Sequence[RunStarted]) -> str:
    if len(typed) > 1:
        raise UsageError("--metric: a chart has one metric. Make a chart for each.")
    if typed:
        with located("--metric"):
            return pick(typed[0], METRICS)
    point = starts[0].point if len({*map(_scenario, starts)}) == 1 else None
    asked = point.metrics if point else ()
    return next((name for name in asked if name in METRICS), _USUAL_METRIC)


def _too_much(starts: Sequence[RunStarted], size: str) -> UsageError:
    scenarios = list(dict.fromkeys(map(_scenario, starts)))
    strategies = list(dict.fromkeys(start.strategy for start in starts))
    keys = (swept for start in starts if start.point for swept in start.point.keys)
    points = list(dict.fromkeys(f"{swept.key}={swept.label}" for swept in keys))
    choices = {
        "--scenario": scenarios,
        "--strategy": strategies,
        "--point": points * (len(scenarios) == 1),
    }
    lines = [f"  {name}: {printable(listed(of))}" for name, of in choices.items() if len(of) > 1]
    wider = "Try --size doc, or choose" if size == "slide" else "Choose"
    return UsageError("\n".join([f"That is too much to be legible. {wider} fewer with:", *lines]))


def _for_chart(run: Run, metric: str) -> Run:
    """The run, with any sweep asking for the chart's metric."""
    point = run.start.point and replace_fields(run.start.point, metrics=(metric,))
    return replace(run, start=replace_fields(run.start, point=point))
