"""Decides whether a result was missed: the person's patience ran out before it came.

It is the one rule for a simulated app, whose screen is seen, and for a real one behind a proxy.
"""

from chaoslab_reports.history.index import HistoryIndex, JobRecord
from chaoslab_reports.history.spans import time_outside


class Patience:
    """The patience of one device's person. Time away from the app, or cut off, is excused."""

    def __init__(self, history: HistoryIndex, device: int) -> None:
        self._history = history
        self._excused = history.under(device, lambda fault: fault.background or fault.cuts_off)
        if history.start.patience_after_faults:
            self._excused = [(0.0, history.last_fault_end)]

    def ran_out(self, since: float, until: float | None = None) -> bool:
        """Whether it ran out in that time. None is the end of the run."""
        start, end = self._history.start, self._history.end if until is None else until
        spent = time_outside(since, end, self._excused)
        # A proxy learns of an end only afterwards, so a wait that equals the limit was longer.
        return spent >= start.patience if start.real_app else spent > start.patience

    def missed(self, job: JobRecord, came_at: float | None) -> bool:
        """Whether the job's result was missed. `came_at` is None if it never came."""
        return job.ended is not None and self.ran_out(job.ended.at, came_at)

    def may_be_late(self, job: JobRecord, came_at: float | None) -> bool:
        """Whether it would be late had the job ended just after it was last seen running."""
        return job.running_at is not None and self.ran_out(job.running_at, came_at)
