"""The options of `chaoslab explain`, which tells one operation's story, and why it ended so."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chaoslab.cli.options import option
from chaoslab.errors import UsageError

if TYPE_CHECKING:
    from chaoslab_reports.analysis.timeline import OperationTimeline
    from chaoslab_reports.checker.run import Run
    from chaoslab_reports.history.events import Event, RunStarted


def explain(
    path: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder from `chaoslab run` or `proxy`.")
    ],
    wanted: Annotated[
        str | None,
        typer.Argument(
            metavar="operation",
            help="As in operations.csv, such as d12-1. Default: the first gone wrong.",
        ),
    ] = None,
    scenario: Annotated[str | None, option("NAME", "Only its runs.")] = None,
    strategy: Annotated[str | None, option("NAME", "Only its runs.")] = None,
    seed: Annotated[int | None, option("N", "Only its runs.")] = None,
    slowest: Annotated[
        bool, typer.Option("--slowest", help="The one whose result took longest to be shown.")
    ] = False,
    chart: Annotated[Path | None, option("FILE", "Draw its lanes, as .png or .svg.")] = None,
    trace: Annotated[Path | None, option("FILE", "Write a JSON trace, for Perfetto.")] = None,
    log: Annotated[
        bool, typer.Option("--log", help="Instead, print all that your code printed in its run.")
    ] = False,
) -> None:
    """Tell one operation's story, its cause, and what would have helped."""
    from chaoslab.store.export import Export
    from chaoslab_reports.analysis.timeline import slowest_of, timeline_of
    from chaoslab_reports.render.sentences.timeline import explanation, whole_log
    from chaoslab_reports.render.sentences.verdict import run_name
    from chaoslab_reports.render.trace import to_trace

    if slowest and wanted:
        raise UsageError(f"Give either {wanted} or --slowest, not both.")
    if log and (chart or trace or slowest):
        raise UsageError("--log is of a whole run. Leave out --chart, --trace and --slowest.")
    if chart and chart.suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"--chart: found {chart}, expected a name that ends in .png or .svg.")
    if trace and trace.suffix.lower() != ".json":
        raise UsageError(f"--trace: found {trace}, expected a name that ends in .json.")
    chart_file = Export("--chart", chart) if chart else None
    trace_file = Export("--trace", trace) if trace else None
    runs, history_of = _open(path, partial(_chosen, path, scenario, strategy, seed))
    every = [(run, each) for run in runs for each in run.operations]
    if not (found := [pair for pair in every if wanted in (None, pair[1].id)]):
        hint = f" Its first is {every[0][1].id}." if every else ""
        raise UsageError(f"{path} has no operation{f' {wanted!r}' if wanted else 's'}.{hint}")
    # An ID recurs in every run. The one that went wrong is the one that people ask about.
    run, operation = max(
        found,
        key=lambda pair: (pair[1].went_wrong, pair[0].verdict == "fail", bool(pair[0].exceptions)),
    )
    if log:
        print(run_name(run.start), file=sys.stderr)
        print("\n".join(whole_log(history_of(run))) or "No code of yours printed anything there.")
        return
    if slowest:
        if not (picked := slowest_of(runs)):
            raise UsageError(f"--slowest: no result was seen to be shown in these runs of {path}.")
        run, operation = picked
        never = sum(each.shown_at is None for _, each in found)
        left_out = f" It leaves out {never:,} that showed nothing." * bool(never)
        print(f"The slowest operation that showed its result.{left_out}\n")
    elif wanted is None and not operation.went_wrong:
        print("No operation went wrong, so this is the first one.\n")
    elif wanted and len(found) > 1:
        print(
            f"{wanted} is in {len(found)} runs; choose with --scenario, --strategy and --seed.",
            file=sys.stderr,
        )
    timeline = timeline_of(history_of(run), operation.id)
    print(explanation(run, timeline))
    if chart_file:
        chart_file.write(_picture(timeline, chart_file.file.suffix.lower()))
        print(f"Chart: {chart}")
    if trace_file:
        trace_file.write(to_trace(timeline))
        print(f"Trace: {trace}")


def _chosen(
    path: Path,
    scenario: str | None,
    strategy: str | None,
    seed: int | None,
    starts: "list[RunStarted]",
) -> list[int]:
    """The places of the runs that the options ask for."""
    chosen = dict(enumerate(starts))
    if in_sweep := {at: s for at, s in chosen.items() if s.point and s.point.sweep == scenario}:
        chosen, scenario = in_sweep, None
    for key, value in (("scenario", scenario), ("strategy", strategy), ("seed", seed)):
        present = list(dict.fromkeys(getattr(start, key) for start in chosen.values()))
        if value is not None and value not in present:
            raise UsageError(f"--{key}: {path} has no such run of {value!r}; it has {present}.")
        chosen = {at: start for at, start in chosen.items() if value in (None, getattr(start, key))}
    return list(chosen)


def _open(
    path: Path, choose: "Callable[[list[RunStarted]], list[int]]"
) -> "tuple[list[Run], Callable[[Run], Iterable[Event]]]":
    """The folder's chosen runs, and the way to each one's history. No other run is checked."""
    from chaoslab.store.out_folder import recover
    from chaoslab.store.run_folder import PROXY_HISTORY, RunFolder
    from chaoslab_reports.checker.run import assess
    from chaoslab_reports.history.events import HistoryError
    from chaoslab_reports.history.stored import decode_proxy_history

    recover(path)
    if not (file := path / PROXY_HISTORY).is_file():
        folder = RunFolder.open(path)
        runs = folder.assess(choose(folder.starts()))
        folder.save_cache()
        return runs, folder.history_of
    try:
        events = decode_proxy_history(file.read_bytes())
        run = assess(events)
    except HistoryError as error:
        raise UsageError(f"Cannot use {file}: {error}") from error
    return [run for _ in choose([run.start])], lambda _: events


def _picture(timeline: "OperationTimeline", suffix: str) -> bytes:
    from chaoslab_reports.render.charts.timeline import timeline_chart

    drawn = timeline_chart(timeline)
    return drawn.png if suffix == ".png" else drawn.svg
