"""A folder from `verify`: a folder of runs, with what the probes found beside them."""

from pathlib import Path

import msgspec

from chaoslab.errors import UsageError
from chaoslab.features.run.play import publish
from chaoslab.store.manifest import Manifest
from chaoslab.store.run_folder import RunFolder
from chaoslab.store.shell_quoting import as_argument
from chaoslab_reports.analysis.verification import FORMAT, Header, Verification, judge
from chaoslab_reports.render.verification_outputs import verification_report

VERIFICATION = "verify.json"


def stored_verification(folder: Path) -> Verification | None:
    """None if the folder is not from `verify`."""
    file = folder / VERIFICATION
    if VERIFICATION not in Manifest(folder).names:
        return None
    try:
        stored = file.read_bytes()
        if (found := msgspec.json.decode(stored, type=Header).format) > FORMAT:
            raise UsageError(
                f"{file} has format {found}, and this chaoslab reads up to {FORMAT}. "
                "Upgrade chaoslab."
            )
        return msgspec.json.decode(stored, type=Verification)
    except msgspec.DecodeError as error:
        raise UsageError(f"{file} is damaged: {error}") from error


def report_on_verification(
    folder: RunFolder, verification: Verification, *, draw: bool = True
) -> int:
    """Writes the result files, prints the report and gives the exit status."""
    judged = judge(verification, folder.assess(), folder.history_of)
    report = verification_report(judged, folder.history_of, as_argument(folder.home))
    return publish(folder, report, draw=draw)
