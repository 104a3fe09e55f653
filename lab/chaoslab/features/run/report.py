"""Judges a folder's runs and reports on them: how `chaoslab run` ends, and `chaoslab report`."""

import sys
from collections.abc import Sequence

from rich.console import Console

from chaoslab.errors import LabError
from chaoslab.store.run_folder import REPORT, RunFolder
from chaoslab_reports.analysis.overall import overall
from chaoslab_reports.checker.run import Run
from chaoslab_reports.render.publish import publish
from chaoslab_reports.render.run_terminal import terminal_table
from chaoslab_reports.safeguards.grid import SafeguardGrid, is_safeguard_grid
from chaoslab_reports.safeguards.publish import publish as publish_safeguards
from chaoslab_reports.safeguards.terminal import terminal_report


def report_on(folder: RunFolder, *, draw: bool = True) -> int:
    """Writes the result files, prints the table and gives the exit status.

    `draw` adds the page and its charts.
    """
    runs = folder.assess()
    if not runs:
        raise LabError(f"No run in {folder.path} finished, so there is nothing to report.")
    if draw:
        print("Drawing the report...", file=sys.stderr)
    if is_safeguard_grid(runs):
        return _report_on_safeguards(folder, runs)
    comparison = folder.compare(runs)
    files = publish(
        runs, folder.history_of, unfinished=folder.unfinished, comparison=comparison, draw=draw
    )
    folder.publish(files)
    Console().print(terminal_table(runs, comparison, folder.unfinished), crop=False)
    print(f"Report: {folder.path / REPORT}" if draw else f"Results: {folder.path}")
    return overall(runs, comparison, folder.unfinished).exit_status


def _report_on_safeguards(folder: RunFolder, runs: Sequence[Run]) -> int:
    """The exit status. Nothing is expected of these runs, so harm is a finding and no failure."""
    grid = SafeguardGrid(runs, folder.unfinished)
    folder.publish(publish_safeguards(grid))
    Console().print(terminal_report(grid))
    print(f"Report: {folder.path / REPORT}")
    return 3 if grid.inconclusive or folder.unfinished else 0
