"""How `chaoslab safeguards` ends, and what `chaoslab report` makes of its folder."""

from collections.abc import Sequence

from rich.console import Console

from chaoslab.store.run_folder import REPORT, RunFolder
from chaoslab_reports.checker.run import Run
from chaoslab_reports.safeguards.grid import SafeguardGrid
from chaoslab_reports.safeguards.publish import publish
from chaoslab_reports.safeguards.terminal import terminal_report


def report_on_safeguards(folder: RunFolder, runs: Sequence[Run]) -> int:
    """The exit status. Nothing is expected of these runs, so harm is a finding and no failure."""
    grid = SafeguardGrid(runs, folder.unfinished)
    folder.publish(publish(grid))
    Console().print(terminal_report(grid))
    print(f"Report: {folder.path / REPORT}")
    return 3 if grid.inconclusive or folder.unfinished else 0
