"""One operation's timeline: the events that bear on it, in order, with repeats folded."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import msgspec

from chaoslab_reports.analysis.diagnosis import (
    STILL_WAITING,
    Case,
    Diagnosis,
    diagnose,
)
from chaoslab_reports.analysis.logs import LogLine, Printed, printed_near
from chaoslab_reports.analysis.remedies import Remedy, remedies_for
from chaoslab_reports.checker.ledger import KilledAttempt
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.run import Run, judge_operations
from chaoslab_reports.history import events as h
from chaoslab_reports.history.index import FaultWindow, HistoryIndex, OperationRecord
from chaoslab_reports.history.spans import Span

FOLD_FROM = 3


@dataclass(frozen=True)
class TimelineEntry:
    """Something that happened, or the first of several like things."""

    event: h.Event | KilledAttempt | Printed
    spans: tuple[Span, ...]  # one for each time that it happened; a moment ends as it begins
    bad: bool = False
    again: bool = False  # a second tap, a duplicate job, or a step's second effect
    likeness: Hashable = None  # entries that share it fold into one; a turning point has none

    @property
    def at(self) -> float:
        return self.spans[0][1]


@dataclass(frozen=True)
class OperationTimeline:
    """What happened to an operation, and all that is needed to say why it ended as it did."""

    start: h.RunStarted
    operation: Operation
    record: OperationRecord
    entries: list[TimelineEntry]
    faults: list[FaultWindow]  # those on its device
    patience_from: float | None  # the last fault's end, where patience waits for that
    run_ended_at: float
    attempts: list[h.Attempted]  # unfolded
    server_faults: frozenset[int]  # those that hit the server or its worker
    diagnosis: Diagnosis
    remedies: list[Remedy]
    unshown_output: int = 0  # lines and tracebacks of a user's code that may bear on it too


def slowest_of(runs: Iterable[Run]) -> tuple[Run, Operation] | None:
    """The operation with the longest wait from its tap to its true end on the screen."""
    shown = [(run, each) for run in runs for each in run.operations if each.wait_s < math.inf]
    return max(shown, key=lambda pair: pair[1].wait_s, default=None)


def timeline_of(history: Iterable[h.Event], operation_id: str) -> OperationTimeline:
    """An operation's timeline, from one reading of the history.

    Raises HistoryError if it has no such operation.
    """
    events: list[h.Event] = []
    index = HistoryIndex(_noting(history, operation_id, events))
    if operation_id not in index.operations:
        raise h.HistoryError(f"it has no operation {operation_id!r}")
    record = index.operations[operation_id]
    operation = next(o for o in judge_operations(index) if o.id == operation_id)
    if index.start.real_app:  # each of whose requests is recorded as an operation of its own
        names = {None, *(each.sent.operation for each in record.app_requests)}
        events = [e for e in events if getattr(e, "operation", None) in names]
    entries = list(_entries(events, index, record, operation))
    case = Case(index, record, operation, events)
    diagnosis = diagnose(case)
    for cut in operation.work.cuts:
        span = (cut.attempt.at, max(cut.attempt.at, cut.kill.at))
        entries.append(TimelineEntry(cut, (span,), bad=True))
    moments = sorted(moment for entry in entries for moment in entry.spans[0])
    ends = [job.ended.at for job in record.jobs if job.ended]
    printed, unshown = printed_near(
        index, record, moments, max([index.unshown_until(record), *ends])
    )
    for each in printed:
        is_line = isinstance(each, LogLine)
        likeness = (replace(each, at=0.0),)
        entries.append(TimelineEntry(each, ((each.at, each.at),), not is_line, likeness=likeness))
    return OperationTimeline(
        index.start,
        operation,
        record,
        list(_folded(sorted(entries, key=lambda entry: entry.at))),
        index.windows_on(operation.device),
        index.last_fault_end if index.start.patience_after_faults and index.windows else None,
        index.end,
        case.attempts,
        frozenset(w.began.fault for w in case.windows if index.traits(w).exposure == "server"),
        diagnosis,
        remedies_for(case, diagnosis),
        unshown,
    )


def path_of(request: h.RequestSeen) -> tuple[str, ...]:
    """The segments of a request's path, without its query."""
    return tuple(request.path.partition("?")[0].split("/"))


def _noting(history: Iterable[h.Event], operation: str, noted: list[h.Event]) -> Iterator[h.Event]:
    """Passes every event on, and notes those that may bear on the operation."""
    jobs, real_app = set[str](), False
    for event in history:
        real_app = event.real_app if isinstance(event, h.RunStarted) else real_app
        ours = real_app or getattr(event, "operation", None) in (operation, None)
        if ours and isinstance(event, h.JobCreated):
            jobs.add(event.job)
        if isinstance(event, h.JobProgressed | h.StepBegan | h.StepEnded):
            ours = event.job in jobs
        if ours:
            noted.append(event)
        yield event


def _entries(
    events: Sequence[h.Event], index: HistoryIndex, record: OperationRecord, operation: Operation
) -> Iterator[TimelineEntry]:
    """Picks the events that bear on the operation, and says which are bad and which alike."""
    tap, jobs = record.tap, [job.id for job in record.jobs]
    siblings = [
        o for o in index.operations.values() if o.tap.device == tap.device and o is not record
    ]
    submits = [e for e in events if isinstance(e, h.Attempted) and e.route == "submit"]
    until = record.ends_shown[-1].at if record.ends_shown else index.end
    windows = (w for w in index.windows_on(tap.device) if w.began.at <= until and w.end >= tap.at)
    faults = {(window.began.fault, window.began.device) for window in windows}
    disruptions = set(map(id, record.disruptions))  # a refusal is told with its request
    draining: list[TimelineEntry] = []  # recorded as their fault takes hold, and told after it
    real_app = index.start.real_app
    if real_app:
        last_over = [each.over.at if each.over else index.end for each in record.app_requests]
        until = index.end if operation.never_shown else max(last_over)
        faults -= {(w.began.fault, w.began.device) for w in index.windows if w.began.at > until}
    on_screen = set[tuple[str, float]]()

    def is_ours(request: h.RequestSeen) -> bool:
        """Whether a request may be this operation's.

        The gateway knows a request's device, but not its operation.
        """
        named = set(path_of(request))
        if not siblings or named.intersection(jobs):
            return True
        if any(job.id in named for other in siblings for job in other.jobs):
            return False
        return any(submit.started_at <= request.at <= submit.at for submit in submits)

    for event in events:
        began, bad, again = event.at, False, False
        like: tuple[object, ...] | None = None
        match event:
            case h.Tapped():
                again = event is not tap
            case h.Attempted():
                began, bad, like = event.started_at, not event.ok, (event.route, event.result)
                bad = bad or (event.result == STILL_WAITING and bool(event.dead))
                like += (bool(event.dead), bool(event.resent_at), event.stack_timed_out)
            case h.RequestSeen() if event.device == tap.device and not real_app and is_ours(event):
                bad = bool(event.refused_with)
                like = (event.method, path_of(event), event.refused_with)
            case h.SubmitAnswered():
                bad, like = event.status >= 400, (event.status, event.job)
            case h.SubmitAbandoned():
                like = (event.hidden,)
            case h.ClientCrashed():
                began, bad, like = event.at - event.seconds_ago, True, (event.problem,)
                event = msgspec.structs.replace(event, at=began)
            case h.ReaderStopped():
                bad = True
            case h.SentOnDeadConnection():
                bad, like = True, ()
            case h.AnswerBegan():
                bad, like = event.status >= 400, (event.status,)
            case h.EndFetched() if event.job in jobs:
                pass
            case h.AnswerDiscarded():
                bad, like = True, (event.route,)
            case h.Disrupted() if id(event) in disruptions:
                bad = event.how not in ("drained", "retired")
                like = (event.fault, event.how)
            case h.MessageSent() | h.MessageStored():
                like = ()
            case h.WebhookDelivered() if event.job in jobs:
                bad = event.accepted == event.forged
                like = (event.forged, event.result) if event.says == "processing" else None
            case h.ExecutionsCounted() if event.count > len(jobs):
                bad = True
            case h.JobCreated() if event.job != jobs[0]:
                bad, again, like = True, True, ()
            case h.JobProgressed():
                like = (event.job,)
            case h.StepBegan() if not event.effect:
                bad, like = True, (event.job, event.step)
            case h.StepBegan():
                again = any(event is repeat for repeat in operation.work.repeats)
            case h.JobEnded() | h.JobForgotten() if event.job in jobs:
                bad = isinstance(event, h.JobForgotten)
            case h.ProgressShown() if (event.job, event.progress) not in on_screen:
                on_screen.add((event.job, event.progress))
                like = ()
            case h.EndShown():
                bad = event.state == "error"
            case h.FaultBegan() | h.FaultEnded() if (event.fault, event.device) in faults:
                pass
            case h.Accepted() | h.JobCreated():
                pass
            case _:
                continue
        likeness = None if like is None else (type(event), like)
        entry = TimelineEntry(event, ((began, event.at),), bad, again, likeness)
        if isinstance(event, h.Disrupted) and event.how in ("drained", "retired"):
            draining.append(entry)
            continue
        yield entry
        while draining and isinstance(event, h.FaultBegan) and event.device is None:
            yield replace(draining.pop(0), spans=entry.spans)


def _folded(entries: list[TimelineEntry]) -> Iterator[TimelineEntry]:
    """Folds like entries together between turning points, never across one."""
    for foldable, stretch in groupby(entries, key=lambda entry: bool(entry.likeness)):
        alike = defaultdict[Hashable, list[TimelineEntry]](list)
        for entry in (ordered := list(stretch)):
            alike[entry.likeness].append(entry)
        for entry in ordered:
            group = alike[entry.likeness]
            if not foldable or len(group) < FOLD_FROM:
                yield entry
            elif entry is group[0]:
                yield replace(entry, spans=tuple(each.spans[0] for each in group))
