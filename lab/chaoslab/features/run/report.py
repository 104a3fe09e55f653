"""Reports on a folder's runs, whether they were just played or stored earlier."""

import sys

from chaoslab.errors import LabError
from chaoslab.store.run_folder import REPORT, RunFolder
from chaoslab_reports.render.outputs import Report, report_of
from chaoslab_reports.render.terminal import print_document


def report_on(folder: RunFolder, *, draw: bool = True) -> int:
    """Writes the result files, prints the table and gives the exit status.

    `draw` adds the page and its charts.
    """
    runs = folder.assess()
    if not runs:
        raise LabError(f"No run in {folder.path} finished, so there is nothing to report.")
    if draw:
        print("Drawing the report...", file=sys.stderr)
    comparison = folder.compare(runs)
    report = report_of(runs, folder.history_of, unfinished=folder.unfinished, comparison=comparison)
    return publish(folder, report, draw=draw)


def publish(folder: RunFolder, report: Report, *, draw: bool) -> int:
    """Writes a report's files, prints it and gives its exit status."""
    folder.publish(report.files(draw=draw))
    print_document(report.document)
    print(f"Report: {folder.path / REPORT}" if draw else f"Results: {folder.path}")
    return report.exit_status
