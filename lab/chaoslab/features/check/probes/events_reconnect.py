"""events-late, events-resume and events-drop: what a subscriber gets who comes late, or back."""

import math
from dataclasses import replace
from itertools import groupby
from typing import Literal, NamedTuple

import trio

from chaoslab.features.check.jobs import ProbeJobs
from chaoslab.features.check.probes.events_delivery import LONGER_JOB, misread, unheard_end
from chaoslab.features.check.probes.submits import USE_SUCCEEDING_BODY
from chaoslab.features.check.results import ProbeResult, failed, not_tried, passed, unknown, warned
from chaoslab.features.check.subscriber import NOT_YET, TOGETHER_S, StreamEvent, Subscriber
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.systems.target.session import BUSY, POLL_S
from chaoslab.target_file.selector import EVENT_ID
from chaoslab_reports.wording import counted

_LATE_NOTE = "after the job had ended"
_TELL = (
    "When someone subscribes, send the stored events or the current state first. A job can end "
    "before its stream is opened, and while a device is away."
)
_REPLAY = (
    "Store each job's events with IDs, and on a reconnection send just those after Last-Event-ID "
    "(or the cursor). Failing that, open each stream with the current state, in an event that the "
    "app listens to."
)
_CURSOR = " If the API takes its cursor in the query, put {cursor} in the `path` of [events]."
_LEAD_S = 0.1
# As shares of the first job's length. The absence is long, to outlast a server's grace period.
_LEAVE_BY, _BACK_AT = 0.25, 0.75
_SOONER, _LATER = 0.85, 1.25  # a job that takes less than that, or more, did not run as usual
_SLACK_S = 0.3
_DROP_NOTE = "subscribing again"
_DETACH = (
    "Run the job apart from its stream, and stop it only when someone asks for that. A stream "
    "drops whenever a phone is locked or changes network."
)

Events = list[StreamEvent]
Resumption = Literal["exact", "repeat", "snapshot", "gap", "nothing missed"]


def _judge_expired(stream: Subscriber, note: str) -> ProbeResult | None:
    """The failure of a stream that refuses the URL and credentials that had opened it before."""
    if stream.refused_with not in (401, 403):
        return None
    summary = (
        f"A reconnection gets {stream.refused_with}, with the URL and the credentials that "
        "opened the stream before."
    )
    fix = (
        "EventSource reconnects with the same URL, so a ticket in it must not expire or be used "
        "up: keep it valid for as long as the job is kept."
    )
    return failed(summary, stream.transcript(note), fix)


def judge_late(late: Subscriber, *, told: bool, watched: bool) -> ProbeResult:
    """events-late: a subscriber who comes after the end is told the end.

    `told`: an earlier subscriber heard the end. `watched`: one was there then.
    """
    if late.end:
        return passed("A subscriber who came after the end was told the end.")
    if late.problem:
        return unknown(late.problem.sentence)
    if expired := _judge_expired(late, _LATE_NOTE):
        return expired
    if late.refused_with in BUSY:
        return unknown("The stream was refused.", late.transcript(_LATE_NOTE))
    if watched and not told:
        return not_tried("no subscriber at all heard of the end", see="events-live")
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
    control: Subscriber, during: Reconnection | None, after: Reconnection | None, *, late: bool
) -> ProbeResult:
    """events-resume: whoever comes back gets what `control`, who never left, got meanwhile.

    `late`: a latecomer is told the end.
    """
    cursor, updates = control.client.target.routes["events"].cursor, control.updates
    if cursor and cursor.text != EVENT_ID and updates and not any(e.cursor for e in updates):
        summary = f"`cursor` in [events] ({cursor.text}) matched nothing."
        return unknown(summary, control.transcript(), "Correct it.")
    if during and (expired := _judge_expired(during.stream, "resuming")):
        return expired
    # One who came back to silence may have come just too late, and that is another probe's flaw.
    judged = [each for each in (during, after) if each and (late or each.stream.updates)]
    if not late and during in judged:
        judged = judged[:1]
    found = [result for each in judged if (result := _judge_reconnection(control, each, late=late))]
    # Once a job has ended, its end is all that matters: so only a failure then outranks the rest.
    if found:
        return next((result for result in found if result.verdict == "fail"), found[0])
    if len(trackable(control.updates)) > 1 and not late:
        return not_tried("it came back after the end, and was told nothing", see="events-late")
    if late and control.saw_it_run and control.updates == [control.end]:
        summary = "The end is the only event, so there is nothing to resume, or to lose."
        return warned(summary, fix="If other jobs report progress, use such a `body`.")
    fix = f'{LONGER_JOB}, or add "events-resume" to `accept` in [check].'
    return not_tried("the stream had no event before the end to resume from", fix)


def _judge_reconnection(
    control: Subscriber, back: Reconnection, *, late: bool
) -> ProbeResult | None:
    stream, client = back.stream, control.client
    if not any(event is back.left for event in trackable(control.updates)):
        return None  # it left before it was clear that events have IDs
    if stream.problem:
        return unknown(stream.problem.sentence)
    cursor = client.target.redact.excerpt(stream.cursor or "", 40)
    note = f"resuming after {cursor}" if cursor else "reconnecting, with no ID to resume from"
    exchange = [f"heard before: {stream.quote(back.left)}", *stream.transcript(note)]
    if expired := _judge_expired(stream, note):
        return expired
    if not stream.head and stream.refused_with in (409, *BUSY):
        return unknown("A second stream for the job was refused.", exchange)
    kind, events = _compare(control.updates, back)
    by_header = cursor and not client.target.routes["events"].has_cursor_slot
    fix, count = _REPLAY + _CURSOR * bool(by_header), counted(len(events), "event")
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
    if late and control.end and not stream.end:
        return failed("After a reconnection, the end never came.", exchange, fix)
    if kind == "snapshot":
        ids = "" if numbered(control.updates) else "Events have no IDs. "
        summary = f"{ids}A reconnection gets the current state, and not the events it missed."
        fix = "Nothing, if the latest state is all that the app needs. Otherwise replay by ID."
        return warned(summary, exchange, fix)
    return passed(f"After event {cursor}, the rest came with no gap and no repeat.")


def numbered(updates: Events) -> Events:
    """The events with IDs of their own. One ID for the whole stream tells none apart."""
    first = {event.identity: event for event in reversed(updates) if event.moves_cursor}
    return [e for e in updates if first.get(e.identity) is e] if len(first) > 1 else []


def trackable(updates: Events) -> Events:
    """The events to resume from. With no ID or state, one may be a heartbeat under any name."""
    return numbered(updates) or [event for event in updates if event.state is not None]


def _compare(control: Events, back: Reconnection) -> tuple[Resumption, Events]:
    """How a stream resumed, and which of the control's events it repeated or left out."""
    events, got = trackable(control), back.stream.updates
    cut = next(index for index, event in enumerate(events) if event is back.left) + 1
    before, rest = events[:cut], events[cut:]
    if numbered(control):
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


class DropTrial(NamedTuple):
    """A job whose only subscriber left, as when a phone is locked, and came `back` if it could."""

    left: Subscriber
    back: Subscriber | None  # None if there was no running job's stream to leave


async def try_drops(jobs: ProbeJobs, tracked: TrackedJob, listening: trio.Event) -> list[DropTrial]:
    """Drops a new job's only subscriber. `listening` is set once that has had its turn.

    If the job fails, a second tells harm from chance. If it is late, it may have stood still
    while nobody listened, so the second's subscriber stays away until the end.
    """
    control, drops = jobs.first, [await _drop(jobs, tracked, listening)]
    went_wrong = drops[0].back and tracked.end and tracked.worse_than(control)
    ran_for = tracked.began + tracked.took - tracked.free_at
    late = drops[0].back and tracked.end and ran_for > control.took_at_most * _LATER + _SLACK_S
    if went_wrong or late:
        second = jobs.track_answer(await jobs.new_job("dropped-again"))
        drops.append(await _drop(jobs, second, listening, stays_away=not went_wrong))
    return drops


async def _drop(
    jobs: ProbeJobs, tracked: TrackedJob, listening: trio.Event, *, stays_away: bool = False
) -> DropTrial:
    length, back = jobs.first.took, None
    async with trio.open_nursery() as nursery:
        left = jobs.listen(nursery, Subscriber(tracked), *NOT_YET)
        while not left.done.is_set():
            held_off = left.refused_with == 429
            if not held_off and (left.head or left.refusal or left.listened_for > POLL_S):
                listening.set()
            is_live = left.updates and left.updates[-1].at > left.head_at + TOGETHER_S
            if is_live or left.listened_for > max(2 * TOGETHER_S, length * _LEAVE_BY):
                break
            await trio.sleep(TOGETHER_S)
        listening.set()
        if not left.done.is_set():
            left.stop()
            # A locked phone does not poll either, and a poll may keep the job alive.
            back_at = tracked.began + length * _BACK_AT
            tracked.silent_until = max(trio.current_time() + POLL_S, back_at)
            with trio.move_on_at(math.inf if stays_away else tracked.silent_until):
                await tracked.over.wait()
            cursor = left.received[-1].cursor if left.received else None
            # A server that allows one subscriber may not have noticed yet that it left.
            back = jobs.listen(nursery, Subscriber(tracked, cursor), 409, *NOT_YET)
            await tracked.over.wait()
            back.stop_in(jobs.client.patience * tracked.has_ended)
    return DropTrial(left, back)


def judge_drop(control: TrackedJob, drops: list[DropTrial], *, tells_ends: bool) -> ProbeResult:
    """events-drop: a job goes on when its only subscriber leaves.

    `tells_ends`: the first job's subscribers, early and late, were told its end.
    """
    left, back = (
        drops[-1] if drops[-1].back and drops[-1].left.tracked.worse_than(control) else drops[0]
    )
    tracked = left.tracked
    if back is None:
        return _not_dropped(left)
    after = f"the only subscriber, leaving after {left.stopped_at - left.began:.1f} s"
    exchange = [left.client.request_line(left.request, after), *tracked.afterwards]
    if harm := tracked.worse_than(control):
        if drops[-1].back and not drops[-1].left.tracked.worse_than(control):
            summary = f"Of two jobs whose streams were dropped, one {harm}. That may be chance."
            return warned(summary, exchange, _DETACH)
        summary = f"When its only subscriber left, the job {harm}. One that kept its own did not."
        return failed(summary, exchange, _DETACH)
    if expired := _judge_expired(back, _DROP_NOTE):
        return expired
    if not tracked.has_ended:
        return not_tried("the job could not be followed to its end", see="status-steady")
    sooner = tracked.took_at_most < min(control.took * _SOONER, control.took - _SLACK_S)
    if sooner and tracked.end == "failed":
        summary = "The job failed as the first one did, but sooner, so the drop may have ended it."
        return unknown(summary, exchange, USE_SUCCEEDING_BODY)
    if sooner and (back.end or not tells_ends):
        summary = (
            f"The job ended within {tracked.took_at_most:.1f} s, and one that kept its subscriber "
            f"took {control.took:.1f} s. The lab cannot see whether the drop cut its work short."
        )
        return warned(summary, exchange, _DETACH)
    if back.end or not tells_ends:
        # A slow answer may hide from the subscriber that there was no running job to leave.
        if tracked.over_at <= left.stopped_at or not (tracked.running or control.running):
            return _not_dropped(left)
        told = ", and it was told the end when it came back" * bool(back.end)
        return passed(f"The job went on when its only subscriber left{told}.")
    exchange = [exchange[0], *back.transcript(_DROP_NOTE)]
    if back.problem or back.refused_with in BUSY:
        return unknown("The job went on, but no new stream could be had.", exchange)
    summary = "The job went on, but a subscriber who left and came back was never told the end."
    fix = "Keep a job's events, and its channel, when its last subscriber leaves."
    return failed(summary, exchange, fix)


def _not_dropped(left: Subscriber) -> ProbeResult:
    if left.problem:
        return unknown(left.problem.sentence)
    if left.refusal:
        return unknown("A new job's stream was refused.", left.transcript())
    lift = ", or lift the rate limit" * left.client.pace.was_limited
    reason = "the job ended before its subscriber could leave"
    return replace(not_tried(reason, f"{LONGER_JOB}{lift}."), verdict="warn")
