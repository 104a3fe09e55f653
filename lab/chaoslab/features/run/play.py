"""Plays runs on their engine, stores each as it ends, and reports on what finished."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from chaoslab.engines.live.cluster.layout import Layout, allow_open_files
from chaoslab.errors import CutShort, LabError, UsageError
from chaoslab.features.run.prepare_workers import announce
from chaoslab.features.run.report import report_on
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.progress import progress_bar
from chaoslab.scenario.load import say_what_it_hides
from chaoslab.store.baseline import read_baseline
from chaoslab.store.out_folder import claim
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.analysis.overall_verdict import EXIT_STATUS
from chaoslab_reports.render.outputs import report_of
from chaoslab_reports.render.terminal import print_document
from chaoslab_reports.wording import counted

Play = Callable[[RunFolder, Callable[[float], None]], None]


def run_scenarios(
    specs: Sequence[RunSpec],
    out: Path | None,
    baseline: Path | None,
    layout: Layout | None = None,
    *,
    draw: bool = True,
) -> int:
    """Plays the runs into `out`, and gives the exit status. `draw` adds the page and charts.

    Raises CutShort, after reporting on the runs that had finished, if anything stops it.
    """
    play = (
        _live_engine(specs, layout or Layout()) if specs[0].engine == "live" else _sim_engine(specs)
    )
    earlier = read_baseline(baseline, specs) if baseline else None
    with claim(out) as claimed:
        folder = RunFolder.create(claimed, specs, earlier)
        for scenario in {spec.scenario.argument: spec.scenario for spec in specs}.values():
            say_what_it_hides(scenario)
        return play_and_report(folder, specs, play, partial(report_on, folder, draw=draw))


def play_and_report(
    folder: RunFolder, specs: Sequence[RunSpec], play: Play, report: Callable[[], int]
) -> int:
    """Plays the runs into a new folder, and gives the exit status that `report` gives."""
    stop = None
    try:
        title = f"{counted(len(specs), 'run')} on {specs[0].engine}"
        with progress_bar(title) as show_progress:
            play(folder, show_progress)
    except (KeyboardInterrupt, LabError, UsageError) as error:
        stop = folder.stop_short(error)
        if not folder.finished:
            raise stop from None
    except Exception:
        print(folder.set_aside(), file=sys.stderr)
        raise
    try:
        status = report()
    except (KeyboardInterrupt, LabError, UsageError) as error:
        stop, status = stop or folder.stop_short(error), 0
        # No report could be written, which must not hide a failure.
        if failed := [run for run in folder.assess() if run.verdict == "fail"]:
            print_document(report_of(failed, folder.history_of).document)
            status = 1
    if stop:
        raise CutShort(str(stop), status if status == EXIT_STATUS["fail"] else stop.status)
    return status


def _sim_engine(specs: Sequence[RunSpec]) -> Play:
    from chaoslab.engines.sim.twice import run_all_and_compare

    def play(folder: RunFolder, show_progress: Callable[[float], None]) -> None:
        def keep(index: int, history: bytes, wall_s: float) -> None:
            folder.keep(index, history, wall_s)
            if folder.unfinished:  # afterwards it would have one core, while the others idle
                folder.check_ahead(index, history)

        run_all_and_compare(specs, keep, show_progress)

    return play


def _live_engine(specs: Sequence[RunSpec], layout: Layout) -> Play:
    """The live engine. It refuses here, before any folder is touched, if it could not run."""
    toxiproxy = require_live(layout)
    if not layout.workers:
        allow_open_files(sum(spec.scenario.devices.count for spec in specs))
    announce(layout)
    return partial(play_live, dict(enumerate(specs)), toxiproxy, layout)


def require_live(layout: Layout) -> Path | None:
    """Refuses if the live engine could not run. Gives Toxiproxy, unless workers bring their own."""
    if sys.platform == "win32":
        raise UsageError("The live engine needs Linux, macOS or WSL.")
    from chaoslab.engines.live.toxiproxy import program as toxiproxy_program

    return None if layout.workers else toxiproxy_program.require()


def play_live(
    specs: Mapping[int, RunSpec],
    toxiproxy: Path | None,
    layout: Layout,
    folder: RunFolder,
    show_progress: Callable[[float], None],
) -> None:
    """Plays runs on the live engine. Each is given by its place among the folder's."""
    from chaoslab.engines.live import engine

    def keep(index: int, history: bytes, wall_s: float) -> None:
        folder.keep(list(specs)[index], history, wall_s)

    engine.run_all(list(specs.values()), toxiproxy, keep, folder.write, show_progress, layout)
