"""How each operation ended, for the person who tapped."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from chaoslab_reports.checker.delivery import Delivery, judge_delivery
from chaoslab_reports.checker.exposure import faults_on
from chaoslab_reports.checker.ledger import Work, judge_work
from chaoslab_reports.history.events import EndShown
from chaoslab_reports.history.expectations import DeviceKind
from chaoslab_reports.history.index import HistoryIndex, JobRecord, OperationRecord
from chaoslab_reports.history.spans import Span, covers, time_outside
from chaoslab_reports.stats.comparison import compare_estimates
from chaoslab_reports.stats.confidence import rate

Outcome = Literal["wrong", "missed", "shown", "refused", "lost", "undecided"]

# The metric that counts each outcome.
OUTCOME_METRICS = {
    "shown": "shown",
    "missed": "missed_terminal",
    "wrong": "wrong_outcome",
    "refused": "refused",
    "lost": "lost",
    "undecided": "undecided",
}
PROGRESS_FRESH_S = 2.0


@dataclass(frozen=True)
class Operation:
    id: str
    device: int
    kind: DeviceKind
    submitted_at: float
    jobs_created: int
    server_done_at: float | None
    shown_at: float | None
    outcome: Outcome
    notice_s: float | None  # infinite if the true end was never shown; None if there is no end
    progress_made: int
    progress_seen: int
    wait_s: float  # in the foreground, from the tap to the true end; infinite if never shown
    overdue: bool  # undecided, because its job is still not over long after it was due
    up: Delivery  # the person's messages, in a two-way run
    down: Delivery  # the job's
    work: Work  # its jobs' steps, where a ledger was kept
    faults: frozenset[int]  # those that had their effect on it, by index
    exposed: bool | None  # to any, or there are none; None if the history did not record it
    disturbed: bool  # by a fault, a request that broke or a repeated submit
    failed_jobs: int
    may_be_late: bool  # it was shown, but its job's end is not dated closely enough to say in time
    failed_by_fault: bool = False

    @property
    def late(self) -> bool:
        return self.outcome == "missed" and self.shown_at is not None

    @property
    def never_shown(self) -> bool:
        return self.outcome == "missed" and self.shown_at is None

    @property
    def garbled(self) -> bool:
        return any(way.lost or way.repeated or way.reordered for way in (self.up, self.down))

    @property
    def uncompensated(self) -> bool:
        return self.work.compensations_missed > 0

    @property
    def is_open(self) -> bool:
        """Whether the run ended too soon to tell. An overdue job has had its time."""
        return self.outcome == "undecided" and not self.overdue

    @property
    def awaits_messages(self) -> bool:
        return bool(self.up.awaited or self.down.awaited)

    @property
    def harms(self) -> list[str]:
        """The metrics that count what went badly. A refusal is honest, but is still one."""
        found = {
            OUTCOME_METRICS[self.outcome]: self.outcome not in ("shown", "undecided"),
            "duplicate_jobs": self.jobs_created > 1,
            "overdue_jobs": self.overdue,
            "failed_jobs": self.failed_by_fault,
            "messages_lost": self.garbled,
            "compensations_missed": self.uncompensated,
        }
        return [metric for metric, happened in found.items() if happened]

    @property
    def went_wrong(self) -> bool:
        return any(harm != "refused" for harm in self.harms)


def judge_operations(history: HistoryIndex) -> list[Operation]:
    """In order of device, then of tap."""
    operations = [_judge(operation, history) for operation in history.operations.values()]
    if history.start.jobs_succeed and _faults_fail_jobs(operations, history):
        operations = [
            replace(each, failed_by_fault=each.disturbed and each.failed_jobs > 0)
            for each in operations
        ]
    return sorted(operations, key=lambda operation: (operation.device, operation.submitted_at))


def _faults_fail_jobs(operations: list[Operation], history: HistoryIndex) -> bool:
    """On a target, whose jobs may also fail by themselves. The preflight's completed."""
    ended = [each for each in operations if each.server_done_at is not None]
    hit = [each.failed_jobs > 0 for each in ended if each.disturbed]
    alone = [each.failed_jobs > 0 for each in ended if not each.disturbed]
    alone += [state == "failed" for state in ("completed", *history.controls)]
    if not any(alone) and 2 * sum(hit) >= len(hit):
        return True
    # The cautious form, since the lab must not blame a target for jobs that fail anyway.
    rates = rate(sum(hit), len(hit)), rate(sum(alone), len(alone))
    return compare_estimates(*rates).result == "worse"


def _judge(operation: OperationRecord, history: HistoryIndex) -> Operation:
    device = operation.tap.device
    away = history.under(device, lambda fault: fault.background)
    job = operation.followed_job()
    done_at = job.ended.at if job and job.ended else None
    shown_at = operation.ends_shown[0].at if operation.ends_shown else None
    excused = history.under(device, lambda fault: fault.background or fault.cuts_off)
    if history.start.patience_after_faults:
        excused = [(0.0, history.last_fault_end)]

    def out_of_patience(since: float, until: float = history.end) -> bool:
        return time_outside(since, until, excused) > history.start.patience

    outcome = _outcome(operation, job, history.end, out_of_patience)
    if done_at is None:
        notice = None
    elif shown_at is None or outcome == "wrong":
        notice = math.inf
    elif shown_at < done_at:
        notice = None  # it gave up before the job failed, and so noticed nothing
    else:
        notice = time_outside(done_at, shown_at, away)
    made, seen = _progress(operation, job, away, history.end)
    wait = math.inf
    if shown_at is not None and outcome in ("shown", "missed"):
        wait = time_outside(operation.tap.at, shown_at, away)
    due_at = job.due_at if job and not job.ended and outcome == "undecided" else None
    stuck = outcome == "undecided" and job is not None and job.stuck is not None
    running_at = job.ended.running_at if job and job.ended and outcome == "shown" else None
    faults = faults_on(operation, history)
    exposed = bool(faults) if history.records_effects else None
    up = down = Delivery()
    if history.start.two_way:
        up, down = _deliveries(operation, job, away, out_of_patience)
    return Operation(
        id=operation.tap.operation,
        device=device,
        kind=history.start.devices[device],
        submitted_at=operation.tap.at,
        jobs_created=max(_jobs_that_count(operation, history), operation.executions or 0),
        server_done_at=done_at,
        shown_at=shown_at,
        outcome=outcome,
        notice_s=notice,
        progress_made=made,
        progress_seen=seen,
        wait_s=wait,
        overdue=stuck or (due_at is not None and out_of_patience(due_at)),
        up=up,
        down=down,
        work=judge_work(operation.jobs, history),
        faults=faults,
        exposed=exposed if history.start.faults else True,
        disturbed=bool(faults) or operation.request_broke or operation.acted_submits > 1,
        failed_jobs=sum(bool(j.ended and j.ended.state == "failed") for j in operation.jobs),
        may_be_late=running_at is not None and out_of_patience(running_at, shown_at or 0.0),
    )


def _jobs_that_count(operation: OperationRecord, history: HistoryIndex) -> int:
    """A job that replaces one which the server forgot unfinished is no duplicate."""
    if history.start.on_target:
        return len(operation.jobs)  # that its status is gone does not say that it never ran
    kept = sum(job.ended is not None or not job.forgotten for job in operation.jobs)
    return kept or min(len(operation.jobs), 1)


def _outcome(
    operation: OperationRecord,
    job: JobRecord | None,
    run_end: float,
    out_of_patience: Callable[[float, float], bool],
) -> Outcome:
    shown = operation.ends_shown[0] if operation.ends_shown else None

    def patience_ran_out(since: float) -> bool:
        return out_of_patience(since, shown.at if shown else run_end)

    if job and job.unconfirmed:
        return "undecided"
    if any(_contradicts(end, operation.jobs) for end in operation.ends_shown):
        return "wrong"
    if job is None:
        # A submit whose answer nobody read may still have run, which only the count shows.
        if shown:
            return "wrong" if operation.executions else "refused"
        if not patience_ran_out(operation.tap.at):
            return "undecided"
        return "missed" if operation.executions else "lost"
    if shown and shown.state == "completed" and operation.executions == 0:
        return "wrong"
    if job.ended and patience_ran_out(job.ended.at):
        return "missed"
    if shown and any(_agrees(shown, made) for made in operation.jobs):
        return "shown"
    return "lost" if job.forgotten else "undecided"


def _agrees(shown: EndShown, job: JobRecord) -> bool:
    if job.ended is None:
        return False
    if shown.state == "error":
        # To the person, an app that gave up has said "failed".
        return job.ended.state == "failed"
    return job.ended.state == shown.state and job.ended.at <= shown.at


def _contradicts(shown: EndShown, jobs: list[JobRecord]) -> bool:
    # A job that the server forgot before its end did no more than one that was never made.
    jobs = [job for job in jobs if job.ended or not job.forgotten]
    if not jobs:
        return shown.state == "completed"
    if shown.state == "error" and any(job.ended is None for job in jobs):
        return False  # that job may yet fail
    return not any(_agrees(shown, job) for job in jobs)


def _progress(
    operation: OperationRecord, job: JobRecord | None, away: list[Span], run_end: float
) -> tuple[int, int]:
    """How many progress events could have been on the screen in time, and how many were."""
    if job is None:
        return 0, 0
    due = [
        event
        for event in job.progress
        if not covers(away, event.at) and event.at + PROGRESS_FRESH_S <= run_end
    ]
    first = {e.progress: e.at for e in reversed(operation.progress_shown) if e.job == job.id}
    delays = (first.get(event.progress, math.inf) - event.at for event in due)
    return len(due), sum(delay <= PROGRESS_FRESH_S for delay in delays)


def _deliveries(
    operation: OperationRecord,
    job: JobRecord | None,
    away: list[Span],
    out_of_patience: Callable[[float], bool],
) -> tuple[Delivery, Delivery]:
    up = judge_delivery(
        ((event.number, event.at) for event in operation.messages_sent),
        ((event.number, event.at) for event in operation.messages_stored),
        away,
        out_of_patience,
    )
    down = judge_delivery(
        ((event.progress, event.at) for event in (job.progress if job else ())),
        ((e.progress, e.at) for e in operation.progress_shown if job and e.job == job.id),
        away,
        # The end is the job's last word, so nothing more is on its way once that is shown.
        lambda made_at: bool(operation.ends_shown) or out_of_patience(made_at),
    )
    return up, down
