"""The options of `chaoslab explain`, which tells one operation's story."""

import sys
from typing import Annotated

import typer

from chaoslab.cli.options import Folder, option
from chaoslab.errors import UsageError


def explain(
    path: Folder,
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
) -> None:
    """Tell one operation's story, step by step."""
    from chaoslab.store.run_folder import RunFolder
    from chaoslab_reports.analysis.timeline import timeline_of
    from chaoslab_reports.render.sentences.timeline import explanation

    folder = RunFolder.open(path)
    runs = folder.assess()
    if in_sweep := [run for run in runs if run.start.point and run.start.point.sweep == scenario]:
        runs, scenario = in_sweep, None
    for key, value in (("scenario", scenario), ("strategy", strategy), ("seed", seed)):
        present = list(dict.fromkeys(getattr(run.start, key) for run in runs))
        if value is not None and value not in present:
            raise UsageError(f"--{key}: {path} has no such run of {value!r}; it has {present}.")
        runs = [run for run in runs if value in (None, getattr(run.start, key))]
    found = [(run, each) for run in runs for each in run.operations if wanted in (None, each.id)]
    if not found:
        raise UsageError(
            f"{path} has no operation{f' {wanted!r}' if wanted else 's'}. "
            "The `operation` column of operations.csv lists them."
        )
    # An ID recurs in every run. The one that went wrong is the one that people ask about.
    run, operation = min(
        found, key=lambda pair: (not pair[1].went_wrong, pair[0].verdict != "fail")
    )
    if wanted is None and not operation.went_wrong:
        print("No operation went wrong, so this is the first one.\n")
    elif wanted and len(found) > 1:
        print(
            f"{wanted} is in {len(found)} runs; choose with --scenario, --strategy and --seed.",
            file=sys.stderr,
        )
    print(explanation(run, timeline_of(folder.history_of(run), operation.id)))
