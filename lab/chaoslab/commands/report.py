"""`chaoslab report`, which is also how `chaoslab run` ends."""

import sys

from rich.console import Console

from chaoslab.commands.safeguards import report_on_safeguards
from chaoslab.errors import LabError
from chaoslab.store.run_folder import REPORT, RunFolder
from chaoslab_reports.analysis.overall import overall
from chaoslab_reports.render.publish import publish
from chaoslab_reports.render.terminal import terminal_table
from chaoslab_reports.safeguards.grid import is_safeguard_grid


def report_on(folder: RunFolder) -> int:
    """The exit status."""
    runs = folder.assess()
    if not runs:
        raise LabError(f"No run in {folder.path} finished, so there is nothing to report.")
    print("Drawing the report...", file=sys.stderr)
    if is_safeguard_grid(runs):
        return report_on_safeguards(folder, runs)
    comparison = folder.compare(runs)
    files = publish(runs, folder.history_of, unfinished=folder.unfinished, comparison=comparison)
    folder.publish(files)
    Console().print(terminal_table(runs, comparison, folder.unfinished), crop=False)
    print(f"Report: {folder.path / REPORT}")
    return overall(runs, comparison, folder.unfinished).exit_status
