"""Why one operation went wrong or took long, from the events of its history alone.

Each moment of the person's wait goes to what held the operation up just then, so a fault that
merely happened nearby gets no blame.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.storms import pressure_of
from chaoslab_reports.history import events as h
from chaoslab_reports.history.index import FaultWindow, HistoryIndex, OperationRecord
from chaoslab_reports.history.spans import Span, length, merge

DelayKind = Literal[
    "job",  # it ran for as long as it was meant to
    "job-overran",
    "other-job",  # a submit was held for a duplicate, after the first job had ended
    "away",
    "cut-off",
    "lost-packets",
    "dead-reused",  # a request went out on a connection that was dead already
    "dead-unnoticed",  # the rest of these died under a request, and say what ended that
    "dead-until-watchdog",
    "dead-until-timeout",
    "dead-until-stack",
    "dead-until-left",
    "reader-stopped",
    "nothing-saved",
    "turned-away",  # tries that no retry could mend, and the pauses after them
    "backoff",
    "idle",
    "not-told",  # a target's stream stayed open and alive, long after the job's end
    "under-way",  # on a live connection that lost nothing
    "unknown",
]
HarmKind = Literal[
    "retry",  # these four sent a submit again, which made a duplicate
    "stack-resend",
    "second-tap",
    "relaunch",
    "server-repeated",
    "repeat-unknown",
    "gave-up",
    "forgotten",
    "forged-webhook",
    "false-end",
    "misreported",  # by a user's client, which the lab cannot see into
    "crashed",
    "not-resumed",
    "quick-retries",  # these two made a storm
    "quick-polls",
    "in-server",
    "unexplained",
]
# Why an idempotency key did not stop a duplicate.
KeyFailure = Literal["none", "new", "not-saved", "not-honoured", "raced", "unknown"]
# How much the history holds: "old" is from before connections and packets were recorded.
Evidence = Literal["full", "old", "real-app", "client"]

STREAM_ROUTES = ("events", "poll", "socket")
DEAD: tuple[DelayKind, ...] = (
    *("dead-reused", "dead-unnoticed", "dead-until-watchdog"),
    *("dead-until-timeout", "dead-until-stack", "dead-until-left"),
)
STILL_WAITING = "still waiting"
NOTABLE_S = 1.0
NOTABLE_SHARE = 0.05

_EXCUSED = ("away", "cut-off")  # no patience is spent meanwhile
# No history records these, so a test holds them to the lab's faults and to the clients.
_KILL = "kill"
_WORTH_RETRYING = ("408", "409", "425", "429")
_DELAYING = ("network", "backlog")
_TOLD_WITHIN_S = 5.0
_SAME_MOMENT_S = 0.05
_TELLING_SHARE = 0.25  # of the patience; less does not explain why a real app ran out of it


@dataclass(frozen=True)
class Cause:
    """One reason, and the evidence for it."""

    kind: DelayKind | HarmKind
    harm: str = ""  # the word of the harm that it explains, if it does
    spans: tuple[Span, ...] = ()  # when it held the operation up, or lay between two jobs
    attempts: tuple[h.Attempted, ...] = ()  # that it befell, or that failed before it
    fault: str = ""  # the kind of the fault that did it
    key: KeyFailure | None = None

    @property
    def seconds(self) -> float:
        return length(self.spans)

    @property
    def packets(self) -> int:
        """How many were lost in the stalls that it covers."""
        stalls = (stall for attempt in self.attempts for stall in attempt.stalls)
        return sum(
            stall.packets
            for stall in stalls
            if any(start < stall.ended_at and stall.began_at < end for start, end in self.spans)
        )


@dataclass(frozen=True)
class Diagnosis:
    """An operation's causes."""

    causes: list[Cause]  # of its harms; or if it has none, the longest delay but the job's own
    delays: list[Cause]  # all of the time from the tap to its end on the screen, longest first
    evidence: Evidence


@dataclass(frozen=True)
class Case:
    """One operation, and all in the history that may bear on it."""

    history: HistoryIndex
    record: OperationRecord
    operation: Operation
    events: Sequence[h.Event]

    @property
    def safeguards(self) -> dict[str, bool]:
        return self.history.start.safeguards.get(self.operation.kind, {})

    @property
    def evidence(self) -> Evidence:
        start = self.history.start
        if start.real_app or start.client:
            return "real-app" if start.real_app else "client"
        return "full" if start.safeguards else "old"

    @property
    def sees_network(self) -> bool:
        """Whether each of its requests is recorded, with what befell its connection."""
        return self.evidence in ("full", "client")

    @property
    def attempts(self) -> list[h.Attempted]:
        """Its tries at learning of a job or of its end, in the order in which they began."""
        found = (e for e in self.events if isinstance(e, h.Attempted) and e.route != "messages")
        return sorted(found, key=lambda attempt: attempt.started_at)

    @property
    def windows(self) -> list[FaultWindow]:
        return self.history.windows_on(self.operation.device)

    @property
    def kills(self) -> list[FaultWindow]:
        """Those of its app, since its tap."""
        since = self.record.tap.at
        return [w for w in self.windows if w.began.kind == _KILL and w.began.at >= since]

    def kind_of(self, fault: int | None) -> str:
        return next((w.began.kind for w in self.windows if w.began.fault == fault), "")


def diagnose(case: Case) -> Diagnosis:
    if case.evidence == "real-app":
        return Diagnosis(list(_of_real_app(case)), [], case.evidence)
    operation = case.operation
    until = case.history.unshown_until(case.record)
    pieces = list(_pieces(case, until))
    delays = _summed(pieces)
    causes = list(_of_harms(case, pieces))
    if not causes:
        avoidable = [each for each in delays if each.kind != "job" and each.seconds >= NOTABLE_S]
        causes = _notable(avoidable)
    return Diagnosis(causes if operation.harms else causes[:1], delays, case.evidence)


def is_turned_away(attempt: h.Attempted) -> bool:
    """Whether its answer was a refusal that the same request would get again."""
    status = attempt.result
    return status.isdecimal() and "400" <= status < "500" and status not in _WORTH_RETRYING


def _notable(delays: list[Cause]) -> list[Cause]:
    least = max(NOTABLE_S, NOTABLE_SHARE * sum(each.seconds for each in delays))
    return [each for each in delays if each.seconds >= least] or delays[:1]


def _summed(pieces: Sequence[Cause]) -> list[Cause]:
    alike = defaultdict[tuple[DelayKind | HarmKind, str], list[Cause]](list)
    for piece in pieces:
        alike[piece.kind, piece.fault].append(piece)
    summed = [
        replace(
            group[0],
            spans=tuple(merge(span for each in group for span in each.spans)),
            attempts=tuple(dict.fromkeys(a for each in group for a in each.attempts)),
        )
        for group in alike.values()
    ]
    return sorted(summed, key=lambda cause: -cause.seconds)


def _pieces(case: Case, until: float) -> Iterator[Cause]:
    """Cuts the wait at every change, and says what held the operation up in each piece."""
    tapped_at, job, attempts = case.record.tap.at, case.record.followed_job(), case.attempts
    stops = [event.at for event in case.events if isinstance(event, h.ReaderStopped)]
    windows, kills = case.windows, case.kills
    edges = {tapped_at, until, *stops, *(at for w in windows for at in (w.began.at, w.end))}
    for each in attempts:
        edges |= {each.started_at, each.at}
        edges |= {
            at for dead in each.dead for at in (dead.died_at, dead.used_from, dead.used_until)
        }
        edges |= {at for stall in each.stalls for at in (stall.began_at, stall.ended_at)}
    made_at = due_at = ended_at = math.inf
    if job:
        made_at, due_at = job.created_at, job.due_at or math.inf
        forgotten = (e.at for e in case.events if isinstance(e, h.JobForgotten) and e.job == job.id)
        ended_at = job.ended.at if job.ended else next(forgotten, math.inf)
        edges |= {made_at, due_at, ended_at}
    others = [
        (each.created_at, each.ended.at if each.ended else math.inf)
        for each in case.record.jobs
        if each is not job and not each.forgotten
    ]
    edges |= {at for span in others for at in span}

    def between_attempts(at: float, last: h.Attempted | None, *, more: bool) -> Cause:
        since = last.at if last else tapped_at
        tried = (last,) if last else ()
        if any(since <= kill.began.at <= at for kill in kills):
            saves = case.safeguards.get("persist", True)
            return Cause("idle" if saves else "nothing-saved")
        # A second tap's submit may come between, but it does not open the stream again.
        if stops and not (more and last and last.route == "submit" and not last.ok):
            opened = [each for each in attempts if each.route != "submit" and each.started_at <= at]
            if opened and any(opened[-1].at <= stop <= at for stop in stops):
                return Cause("reader-stopped", attempts=(opened[-1],))
        if last and not last.ok and (more or until - since < case.history.start.patience):
            return Cause("turned-away" if is_turned_away(last) else "backoff", attempts=tried)
        return Cause("idle")

    waiting, under_way, last = attempts[::-1], list[h.Attempted](), None
    for start, end in pairwise(sorted(at for at in edges if tapped_at <= at <= until)):
        at = (start + end) / 2
        while waiting and waiting[-1].started_at <= at:
            under_way.append(waiting.pop())
        last = max((a for a in under_way if a.at <= at), key=lambda a: a.at, default=last)
        under_way = [each for each in under_way if each.at > at]
        in_force = [w.began for w in windows if w.began.at <= at < w.end]
        if made_at <= at < ended_at:
            cause = Cause("job" if at < due_at else "job-overran")
        elif fault := next((each for each in in_force if each.background), None):
            cause = Cause("away", fault=fault.kind)
        elif fault := next((each for each in in_force if each.cuts_off), None):
            cause = Cause("cut-off", fault=fault.kind)
        elif under_way:
            cause = _under(case, held := under_way[-1], at)
            # Its own submit made that job, and has had no answer since.
            if (cause.kind, held.route) == ("under-way", "submit") and any(
                held.started_at <= made <= at < ended for made, ended in others
            ):
                cause = replace(cause, kind="other-job")
            elif cause.kind == "under-way" and _was_not_told(case, held, ended_at):
                cause = replace(cause, kind="not-told")
        else:
            cause = between_attempts(at, last, more=bool(waiting))
        yield replace(cause, spans=((start, end),))


def _was_not_told(case: Case, attempt: h.Attempted, ended_at: float) -> bool:
    """Whether a subscription waited on for an end that nothing of the lab's was holding up."""
    start, since = case.history.start, max(ended_at, attempt.started_at)
    if not start.on_target or attempt.route not in STREAM_ROUTES:
        return False
    delayed_until = max((w.end for w in case.windows if w.began.kind in _DELAYING), default=0.0)
    settings = start.settings or {}
    is_near = isinstance(rtt := settings.get("network.rtt"), int | float) and rtt < _SAME_MOMENT_S
    keys = set(settings) - {"network.http", *["network.rtt"] * is_near}
    is_plain_path = not any(key.startswith(("network.", "proxy.")) for key in keys)
    return is_plain_path and attempt.at - max(since, delayed_until) > _TOLD_WITHIN_S


def _under(case: Case, attempt: h.Attempted, at: float) -> Cause:
    """What held up a request at that moment."""
    for dead in attempt.dead:
        if max(dead.died_at, dead.used_from) <= at < dead.used_until:
            kind, fault = _dead_kind(attempt, dead), case.kind_of(dead.fault)
            return Cause(kind, attempts=(attempt,), fault=fault)
    if any(stall.began_at <= at < stall.ended_at for stall in attempt.stalls):
        return Cause("lost-packets", attempts=(attempt,))
    if is_turned_away(attempt):
        return Cause("turned-away", attempts=(attempt,))
    return Cause("under-way" if case.sees_network else "unknown", attempts=(attempt,))


def _dead_kind(attempt: h.Attempted, dead: h.DeadConnection) -> DelayKind:
    if dead.used_from > dead.died_at:
        return "dead-reused"
    if dead.used_until < attempt.at or attempt.stack_timed_out:
        return "dead-until-stack"
    if attempt.result == h.TIMED_OUT:
        return "dead-until-watchdog" if attempt.route in STREAM_ROUTES else "dead-until-timeout"
    if attempt.result == STILL_WAITING:
        return "dead-unnoticed"
    return "dead-until-left" if attempt.ok or attempt.result == h.ABANDONED else "dead-until-stack"


def _of_harms(case: Case, pieces: Sequence[Cause]) -> Iterator[Cause]:
    for harm in case.operation.harms:
        if harm == "duplicated":
            found = list(_of_duplicates(case))
        elif harm in ("missed", "lost", "wrong", "refused"):
            found = _of_outcome(case, pieces)
        elif harm == "crashed":
            found = [Cause("crashed")]
        elif harm == "garbled":
            found = [_of_messages(case)]
        elif harm == "storming":
            found = [_of_storm(case)]
        else:
            found = [Cause("in-server" if harm in ("overdue", "uncompensated") else "unexplained")]
        yield from (replace(each, harm=harm) for each in found or [Cause("unexplained")])


def _of_outcome(case: Case, pieces: Sequence[Cause]) -> list[Cause]:
    record, operation = case.record, case.operation
    job = record.followed_job()
    if job and job.forgotten and not job.ended:
        restarts = (w for w in case.windows if case.history.traits(w).exposure == "server")
        since = [w.began.kind for w in restarts if w.began.cuts_off and w.end >= job.created_at]
        return [Cause("forgotten", fault=since[0] if since else "")]
    if operation.outcome in ("missed", "lost"):
        # Only the time that used up the person's patience.
        since_s = operation.server_done_at or record.tap.at
        spent = [p for p in pieces if p.spans[0][0] >= since_s and p.kind not in _EXCUSED]
        return _notable(_summed(spent))
    shown = record.ends_shown[0]
    if shown.state == "error":
        failed = [each for each in case.attempts if not each.ok and each.at <= shown.at]
        return [_after_failure(case, "gave-up", max(failed, key=lambda a: a.at, default=None))]
    forged = any(
        isinstance(e, h.WebhookDelivered)
        and (e.job, e.says, e.forged, e.accepted) == (shown.job, shown.state, True, True)
        for e in case.events
    )
    if forged:
        return [Cause("forged-webhook")]
    return [Cause("misreported" if case.evidence == "client" else "false-end")]


def _after_failure(case: Case, kind: HarmKind, attempt: h.Attempted | None) -> Cause:
    """A cause that follows from that attempt, with the fault that was seen to act on it."""
    if attempt is None:
        return Cause(kind)
    faults = [dead.fault for dead in attempt.dead]
    for event in case.events:
        if attempt.started_at <= event.at <= attempt.at:
            discarded = isinstance(event, h.AnswerDiscarded) and event.route == attempt.route
            ours = isinstance(event, h.Disrupted) and event.operation == attempt.operation
            if discarded or (ours and getattr(event, "how", "") not in ("drained", "retired")):
                faults.append(getattr(event, "fault", None))
    return Cause(kind, attempts=(attempt,), fault=case.kind_of(faults[-1]) if faults else "")


def _repeats(case: Case) -> Iterator[tuple[float, Cause]]:
    """Each time that the submit was sent again, and why."""
    taps = [e.at for e in case.events if isinstance(e, h.Tapped)][1:]
    submits = [each for each in case.attempts if each.route == "submit"]
    for earlier, submit in pairwise(submits):
        at = submit.started_at
        if any(0 <= at - tap <= _SAME_MOMENT_S for tap in taps):
            yield at, Cause("second-tap")
        elif any(earlier.started_at <= kill.began.at <= at for kill in case.kills):
            yield at, Cause("relaunch")
        else:
            over = [each for each in submits if each.at <= at and each is not submit]
            yield at, _after_failure(case, "retry", max(over, key=lambda a: a.at, default=None))
    for submit in submits:
        yield from ((at, _after_failure(case, "stack-resend", submit)) for at in submit.resent_at)


def _of_duplicates(case: Case) -> Iterator[Cause]:
    jobs, repeats = case.record.jobs, sorted(_repeats(case), key=lambda pair: pair[0])
    if case.operation.jobs_created > len(jobs):
        # Work was counted that no job of its own accounts for. On a target, a submit may hide one.
        ours = not case.history.start.on_target or (case.sees_network and not repeats)
        if repeats and not ours and _key_failure(case, (0.0, math.inf)) == "raced":
            yield replace(repeats[0][1], key="raced")
        else:
            yield Cause("server-repeated" if ours else "repeat-unknown")
    found: dict[object, Cause] = {}
    for number, job in enumerate(jobs[1:], 1):
        sent = [cause for at, cause in repeats if at <= job.created_at]
        if len(sent) >= number:
            span = (jobs[0].created_at, job.created_at)
            cause = replace(sent[-1], spans=(span,), key=_key_failure(case, span))
        else:
            cause = Cause("server-repeated" if case.sees_network else "repeat-unknown")
        found.setdefault((cause.kind, cause.key), cause)
    yield from found.values()


def _key_failure(case: Case, between: Span) -> KeyFailure:
    failure = _as_keyed(case, between)
    return "raced" if failure == "not-honoured" and _were_served_together(case) else failure


def _were_served_together(case: Case) -> bool:
    """Whether a target had all of the operation's submits at once, and answered them all."""
    sent = [e.at for e in case.events if isinstance(e, h.SubmitForwarded)]
    answered = [answer.at for answer in case.record.answers]
    return 1 < len(sent) == len(answered) and max(sent) <= min(answered)


def _as_keyed(case: Case, between: Span) -> KeyFailure:
    on = case.safeguards
    if case.evidence == "client":
        read = (e for e in case.events if isinstance(e, h.SubmitRead) and e.at <= between[1])
        return _as_sent([each.key for each in read])
    if case.evidence != "full":
        return "unknown"
    if not on.get("idempotency_key"):
        return "none"
    if not on["key_scope"]:
        return "new"
    killed = any(kill.began.at <= between[1] for kill in case.kills)
    return "not-saved" if killed and not on["persist"] else "not-honoured"


def _as_sent(keys: list[int | None]) -> KeyFailure:
    """Why submits with these keys made two jobs. No key is recorded where none could be found."""
    if not keys:
        return "unknown"
    if not any(keys):
        return "none"
    return "not-honoured" if len(set(keys)) == 1 else "new"


def _of_storm(case: Case) -> Cause:
    """Its retries, if they are a storm by themselves. Or else it was the gateway's overload."""
    if not pressure_of(case.record, overloaded=set()).is_storm:
        return Cause("quick-polls")
    return Cause("quick-retries")


def _of_messages(case: Case) -> Cause:
    streams = [each for each in case.attempts if each.route in STREAM_ROUTES]
    if case.safeguards.get("resume") is False and len(streams) > 1:
        return Cause("not-resumed", attempts=tuple(streams[1:]))
    if dead := [each for each in streams if each.dead and each.result == STILL_WAITING]:
        first = dead[0].dead[0]
        span = (max(first.died_at, first.used_from), first.used_until)
        return Cause("dead-unnoticed", "", (span,), (dead[0],), case.kind_of(first.fault))
    return Cause("unexplained")


def _of_real_app(case: Case) -> Iterator[Cause]:
    """The little that shows from outside: a key that came twice, and requests that went nowhere."""
    end, done_at = case.history.end, case.operation.server_done_at or math.inf
    tries = (
        each.over or h.Attempted(end, "", each.sent.route, each.sent.at, STILL_WAITING, ok=True)
        for each in case.record.app_requests
        if each.on_dead_connection
    )
    dead = tuple(each for each in tries if each.at > done_at)
    spans = tuple(merge((max(each.started_at, done_at), each.at) for each in dead))
    for harm in case.operation.harms:
        if harm == "duplicated":  # which only a repeated key confirms
            yield Cause("retry", harm, key="not-honoured")
        elif harm == "missed" and length(spans) > _TELLING_SHARE * case.history.start.patience:
            yield Cause("dead-reused", harm, spans, dead)
        elif harm == "storming":
            yield replace(_of_storm(case), harm=harm)
        else:
            yield Cause("unexplained", harm)
