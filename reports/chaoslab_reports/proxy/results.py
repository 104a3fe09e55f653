"""Whether each job's end got through to the app."""

from dataclasses import dataclass
from typing import Literal

from chaoslab_reports.history.spans import time_outside
from chaoslab_reports.proxy.history import History, Job
from chaoslab_reports.wording import seconds

Outcome = Literal["fetched", "late", "never_fetched", "not_fetched_yet", "running", "unknown"]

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
    """As in a run, an end that comes after the person's patience is missed."""
    fetch = next((each for each in job.fetches if job.state in (None, each.state)), None)
    until = fetch.at if fetch else history.until
    waited = None if job.ended_at is None else round(max(0.0, until - job.ended_at), 3)

    def out_of_patience(since: float) -> bool:
        return time_outside(since, until, history.excused_spans()) >= history.patience

    missed = job.ended_at is not None and out_of_patience(job.ended_at)
    if fetch and job.state is None and job.overdue and job.running_at > fetch.at + _STATUS_LAG_S:
        return Result("unknown", f"the app was told {fetch.state}, and the job went on running")
    if fetch and not missed:
        vague = job.ended_at is None or job.ended_at - job.running_at > _STATUS_LAG_S
        if vague and out_of_patience(job.running_at):
            return Result("unknown", "the proxy could not time its end, so it may have come late")
        after = f", {seconds(waited)} after it ended" if waited and waited >= 1 else ""
        return Result("fetched", f"through {ROUTE_NAMES.get(fetch.route)}{after}", waited)
    if job.ended_at is None:
        if job.problem:
            return Result("unknown", job.problem)
        return Result("running", "it had not ended")
    if job.fetches and not fetch:
        return Result("unknown", f"the app was told {job.fetches[0].state}, which is not its end")
    if job.elsewhere:
        return Result("unknown", "the app was sent to another origin to follow it")
    unread = job.unread_at is not None and job.unread_at >= job.running_at - _STATUS_LAG_S
    if unread and not (fetch and (job.unread_at or 0) >= fetch.at):
        return Result("unknown", "the app got news of it that the target file does not describe")
    patience = f"the patience of {seconds(history.patience)}"
    if not missed:
        reason = f"no end got through in {seconds(waited)}, but {patience} had not run out"
        return Result("not_fetched_yet", reason, waited)
    if _was_left_rate_limited(job, history, until):
        return Result("unknown", "the app got a 429, which the proxy's questions may have caused")
    if fetch:
        return Result("late", f"its end took {seconds(waited)}, beyond {patience}", waited)
    return Result("never_fetched", f"no end got through in {seconds(waited)}", waited)


def _was_left_rate_limited(job: Job, history: History, until: float) -> bool:
    """Whether that was the app's last answer about the job, but for one that brought its end."""
    statuses = [
        request.status
        for request in history.requests
        if request.job is not None and history.jobs[request.job] is job
        if request.status and request.over_at is not None and request.over_at < until
    ]
    return statuses[-1:] == [429]
