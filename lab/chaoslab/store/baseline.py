"""Reads and checks `--baseline` before anything runs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from chaoslab.config.shell import is_text
from chaoslab.errors import UsageError
from chaoslab.plan.spec import RunSpec
from chaoslab.store.run_folder import Baseline, RunFolder
from chaoslab_reports.analysis.baseline.matching import cell_of, find_partners
from chaoslab_reports.history.events import RunStarted
from chaoslab_reports.wording import listed


def read_baseline(path: Path, specs: Sequence[RunSpec]) -> Baseline:
    """Into memory, since the folder may be the very one that is about to be replaced."""
    if not is_text(str(path)):
        raise UsageError(
            f"--baseline: the name {path} is not UTF-8, so no report could hold it. Rename it."
        )
    try:
        folder = RunFolder.open(path)
        earlier = folder.assess()
    except UsageError as error:
        raise UsageError(f"--baseline: {error}") from error
    cells = defaultdict[tuple[str, str], list[RunStarted]](list)
    for start in (spec.first_event() for spec in specs):
        cells[cell_of(start)].append(start)
    found = {cell: find_partners(starts, earlier) for cell, starts in cells.items()}
    if not any(partners.earlier for partners in found.values()):
        reasons = [f"{' / '.join(cell)}: {'; '.join(p.remarks)}." for cell, p in found.items()]
        held = listed(dict.fromkeys(" / ".join(cell_of(run.start)) for run in earlier))
        raise UsageError(
            f"--baseline: nothing in {path} can be compared with these runs. "
            f"{' '.join(reasons[:3])} It holds {held or 'no finished run'}. "
            "Run with the baseline's options, or make a new baseline."
        )
    return folder.as_baseline()
