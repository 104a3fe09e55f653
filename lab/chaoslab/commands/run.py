"""`chaoslab run`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from chaoslab.baseline import read_baseline
from chaoslab.commands.progress import progress_bar
from chaoslab.commands.report import report_on
from chaoslab.commands.spread import announce
from chaoslab.errors import LabError, UsageError
from chaoslab.live.layout import Layout
from chaoslab.run_folder import RunFolder
from chaoslab.run_spec import RunSpec
from chaoslab_reports.wording import counted


def run_scenarios(
    specs: Sequence[RunSpec], out: Path | None, baseline: Path | None, layout: Layout | None = None
) -> int:
    """The exit status."""
    play = (
        _live_engine(specs, layout or Layout()) if specs[0].engine == "live" else _sim_engine(specs)
    )
    earlier = read_baseline(baseline, specs) if baseline else None
    folder = RunFolder.create(out, specs, earlier)
    status = 0
    try:
        with progress_bar(f"{counted(len(specs), 'run')} on {specs[0].engine}") as show_progress:
            play(folder, show_progress)
    except (KeyboardInterrupt, LabError) as error:
        finished = len(specs) - folder.unfinished
        print(f"chaoslab: {str(error) or 'Interrupted.'}", file=sys.stderr)
        print(f"{finished} of {len(specs)} runs had finished, and are kept.", file=sys.stderr)
        if not finished:
            return 3
        status = 3
    return max(status, report_on(folder))


Play = Callable[[RunFolder, Callable[[float], None]], None]


def _sim_engine(specs: Sequence[RunSpec]) -> Play:
    from chaoslab.sim.pool import run_all

    return lambda folder, show_progress: run_all(specs, folder.keep, show_progress)


def _live_engine(specs: Sequence[RunSpec], layout: Layout) -> Play:
    """Refuses here, before any folder is touched, if it could not run."""
    if sys.platform == "win32":
        raise UsageError("The live engine needs Linux, macOS or WSL.")
    from chaoslab.live import engine, programs, toxiproxy_program

    toxiproxy = None if layout.workers else toxiproxy_program.require()
    programs.allow_open_files(sum(spec.scenario.devices.count for spec in specs))
    announce(layout)
    return lambda folder, show_progress: engine.run_all(
        specs, toxiproxy, folder.keep, folder.write, show_progress, layout
    )
