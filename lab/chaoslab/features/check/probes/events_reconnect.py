"""events-late and events-resume: what a subscriber gets who comes late, or back."""

from itertools import groupby
from typing import Literal, NamedTuple

from chaoslab.features.check.probes.events_delivery import LONGER_JOB, misread, unheard_end
from chaoslab.features.check.results import ProbeResult, failed, not_tried, passed, unknown, warned
from chaoslab.features.check.subscriber import StreamEvent, Subscriber
from chaoslab.systems.target.session import BUSY
from chaoslab.target_file.selector import EVENT_ID
from chaoslab_reports.wording import counted

_LATE_NOTE = "after the job had ended"
_TELL = (
    "When someone subscribes, send the stored events or the current state first. A job can end "
    "before its stream is opened, and while a device is away."
)
_REPLAY = (
    "Store each job's events with IDs, and on a reconnection send just those after the cursor "
    "(in SSE, Last-Event-ID). Failing that, open each stream with the current state, in an "
    "event that the app listens to."
)
_CURSOR = " If the API takes a cursor in its request, put {{cursor}} there in {table}."
_LEAD_S = 0.1

Events = list[StreamEvent]
Resumption = Literal["exact", "repeat", "snapshot", "gap", "nothing missed"]


def judge_expired(stream: Subscriber, note: str) -> ProbeResult | None:
    """The failure of a stream that refuses the URL and credentials that had opened it before."""
    if stream.refused_with not in (401, 403):
        return None
    summary = (
        f"A reconnection gets {stream.refused_with}, with the URL and the credentials that "
        "opened the stream before."
    )
    fix = (
        "An app reconnects with the same URL, so a ticket in it must not expire or be used "
        "up: keep it valid for as long as the job is kept."
    )
    return failed(summary, stream.transcript(note), fix)


def judge_late(late: Subscriber, *, told: bool, watched: bool) -> ProbeResult:
    """events-late: a subscriber who comes after the end is told the end.

    `told`: an earlier subscriber heard the end. `watched`: one was there then.
    """
    if late.end and not late.tracked.last and late.end.end == "failed" != late.tracked.end:
        summary = "A subscriber who came after the job had succeeded was told that it had failed."
        return failed(summary, late.transcript(_LATE_NOTE), _TELL)
    if late.end:
        return passed("A subscriber who came after the end was told the end.")
    if late.problem:
        return unknown(late.problem.sentence)
    if expired := judge_expired(late, _LATE_NOTE):
        return expired
    if late.refused_with in BUSY:
        return unknown(f"The {late.transport.noun} was refused.", late.transcript(_LATE_NOTE))
    if watched and not told:
        return not_tried("no subscriber at all heard of the end", see=late.transport.probe("live"))
    if ignored := unheard_end(late, _LATE_NOTE):
        return ignored
    if late.updates and not told:
        return misread(late)
    summary = "A subscriber who came after the end was never told the end."
    return failed(summary, late.transcript(_LATE_NOTE), _TELL)


class Reconnection(NamedTuple):
    """A subscriber who got `left`, was away for what came next, and subscribed again."""

    left: StreamEvent
    stream: Subscriber


def judge_resume(
    control: Subscriber,
    updates: Events,
    during: Reconnection | None,
    after: Reconnection | None,
    *,
    late: bool,
) -> ProbeResult:
    """events-resume: whoever comes back gets the `updates` that those got who never left.

    `control` is one of those. `late`: a latecomer is told the end.
    """
    transport, cursor = control.transport, control.transport.spec.cursor
    if cursor and cursor.text != EVENT_ID and updates and not any(e.cursor for e in updates):
        summary = f"`cursor` in {transport.table} ({cursor.text}) matched nothing."
        return unknown(summary, control.transcript(), "Correct it.")
    if not (transport.can_open() or control.last_cursor):
        summary = "The stream's events have no IDs, and without one there is no way back to a job."
        return failed(summary, control.transcript(), _REPLAY)
    if during and (expired := judge_expired(during.stream, "resuming")):
        return expired
    # One who came back to silence may have come just too late, and that is another probe's flaw.
    judged = [each for each in (during, after) if each and (late or each.stream.updates)]
    if not late and during in judged:
        judged = judged[:1]
    found = [result for each in judged if (result := _judge_reconnection(updates, each, late=late))]
    # Once a job has ended, its end is all that matters: so only a failure then outranks the rest.
    if found:
        return next((result for result in found if result.verdict == "fail"), found[0])
    if len(trackable(updates)) > 1 and not late:
        reason = "it came back after the end, and was told nothing"
        return not_tried(reason, see=transport.probe("late"))
    if late and control.saw_it_run and len(updates) == 1 and updates[0].end:
        summary = "The end is the only event, so there is nothing to resume, or to lose."
        return warned(summary, fix="If other jobs report progress, use such a `body`.")
    fix = f'{LONGER_JOB}, or add "{transport.probe("resume")}" to `accept` in [check].'
    return not_tried("the stream had no event before the end to resume from", fix)


def _judge_reconnection(updates: Events, back: Reconnection, *, late: bool) -> ProbeResult | None:
    stream, client, transport = back.stream, back.stream.client, back.stream.transport
    if not any(event is back.left for event in trackable(updates)):
        return None  # it left before it was clear that events have IDs
    if stream.problem:
        return unknown(stream.problem.sentence)
    cursor = client.target.redact.excerpt(stream.cursor or "", 40)
    note = f"resuming after {cursor}" if cursor else "reconnecting, with no ID to resume from"
    exchange = [f"heard before: {stream.quote(back.left)}", *stream.transcript(note)]
    if expired := judge_expired(stream, note):
        return expired
    if not stream.head and stream.refused_with in (409, *BUSY):
        return unknown("A second stream for the job was refused.", exchange)
    kind, events = _compare(updates, back)
    unsent = cursor and not transport.spec.has_cursor_slot
    fix = _REPLAY + _CURSOR.format(table=transport.table) * bool(unsent)
    count = counted(len(events), "event")
    label = "repeated" if kind == "repeat" else "never came"
    exchange += [f"{label}: {stream.quote(event)}" for event in events[:2]]
    if kind == "nothing missed":
        return None
    if kind == "repeat":
        what = f"{count} came again" if events else "events came twice or out of order"
        return failed(f"After a reconnection, {what}.", exchange, fix)
    if kind == "gap":
        summary = f"After a reconnection, {count} never came, nor a snapshot of the newest state."
        return failed(summary, exchange, fix)
    if late and updates[-1].end and not stream.end:
        return failed("After a reconnection, the end never came.", exchange, fix)
    if kind == "snapshot":
        ids = "" if numbered(updates) else "Events have no IDs. "
        summary = f"{ids}A reconnection gets the current state, and not the events it missed."
        fix = "Nothing, if the latest state is all that the app needs. Otherwise replay by ID."
        return warned(summary, exchange, fix)
    when = " That was tried once the job had ended." * (stream.began >= stream.tracked.over_at)
    return passed(f"After event {cursor}, the rest came with no gap and no repeat.{when}")


def numbered(updates: Events) -> Events:
    """The events with IDs of their own. One ID for the whole stream tells none apart."""
    first = {event.identity: event for event in reversed(updates) if event.moves_cursor}
    return [e for e in updates if first.get(e.identity) is e] if len(first) > 1 else []


def trackable(updates: Events) -> Events:
    """The events to resume from. With no ID or state, one may be a heartbeat under any name."""
    if any(event.batched for event in updates):
        return [event for event in updates if event.moves_cursor]
    return numbered(updates) or [event for event in updates if event.state is not None]


def _compare(control: Events, back: Reconnection) -> tuple[Resumption, Events]:
    """How a stream resumed, and which of the control's events it repeated or left out."""
    batched = any(event.batched for event in control)
    events, got = control if batched else trackable(control), back.stream.updates
    cut = next(index for index, event in enumerate(events) if event is back.left) + 1
    before, rest = events[:cut], events[cut:]
    if batched:
        # Only whole answers have IDs, and no two subscribers' answers need hold the same events.
        if [event.shape for event in got] == [event.shape for event in rest]:
            return "exact", []
        if len(got) > len(rest):
            return "repeat", before[len(rest) - len(got) :]
        came = {event.content for event in got}
        missing = [event for event in rest if event.content not in came] or rest[len(got) :]
    elif numbered(control):
        known, expected = {event.identity for event in events}, [event.identity for event in rest]
        ids = [each for each, _ in groupby(e.identity for e in got if e.identity in known)]
        # A snapshot may come before the replay.
        if ids == expected or (ids[1:] == expected and ids[0] != back.left.identity):
            return "exact", []
        arrived = set(ids)
        missing = [event for event in rest if event.identity not in arrived]
        if not missing:
            return "repeat", [event for event in before if event.identity in arrived]
    else:
        old, came = {event.content for event in before}, {event.content for event in got}
        new = [e for e in rest if e.content not in old and e.at <= back.stream.began]
        if not new:
            return "nothing missed", []
        missing = [event for event in new if event.content not in came]
        if not missing and old <= came and len(got) >= len(events):
            return "repeat", before
        if not missing:
            return "snapshot", []
    return "snapshot" if _has_snapshot(control, back.stream) else "gap", missing


def _has_snapshot(control: Events, stream: Subscriber) -> bool:
    """Whether a stream opens with the newest state, and not with a replay that has a hole."""
    got, back_at = stream.updates, stream.began
    states = [state for state in stream.client.api.states_seen["status"] if state]
    past = [event for event in trackable(control) if event.at <= back_at]
    newest = past[-1] if past else control[0]
    since = [event for event in control if event.at > back_at]
    for event in (event for event in got[:3] if event.at - got[0].at < _LEAD_S):
        same_id = [e for e in control if event.moves_cursor and e.identity == event.identity]
        twins = same_id or [other for other in control if other.content == event.content]
        if twins and back_at < twins[0].at < event.at + _LEAD_S:
            return False  # everyone got it then: it is simply the next event
        if event.batched and twins:
            same_id = twins[-1:]  # its content is all that tells it apart
        if same_id and same_id[0] is not control[0]:
            return same_id[0].at > back_at or same_id[0] is newest
        if _tells_state(event, [newest, *since], control, states):
            return True
    return False


def _tells_state(event: StreamEvent, current: Events, control: Events, states: list[str]) -> bool:
    """Whether an event tells the state of one in `current`: the newest at the return, or later."""
    if event.end:
        return any(other.end == event.end for other in current)
    if event.state not in (None, event.name):
        is_old = any(other.state == event.state for other in control[1:])
        if any(other.state == event.state for other in current):
            return True
        return not is_old and not event.is_error and event.content != control[0].content
    if event.is_error:
        return False
    # A greeting is the same whenever one connects, and names no state.
    like_the_rest = any(event.name == other.name for other in control)
    changed = like_the_rest and event.content != control[0].content
    return changed or any(state in event.data for state in states)
