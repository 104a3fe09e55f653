"""A folder from `verify`: a folder of runs, with what the probes found beside them."""

from pathlib import Path

from chaoslab.features.run.play import publish
from chaoslab.store.manifest import Manifest
from chaoslab.store.run_folder import RunFolder
from chaoslab.store.shell_quoting import as_argument
from chaoslab.store.versioned import read_versioned
from chaoslab_reports.analysis.verification import FORMAT, Verification, judge
from chaoslab_reports.render.verification_outputs import verification_report

VERIFICATION = "verify.json"


def stored_verification(folder: Path) -> Verification | None:
    """None if the folder is not from `verify`."""
    if VERIFICATION not in Manifest(folder).names:
        return None
    return read_versioned(folder / VERIFICATION, Verification, FORMAT)


def report_on_verification(
    folder: RunFolder, verification: Verification, *, draw: bool = True
) -> int:
    """Writes the result files, prints the report and gives the exit status."""
    judged = judge(verification, folder.assess(), folder.history_of)
    report = verification_report(judged, folder.history_of, as_argument(folder.home))
    return publish(folder, report, draw=draw)
