"""Whether each job's end got through to the app."""

from dataclasses import dataclass
from typing import Literal

from chaoslab_reports.proxy.history import History, Job
from chaoslab_reports.spans import time_outside
from chaoslab_reports.wording import seconds

Outcome = Literal["fetched", "never_fetched", "not_fetched_yet", "running", "unknown"]

ROUTE_NAMES = {
    "status": "the status route",
    "events": "the event stream",
    "poll": "a long poll",
    "socket": "the WebSocket",
}
# A stream may tell of an end a moment before the status route does.
_STATUS_LAG_S = 2.0


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    reason: str
    waited_s: float | None = None  # from the job's end to its fetch, or to the end of the history


def result_of(job: Job, history: History) -> Result:
    if fetch := next((each for each in job.fetches if job.state in (None, each.state)), None):
        waited = round(max(0.0, fetch.at - job.ended_at), 3) if job.ended_at is not None else None
        late = f", {seconds(waited)} after it ended" if waited and waited >= 1 else ""
        return Result("fetched", f"through {ROUTE_NAMES.get(fetch.route)}{late}", waited)
    if job.ended_at is None:
        if job.problem:
            return Result("unknown", job.problem)
        return Result("running", "it had not ended")
    if job.fetches:
        return Result("unknown", f"the app was told {job.fetches[0].state}, which is not its end")
    if job.elsewhere:
        return Result("unknown", "the app was sent to another origin to follow it")
    if job.unread_at is not None and job.unread_at >= job.running_at - _STATUS_LAG_S:
        return Result("unknown", "the app got news of it that the target file does not describe")
    waited = round(max(0.0, history.until - job.ended_at), 3)
    reachable = time_outside(job.ended_at, history.until, history.fault_spans(cutting_off=True))
    if reachable >= history.patience:
        return Result("never_fetched", f"no end got through in {seconds(waited)}", waited)
    return Result(
        "not_fetched_yet",
        f"no end got through in {seconds(waited)}, "
        f"but the patience of {seconds(history.patience)} had not run out",
        waited,
    )
