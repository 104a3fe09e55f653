"""`chaoslab run`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

from chaoslab.commands.report import report_on
from chaoslab.errors import LabError, UsageError
from chaoslab.run_folder import RunFolder
from chaoslab.run_spec import RunSpec


def run_scenarios(specs: Sequence[RunSpec], out: Path | None) -> int:
    """The exit status."""
    play = _live_engine(specs) if specs[0].engine == "live" else _sim_engine(specs)
    folder = RunFolder.create(out, specs)
    status = 0
    try:
        with _progress_bar(f"{len(specs)} runs on {specs[0].engine}") as show_progress:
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


def _live_engine(specs: Sequence[RunSpec]) -> Play:
    """Refuses here, before any folder is touched, if it could not run."""
    if sys.platform == "win32":
        raise UsageError("The live engine needs Linux, macOS or WSL.")
    from chaoslab.live import engine, programs, toxiproxy_program

    toxiproxy = toxiproxy_program.require()
    programs.allow_open_files(sum(spec.scenario.devices.count for spec in specs))
    return lambda folder, show_progress: engine.run_all(
        specs, toxiproxy, folder.keep, folder.write, show_progress
    )


@contextmanager
def _progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    console = Console(stderr=True)
    columns = (title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    tenths_logged = -1

    def show(share: float) -> None:
        nonlocal tenths_logged
        progress.update(bar, completed=share)
        # A log cannot redraw a bar, so it gets a line now and then.
        if not console.is_terminal and int(share * 10) > tenths_logged:
            tenths_logged = int(share * 10)
            console.print(f"{title}: {share:.0%}")

    with Progress(
        *columns, console=console, refresh_per_second=4, disable=not console.is_terminal
    ) as progress:
        bar = progress.add_task(title, total=1.0)
        show(0.0)
        yield show
