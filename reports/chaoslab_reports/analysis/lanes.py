"""One operation laid out in lanes, for the chart, the terminal and a trace to draw alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from chaoslab_reports.analysis.logs import Printed
from chaoslab_reports.analysis.timeline import OperationTimeline, TimelineEntry
from chaoslab_reports.checker.ledger import KilledAttempt
from chaoslab_reports.history import events as h
from chaoslab_reports.history.index import FaultWindow, JobRecord, OperationRecord
from chaoslab_reports.history.spans import Span, merge

Lane = Literal["person", "app", "network", "server"]
LANES: tuple[Lane, ...] = get_args(Lane)

_PERSON = h.Tapped | h.MessageSent | h.ProgressShown | h.EndShown
_APP = h.Attempted | h.Accepted | h.ReaderStopped | h.AnswerBegan | h.EndFetched | h.ClientCrashed
_NETWORK = (
    h.RequestSeen
    | h.Disrupted
    | h.AnswerDiscarded
    | h.SubmitAnswered
    | h.SubmitAbandoned
    | h.SentOnDeadConnection
)
_DRAWN_AS_BARS = h.FaultBegan | h.FaultEnded | h.JobCreated | h.JobEnded


@dataclass(frozen=True)
class Beneath:
    """What befell requests beneath the app."""

    kind: Literal["dead", "stall", "resend"]


@dataclass(frozen=True)
class Track:
    """Like things in one lane. An `OperationRecord` stands for the person's wait."""

    lane: Lane
    subject: TimelineEntry | FaultWindow | JobRecord | OperationRecord | Beneath
    spans: tuple[Span, ...]  # a moment ends as it begins
    bad: bool = False
    minor: bool = False  # a detail, which a picture can do without


def extent(timeline: OperationTimeline) -> Span:
    """From the tap until its end was shown and its jobs were over, or else the run was."""
    record, operation = timeline.record, timeline.operation
    ends = [job.ended.at for job in record.jobs if job.ended]
    if timeline.start.real_app:
        ends += [entry.spans[-1][1] for entry in timeline.entries]
        ends += [timeline.run_ended_at] * operation.never_shown
    else:
        ends.append(timeline.run_ended_at if operation.shown_at is None else operation.shown_at)
    ends += [job.created_at for job in record.jobs]
    return record.tap.at, max([record.tap.at + 1, *ends])


def tracks_of(timeline: OperationTimeline) -> list[Track]:
    """The tracks, lane by lane, and in each in the order in which they begin."""
    return sorted(_tracks(timeline), key=lambda each: (LANES.index(each.lane), each.spans[0][0]))


def _tracks(timeline: OperationTimeline) -> Iterator[Track]:
    record, operation = timeline.record, timeline.operation
    first, last = extent(timeline)
    if not timeline.start.real_app:
        until = last if operation.shown_at is None else operation.shown_at
        yield Track("person", record, ((first, until),), operation.outcome in ("missed", "lost"))
    for entry in timeline.entries:
        if not isinstance(entry.event, _DRAWN_AS_BARS):
            major = h.Tapped | h.EndShown | h.Attempted | h.EndFetched
            minor = not (entry.bad or isinstance(entry.event, major))
            yield Track(_lane_of(entry.event), entry, entry.spans, entry.bad, minor)
    for window in timeline.faults:
        if window.end >= first and window.began.at <= last:
            began = window.began
            lane: Lane = "app" if began.background else "network"
            lane = "server" if began.fault in timeline.server_faults else lane
            yield Track(lane, window, ((max(began.at, first), min(window.end, last)),), bad=True)
    attempts = timeline.attempts
    dead = merge((use.died_at, use.used_until) for each in attempts for use in each.dead)
    if dead := [(max(start, first), end) for start, end in dead]:
        yield Track("network", Beneath("dead"), tuple(dead), bad=True)
    if stalls := merge((s.began_at, s.ended_at) for each in attempts for s in each.stalls):
        yield Track("network", Beneath("stall"), tuple(stalls), bad=True)
    if resends := [(at, at) for each in attempts for at in each.resent_at]:
        yield Track("app", Beneath("resend"), tuple(resends), bad=True)
    forgotten = {e.event.job: e.at for e in timeline.entries if isinstance(e.event, h.JobForgotten)}
    for number, job in enumerate(record.jobs):
        end = job.ended.at if job.ended else forgotten.get(job.id, last)
        span = (job.created_at, max(end, job.created_at))
        yield Track("server", job, (span,), bad=number > 0 and operation.duplicates > 0)


def _lane_of(event: h.Event | KilledAttempt | Printed) -> Lane:
    if isinstance(event, Printed):
        return "server" if event.device is None else "app"
    if isinstance(event, _PERSON):
        return "person"
    return (
        "app" if isinstance(event, _APP) else "network" if isinstance(event, _NETWORK) else "server"
    )
