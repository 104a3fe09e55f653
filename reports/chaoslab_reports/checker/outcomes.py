"""Judges each operation: its outcome for the person, its duplicates, and its failed jobs."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

from chaoslab_reports.checker.delivery import Delivery, judge_delivery
from chaoslab_reports.checker.exposure import faults_on
from chaoslab_reports.checker.ledger import StepSummary, judge_work
from chaoslab_reports.checker.missed import Fetch, Patience, judge_fetch
from chaoslab_reports.checker.storms import Pressure, overloaded_seconds, pressure_of
from chaoslab_reports.history.events import DeviceKind, EndShown
from chaoslab_reports.history.index import HistoryIndex, JobRecord, OperationRecord
from chaoslab_reports.history.spans import Span, covers, time_outside
from chaoslab_reports.stats.comparison import compare_estimates
from chaoslab_reports.stats.confidence import rate

# "fetched" is the best that can be known of a real app: every end, or a refusal, got through to it.
Outcome = Literal["wrong", "missed", "shown", "fetched", "refused", "lost", "undecided"]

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
    """One operation, judged."""

    id: str
    device: int
    kind: DeviceKind
    submitted_at: float
    jobs_created: int  # but for those that are only suspected of being its duplicates
    server_done_at: float | None
    shown_at: float | None
    outcome: Outcome
    notice_s: float | None  # infinite if the true end was never shown; None if there is no end
    recovery_s: float | None  # likewise from the last fault's end, if its result was waiting then
    pressure: Pressure
    progress_made: int
    progress_seen: int
    wait_s: float  # in the foreground, from the tap to the true end; infinite if never shown
    overdue: bool  # undecided, because its job is still not over long after it was due
    up: Delivery  # the person's messages, in a two-way run
    down: Delivery  # the job's
    work: StepSummary  # its jobs' steps, where a ledger was kept
    faults: frozenset[int]  # those that had their effect on it, by index
    exposed: bool | None  # to any, or there are none; None if the history did not record it
    disturbed: bool  # by a fault, a request that broke or a repeated submit
    failed_jobs: int
    may_be_late: bool  # it was shown, but its job's end is not dated closely enough to say in time
    failed_by_fault: bool = False
    harmless_repeats: bool = False
    crashes: int = 0  # of a user's client
    harms: tuple[str, ...] = ()  # the word of each `Harm` that befell it
    # The rest is for a real app. Jobs are named by their IDs.
    suspected_duplicates: int = 0
    fetches: tuple[tuple[str, Fetch], ...] = ()
    stopped: tuple[str, ...] = ()  # by a fault: they then failed, or outlasted `job_timeout`
    maybe_stopped: tuple[str, ...] = ()  # likewise, but nothing shows that the fault is why

    @property
    def duplicates(self) -> int:
        """Its jobs beyond the first, unless those do no harm."""
        return 0 if self.harmless_repeats else max(0, self.jobs_created - 1)

    @property
    def late(self) -> bool:
        fetched_late = any(fetch.outcome == "late" for _, fetch in self.fetches)
        return self.outcome == "missed" and (self.shown_at is not None or fetched_late)

    @property
    def never_shown(self) -> bool:
        return self.outcome == "missed" and not self.late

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
    def went_wrong(self) -> bool:
        """Whether it came to any harm but a refusal, which is at least honest."""
        return any(harm != "refused" for harm in self.harms)


def judge_outcomes(history: HistoryIndex) -> list[Operation]:
    """Judges all but the `harms` of every operation, in order of device, then of tap."""
    overloaded, healed = overloaded_seconds(history), all(w.healed for w in history.windows)
    operations = [_judge(each, history, overloaded, healed) for each in history.operations.values()]
    if history.start.real_app:
        operations = _blame_jobs(operations, history)
    elif history.start.jobs_succeed:
        operations = _blame_operations(operations, history)
    return sorted(operations, key=lambda operation: (operation.device, operation.submitted_at))


def _judge(
    operation: OperationRecord, history: HistoryIndex, overloaded: set[int], healed: bool
) -> Operation:
    device, real_app = operation.tap.device, history.start.real_app
    away = history.under(device, lambda fault: fault.background)
    patience = Patience(history, device)
    job = operation.followed_job()
    done_at = job.ended.at if job and job.ended else None
    shown_at = operation.ends_shown[0].at if operation.ends_shown else None
    fetches = tuple((j.id, judge_fetch(j, patience, history)) for j in operation.jobs if real_app)
    outcome = _as_fetched(operation, fetches) if real_app else _as_shown(operation, job, patience)
    if history.start.client:
        outcome = _as_named(outcome, operation, history)
    if done_at is None or real_app:
        notice = None
    elif shown_at is None or outcome == "wrong":
        notice = math.inf
    elif shown_at < done_at:
        notice = None  # it gave up before the job failed, and so noticed nothing
    else:
        notice = time_outside(done_at, shown_at, away)
    recovery = None
    # Each device's own last fault, or the few that healed last would speak for all.
    healed_at = max((window.end for window in history.windows_on(device)), default=-math.inf)
    if healed and done_at is not None and done_at <= healed_at:
        # An app that gave up before the fault ended has not shown the result either.
        if shown_at is None or outcome == "wrong":
            recovery = math.inf
        elif shown_at > healed_at:
            recovery = shown_at - healed_at
    made, seen = _progress(operation, job, away, history.end)
    if history.start.client and not history.shows_progress:
        made = 0  # it need not report progress, so none is not known to be unseen
    wait = math.inf
    if shown_at is not None and outcome in ("shown", "missed"):
        wait = time_outside(operation.tap.at, shown_at, away)
    due_at = job.due_at if job and not job.ended and outcome == "undecided" else None
    stuck = outcome == "undecided" and job is not None and job.stuck is not None
    faults = faults_on(operation, history)
    exposed = bool(faults) if history.records_effects else None
    up = down = Delivery()
    if history.start.two_way:
        up, down = _deliveries(operation, job, away, patience)
    jobs, suspected = _count_jobs(operation, history)
    harmless = history.start.harmless_repeats
    # An app leaves a repeat once it has an end, and that may cancel it.
    wanted = [job] if harmless and job else operation.jobs
    return Operation(
        id=operation.tap.operation,
        device=device,
        kind=history.start.devices[device],
        submitted_at=operation.tap.at,
        jobs_created=jobs,
        server_done_at=done_at,
        shown_at=shown_at,
        outcome=outcome,
        notice_s=notice,
        recovery_s=recovery,
        pressure=pressure_of(operation, overloaded),
        progress_made=made,
        progress_seen=seen,
        wait_s=wait,
        overdue=stuck or (due_at is not None and patience.ran_out(due_at)),
        up=up,
        down=down,
        work=judge_work(operation.jobs, history),
        faults=faults,
        exposed=exposed if history.start.faults else True,
        disturbed=bool(faults) or operation.request_broke or operation.acted_submits > 1,
        failed_jobs=sum(each.state == "failed" for each in wanted),
        may_be_late=outcome == "shown" and job is not None and patience.may_be_late(job, shown_at),
        harmless_repeats=harmless,
        crashes=len(operation.crashes),
        suspected_duplicates=0 if harmless else suspected,
        fetches=fetches,
    )


def _count_jobs(operation: OperationRecord, history: HistoryIndex) -> tuple[int, int]:
    """How many jobs were the operation's for certain, and how many more are suspected.

    All but one of each are duplicates. Without a tap to go by, only a key confirms one.
    """
    jobs = len(operation.jobs)
    if history.start.real_app:
        seen, keys, certain = set[str](), set[int | None](), min(jobs, 1)
        for job, key in ((each.job, each.key) for each in operation.tries if each.job):
            certain += key is not None and key in keys and job not in seen
            seen.add(job)
            keys.add(key)
        return certain, jobs - certain
    # A job that replaces one which the server forgot unfinished is no duplicate. On a target,
    # that its status is gone does not say that it never ran.
    if not history.start.on_target:
        kept = sum(job.ended is not None or not job.forgotten for job in operation.jobs)
        jobs = kept or min(jobs, 1)
    return max(jobs, operation.executions or 0), 0


def _faults_are_to_blame(hit: list[bool], alone: list[bool], *, least_share: float) -> bool:
    """Whether faults fail a target's jobs, which may also fail by themselves.

    The lists say which jobs failed, with faults and without. If none did without, it is enough
    that `least_share` of the others did. Otherwise the difference must be significant.
    """
    if alone and not any(alone) and sum(hit) >= least_share * len(hit):
        return True
    # The cautious form, since the lab must not blame a target for jobs that fail anyway.
    rates = rate(sum(hit), len(hit)), rate(sum(alone), len(alone))
    return compare_estimates(*rates).result == "worse"


def _blame_operations(operations: list[Operation], history: HistoryIndex) -> list[Operation]:
    """Compares the disturbed operations with the rest, the preflight's job and the controls."""
    ended = [each for each in operations if each.server_done_at is not None]
    hit = [each.failed_jobs > 0 for each in ended if each.disturbed]
    alone = [each.failed_jobs > 0 for each in ended if not each.disturbed]
    alone += [state == "failed" for state in ("completed", *history.controls)]
    if not _faults_are_to_blame(hit, alone, least_share=0.5):
        return operations
    return [replace(o, failed_by_fault=o.disturbed and o.failed_jobs > 0) for o in operations]


def _blame_jobs(operations: list[Operation], history: HistoryIndex) -> list[Operation]:
    """Compares a real app's jobs that met a fault with those of equal submits that met none.

    A person makes few jobs, so one that breaks is enough.
    """
    began_at = {window.began.fault: window.began.at for window in history.windows}
    broke = defaultdict[tuple[int | None, bool], list[bool]](list)  # by body and meeting a fault
    suspects = defaultdict[str, list[JobRecord]](list)
    for operation in operations:
        record = history.operations[operation.id]
        struck_at = min((began_at.get(fault, 0.0) for fault in operation.faults), default=None)
        for job in (job for job in record.jobs if job.state or job.overdue):
            met = struck_at is not None and (job.ended is None or struck_at <= job.ended.at)
            broke[record.tries[0].body, met].append(job.state != "completed")
            if met and job.state != "completed":
                suspects[operation.id].append(job)

    def blamed(operation: Operation) -> Operation:
        body, jobs = history.operations[operation.id].tries[0].body, suspects[operation.id]
        if not jobs:
            return operation
        names = tuple(job.id for job in jobs)
        if not _faults_are_to_blame(broke[body, True], broke[body, False], least_share=0):
            return replace(operation, maybe_stopped=names)
        failed = any(job.state == "failed" for job in jobs)
        return replace(operation, stopped=names, failed_by_fault=failed, overdue=not failed)

    return list(map(blamed, operations))


def _as_fetched(operation: OperationRecord, fetches: tuple[tuple[str, Fetch], ...]) -> Outcome:
    """A real app's outcome. Which job it follows is not known, so every one counts."""
    if any(fetch.missed for _, fetch in fetches):
        return "missed"
    if fetches:
        return "fetched" if all(f.outcome == "fetched" for _, f in fetches) else "undecided"
    last = operation.tries[-1]
    return "fetched" if last.answer and last.answer.status == last.status else "undecided"


def _as_shown(operation: OperationRecord, job: JobRecord | None, patience: Patience) -> Outcome:
    """The outcome by the screen."""
    shown = operation.ends_shown[0] if operation.ends_shown else None
    if job and job.unconfirmed:
        return "undecided"
    if any(_contradicts(end, operation.jobs) for end in operation.ends_shown):
        return "wrong"
    if job is None:
        # A submit whose answer nobody read may still have run, which only the count shows.
        if shown:
            return "wrong" if operation.executions else "refused"
        if not patience.ran_out(operation.tap.at):
            return "undecided"
        return "missed" if operation.executions else "lost"
    if shown and shown.state == "completed" and operation.executions == 0:
        return "wrong"
    if patience.missed(job, shown.at if shown else None):
        return "missed"
    if shown and any(_agrees(shown, made) for made in operation.jobs):
        return "shown"
    return "lost" if job.forgotten else "undecided"


def _as_named(outcome: Outcome, operation: OperationRecord, history: HistoryIndex) -> Outcome:
    """The outcome of a user's client, given which job it says that each end is of."""
    for shown in (each for each in operation.ends_shown if each.job):
        # A target's file may take a whole URL for the ID, of which the client shows a part.
        named = [job for job in operation.jobs if shown.job in (job.id, *job.id.split("/"))]
        unseen = history.start.on_target and operation.unexplained_submits
        if not named and unseen and shown.job not in history.jobs:
            return "undecided"  # it may have looked up a job that the gateway never saw
        if outcome != "undecided" and (not named or _contradicts(shown, named)):
            return "wrong"
    return outcome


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
    operation: OperationRecord, job: JobRecord | None, away: list[Span], patience: Patience
) -> tuple[Delivery, Delivery]:
    up = judge_delivery(
        ((event.number, event.at) for event in operation.messages_sent),
        ((event.number, event.at) for event in operation.messages_stored),
        away,
        patience.ran_out,
    )
    down = judge_delivery(
        ((event.progress, event.at) for event in (job.progress if job else ())),
        ((e.progress, e.at) for e in operation.progress_shown if job and e.job == job.id),
        away,
        # The end is the job's last word, so nothing more is on its way once that is shown.
        lambda made_at: bool(operation.ends_shown) or patience.ran_out(made_at),
    )
    return up, down
