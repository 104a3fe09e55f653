"""Decides whether a result was missed: the person's patience ran out before it came.

It is the one rule for a simulated app, whose screen is seen, and for a real one behind a proxy,
where an end is only seen to be fetched.
"""

from dataclasses import dataclass
from typing import Literal

from chaoslab_reports.history.events import RequestRoute
from chaoslab_reports.history.index import HistoryIndex, JobRecord
from chaoslab_reports.history.spans import time_outside
from chaoslab_reports.wording import seconds

FetchOutcome = Literal["fetched", "late", "never_fetched", "not_fetched_yet", "running", "unknown"]

ROUTE_NAMES: dict[RequestRoute, str] = {
    "status": "the status route",
    "events": "the event stream",
    "poll": "a long poll",
    "socket": "the WebSocket",
}
# A stream may tell of an end a moment before the status route does.
_STATUS_LAG_S = 2.0


class Patience:
    """The patience of one device's person. Time away from the app, or cut off, is excused."""

    def __init__(self, history: HistoryIndex, device: int) -> None:
        self._history = history
        self._excused = history.under(device, lambda fault: fault.background or fault.cuts_off)
        if history.start.patience_after_faults:
            self._excused = [(0.0, history.last_fault_end)]

    def ran_out(self, since: float, until: float | None = None) -> bool:
        """Whether patience ran out in that time. None is the end of the run."""
        start, end = self._history.start, self._history.end if until is None else until
        spent = time_outside(since, end, self._excused)
        # A proxy learns of an end only afterwards, so a wait that equals the limit was longer.
        return spent >= start.patience if start.real_app else spent > start.patience

    def missed(self, job: JobRecord, came_at: float | None) -> bool:
        """Whether the job's result was missed. `came_at` is None if it never came."""
        return job.ended is not None and self.ran_out(job.ended.at, came_at)

    def may_be_late(self, job: JobRecord, came_at: float | None) -> bool:
        """Whether the result is late if its job ended just after it was last seen running."""
        return job.running_at is not None and self.ran_out(job.running_at, came_at)


@dataclass(frozen=True)
class Fetch:
    """What became of one job's result."""

    outcome: FetchOutcome
    reason: str
    waited_s: float | None = None  # from the job's end to its fetch, or to the end of the history

    @property
    def missed(self) -> bool:
        return self.outcome in ("late", "never_fetched")


def judge_fetch(job: JobRecord, patience: Patience, history: HistoryIndex) -> Fetch:
    """Whether the job's end got through to a real app.

    What the proxy could not read, or may itself have caused, is unknown and not missed.
    """
    ended, running_at = job.ended, job.running_at or job.created_at
    fetch = next((each for each in job.fetches if each.state == job.state), None)
    until = fetch.at if fetch else history.end
    waited = round(max(0.0, until - ended.at), 3) if ended else None
    missed = patience.missed(job, until)
    if fetch and job.overdue and running_at > fetch.at + _STATUS_LAG_S:
        return Fetch("unknown", f"the app was told {fetch.state}, and the job went on running")
    if fetch and not missed:
        if patience.may_be_late(job, until):
            return Fetch("unknown", "the proxy could not time its end, so it may have come late")
        after = f", {seconds(waited)} after it ended" if waited and waited >= 1 else ""
        return Fetch("fetched", f"through {ROUTE_NAMES.get(fetch.route)}{after}", waited)
    if not ended:
        problem = job.unended and job.unended.problem
        return Fetch("unknown", problem) if problem else Fetch("running", "it had not ended")
    if job.fetches and not fetch:
        return Fetch("unknown", f"the app was told {job.fetches[0].state}, which is not its end")
    if job.elsewhere:
        return Fetch("unknown", "the app was sent to another origin to follow it")
    if job.unread_at >= running_at - _STATUS_LAG_S and not (fetch and job.unread_at >= fetch.at):
        return Fetch("unknown", "the app got news of it that the target file does not describe")
    limit = f"the patience of {seconds(history.start.patience)}"
    if not missed:
        reason = f"no end got through in {seconds(waited)}, but {limit} had not run out"
        return Fetch("not_fetched_yet", reason, waited)
    answered = [each for each in job.requests if each.status and each.over and each.over.at < until]
    if answered and answered[-1].limited:
        reason = f"the app got a {answered[-1].status}, which the proxy's questions may have caused"
        return Fetch("unknown", reason)
    if fetch:
        return Fetch("late", f"its end took {seconds(waited)}, beyond {limit}", waited)
    return Fetch("never_fetched", f"no end got through in {seconds(waited)}", waited)
