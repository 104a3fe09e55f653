"""A folder from `verify`: a folder of runs, with what the probes found beside them."""

from pathlib import Path

from chaoslab.features.run.report import publish
from chaoslab.store.run_folder import VERIFICATION, RunFolder
from chaoslab.store.shell_quoting import as_argument
from chaoslab.store.versioned import read_versioned
from chaoslab_reports.analysis.verification import FORMAT, Verification, judge
from chaoslab_reports.render.verification_outputs import verification_report


def stored_verification(folder: Path) -> Verification:
    return read_versioned(folder / VERIFICATION, Verification, FORMAT)


def report_on_verification(
    folder: RunFolder, verification: Verification, *, draw: bool = True
) -> int:
    """Writes the result files, prints the report and gives the exit status."""
    judged = judge(verification, folder.assess(), folder.history_of)
    report = verification_report(judged, folder.history_of, as_argument(folder.home))
    return publish(folder, report, draw=draw)
