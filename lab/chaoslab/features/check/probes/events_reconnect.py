"""events-late."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import trio

from chaoslab.features.check.client import Caller, sentence
from chaoslab.features.check.findings import Finding, blocked_by
from chaoslab.features.check.jobs import Jobs
from chaoslab.features.check.probes.events_delivery import LONGER_JOB, misread, unheard_end
from chaoslab.features.check.subscriber import (
    NOT_YET,
    TOGETHER_S,
    Heard,
    Subscriber,
    quote,
    transcript,
)
from chaoslab.features.check.watch import Watch
from chaoslab.systems.target.session import BUSY, POLL_S
from chaoslab.target.selector import EVENT_ID

_LATE_NOTE = "after the job had ended"
_TELL = (
    "When someone subscribes, send the stored events or the current state first. A job can end "
    "before its stream is opened, and while a device is away."
)


def locked_out(caller: Caller, stream: Subscriber, note: str) -> Finding | None:
    """For a stream that the same URL and credentials had opened before."""
    if not (stream.refusal and stream.refusal.status in (401, 403)):
        return None
    summary = (
        f"A reconnection gets {stream.refusal.status}, with the URL and the credentials that "
        "opened the stream before."
    )
    fix = (
        "EventSource reconnects with the same URL, so a ticket in it must not expire or be used "
        "up: keep it valid for as long as the job is kept."
    )
    return Finding("fail", summary, transcript(caller, stream, note), fix)


def judge_late(caller: Caller, late: Subscriber, *, told: bool, watched: bool) -> Finding:
    """`told`: an earlier subscriber heard the end. `watched`: one was there when it happened."""
    if late.end:
        return Finding("pass", "A subscriber who came after the end was told the end.")
    if late.problem:
        return Finding("unknown", sentence(late.problem))
    if expired := locked_out(caller, late, _LATE_NOTE):
        return expired
    if late.refusal and late.refusal.status in BUSY:
        return Finding("unknown", "The stream was refused.", transcript(caller, late, _LATE_NOTE))
    if watched and not told:
        return blocked_by("events-live", "no subscriber at all heard of the end")
    if ignored := unheard_end(caller, late, _LATE_NOTE):
        return ignored
    if late.news and not told:
        return misread(caller, late)
    summary = "A subscriber who came after the end was never told the end."
    return Finding("fail", summary, transcript(caller, late, _LATE_NOTE), _TELL)


_REPLAY = (
    "Store each job's events with IDs, and on a reconnection send just those after Last-Event-ID "
    "(or the cursor). Failing that, open each stream with the current state, in an event that the "
    "app listens to."
)
_CURSOR = " If the API takes its cursor in the query, put {cursor} in the `path` of [events]."


@dataclass(frozen=True)
class Return:
    """Someone who heard `left`, was away for what came next, and subscribed again."""

    left: Heard
    stream: Subscriber


def judge_resume(
    caller: Caller,
    whole: Subscriber,
    during: Return | None,
    after: Return | None,
    *,
    late: bool,
    watched: bool,
) -> Finding:
    """`late`: a late subscriber is told the end. `watched`: `whole` was there as the job ran."""
    cursor = caller.target.routes["events"].cursor
    if cursor and cursor.text != EVENT_ID and whole.news and not any(e.cursor for e in whole.news):
        summary = f"`cursor` in [events] ({cursor.text}) matched nothing."
        return Finding("unknown", summary, transcript(caller, whole), "Correct it.")
    if during and (expired := locked_out(caller, during.stream, "resuming")):
        return expired
    # One who came back to silence may have come just too late, and that is another probe's flaw.
    counted = [each for each in (during, after) if each and (late or each.stream.news)]
    if not late and during in counted:
        counted = counted[:1]
    found = [
        finding for each in counted if (finding := _judge_return(caller, whole, each, late=late))
    ]
    # Once a job has ended, its end is all that matters: so only a failure then outranks the rest.
    if found:
        return next((finding for finding in found if finding.verdict == "fail"), found[0])
    if len(trackable(whole.news)) > 1 and not late:
        return blocked_by("events-late", "it came back after the end, and was told nothing")
    if late and watched and whole.news == [whole.end]:
        summary = "The end is the only event, so there is nothing to resume, or to lose."
        return Finding("warn", summary, fix="If other jobs report progress, use such a `body`.")
    summary = "Not tried: the stream had no event before the end to resume from."
    fix = f'{LONGER_JOB}, or add "events-resume" to `accept` in [check].'
    return Finding("unknown", summary, fix=fix)


def _judge_return(caller: Caller, whole: Subscriber, back: Return, *, late: bool) -> Finding | None:
    stream = back.stream
    if not any(event is back.left for event in trackable(whole.news)):
        return None  # it left before it was clear that events have IDs
    if stream.problem:
        return Finding("unknown", sentence(stream.problem))
    cursor = caller.target.redact.excerpt(stream.cursor or "", 40)
    note = f"resuming after {cursor}" if cursor else "reconnecting, with no ID to resume from"
    exchange = [f"heard before: {quote(caller, back.left)}", *transcript(caller, stream, note)]
    if expired := locked_out(caller, stream, note):
        return expired
    if stream.refusal and not stream.head and stream.refusal.status in (409, *BUSY):
        return Finding("unknown", "A second stream for the job was refused.", exchange)
    states = [state for state in caller.api.states_seen["status"] if state]
    result = compare(whole.news, back.left, stream.began, stream.news, states)
    fix = _REPLAY + (
        "" if caller.target.routes["events"].has_cursor_slot or not cursor else _CURSOR
    )
    count = f"{len(result.events)} event{'s' * (len(result.events) != 1)}"
    if result.events:
        label = "repeated" if result.kind == "repeat" else "never came"
        exchange += [f"{label}: {quote(caller, event)}" for event in result.events[:2]]
    if result.kind == "nothing missed":
        return None
    if result.kind == "repeat":
        what = f"{count} came again" if result.events else "events came twice or out of order"
        return Finding("fail", f"After a reconnection, {what}.", exchange, fix)
    if result.kind == "gap":
        summary = f"After a reconnection, {count} never came, nor a snapshot of the newest state."
        return Finding("fail", summary, exchange, fix)
    if late and whole.end and not stream.end:
        return Finding("fail", "After a reconnection, the end never came.", exchange, fix)
    if result.kind == "snapshot":
        ids = "" if numbered(whole.news) else "Events have no IDs. "
        summary = f"{ids}A reconnection gets the current state, and not the events it missed."
        fix = "Nothing, if the latest state is all that the app needs. Otherwise replay by ID."
        return Finding("warn", summary, exchange, fix)
    return Finding("pass", f"After event {cursor}, the rest came with no gap and no repeat.")


Kind = Literal["exact", "repeat", "snapshot", "gap", "nothing missed"]

_LEAD_S = 0.1


@dataclass(frozen=True)
class CatchUp:
    kind: Kind
    events: Sequence[Heard] = ()  # those repeated, or those missing


def numbered(news: Sequence[Heard]) -> list[Heard]:
    """The events with IDs of their own. One ID for the whole stream tells none apart."""
    first = {event.mark: event for event in reversed(news) if event.moves_cursor}
    return [event for event in news if first.get(event.mark) is event] if len(first) > 1 else []


def trackable(news: Sequence[Heard]) -> list[Heard]:
    """Without an ID or a state, an event may be a heartbeat under any name."""
    return numbered(news) or [event for event in news if event.state is not None]


def compare(
    whole: Sequence[Heard],
    left: Heard,
    back_at: float,
    got: Sequence[Heard],
    states: Collection[str],
) -> CatchUp:
    """The subscriber left after `left`. `states` are those that the status route has shown."""
    events = trackable(whole)
    cut = next(index for index, event in enumerate(events) if event is left) + 1
    before, rest = events[:cut], events[cut:]
    if numbered(whole):
        known, expected = {event.mark for event in events}, [event.mark for event in rest]
        marks = [mark for mark, _ in groupby(event.mark for event in got if event.mark in known)]
        # A snapshot may come before the replay.
        if marks == expected or (marks[1:] == expected and marks[0] != left.mark):
            return CatchUp("exact")
        arrived = set(marks)
        missing = [event for event in rest if event.mark not in arrived]
        if not missing:
            return CatchUp("repeat", [event for event in before if event.mark in arrived])
    else:
        old, came = {event.content for event in before}, {event.content for event in got}
        new = [event for event in rest if event.content not in old and event.at <= back_at]
        if not new:
            return CatchUp("nothing missed")
        missing = [event for event in new if event.content not in came]
        if not missing and old <= came and len(got) >= len(events):
            return CatchUp("repeat", before)
        if not missing:
            return CatchUp("snapshot")
    opening = [event for event in got[:3] if event.at - got[0].at < _LEAD_S]
    return CatchUp("snapshot" if _has_snapshot(opening, whole, back_at, states) else "gap", missing)


def _has_snapshot(
    opening: Sequence[Heard], whole: Sequence[Heard], back_at: float, states: Collection[str]
) -> bool:
    """Whether a stream opens with the newest state, and not with a replay that has a hole."""
    past = [event for event in trackable(whole) if event.at <= back_at]
    newest = past[-1] if past else whole[0]
    since = [event for event in whole if event.at > back_at]
    for event in opening:
        twins = [other for other in whole if event.moves_cursor and other.mark == event.mark]
        twins = twins or [other for other in whole if other.content == event.content]
        if twins and back_at < twins[0].at < event.at + _LEAD_S:
            return False  # everyone got it then: it is simply the next event
        if (
            event.moves_cursor
            and twins
            and twins[0].mark == event.mark
            and twins[0] is not whole[0]
        ):
            return twins[0].at > back_at or twins[0] is newest
        if _tells_state(event, [newest, *since], whole, states):
            return True
    return False


def _tells_state(
    event: Heard, current: Sequence[Heard], whole: Sequence[Heard], states: Collection[str]
) -> bool:
    """`current` are the newest event at the return, and those after it."""
    if event.ends:
        return any(other.end == event.end for other in current)
    if event.state not in (None, event.name):
        is_old = any(other.state == event.state for other in whole[1:])
        if any(other.state == event.state for other in current):
            return True
        return not is_old and not event.is_error and event.content != whole[0].content
    if event.is_error:
        return False
    # A greeting is the same whenever one connects, and names no state.
    like_the_rest = any(event.name == other.name for other in whole)
    changed = like_the_rest and event.content != whole[0].content
    return changed or any(state in event.data for state in states)


# As shares of the first job's length. The absence is long, to outlast a server's grace period.
_LEAVE_BY, _BACK_AT = 0.25, 0.75
_SOONER, _LATER = 0.85, 1.25  # a job that takes less than that, or more, did not run as usual
_SLACK_S = 0.3
_DROP_NOTE = "subscribing again"
_DETACH = (
    "Run the job apart from its stream, and stop it only when someone asks for that. A stream "
    "drops whenever a phone is locked or changes network."
)


@dataclass(frozen=True)
class Drop:
    """One trial. `back` is None if there was no running job's stream to leave."""

    watch: Watch
    left: Subscriber
    back: Subscriber | None


async def try_drops(jobs: Jobs, watch: Watch, listening: trio.Event) -> list[Drop]:
    """`watch` is of a new job, and `listening` is set once its subscriber has had its turn.

    If that job fails, a second tells harm from chance. If it is late, it may have stood still
    while nobody listened, so the second's subscriber stays away until the end.
    """
    usual, drops = jobs.first, [await _drop(jobs, watch, listening)]
    failed = drops[0].back and watch.end and watch.harm(usual)
    ran_for = watch.began + watch.took - watch.free_at
    late = drops[0].back and watch.end and ran_for > usual.took_at_most * _LATER + _SLACK_S
    if failed or late:
        job = jobs.caller.require_job(await jobs.start("dropped-again"))
        drops.append(await _drop(jobs, jobs.follow(job), listening, stays_away=not failed))
    return drops


async def _drop(
    jobs: Jobs, watch: Watch, listening: trio.Event, *, stays_away: bool = False
) -> Drop:
    length, back = jobs.first.took, None
    async with trio.open_nursery() as nursery:
        left = jobs.subscribe(nursery, watch, wait_for=NOT_YET)
        while not left.done.is_set():
            held_off = left.refusal and left.refusal.status == 429
            if not held_off and (left.head or left.refusal or left.listened_for > POLL_S):
                listening.set()
            is_live = left.news and left.news[-1].at > left.head_at + TOGETHER_S
            if is_live or left.listened_for > max(2 * TOGETHER_S, length * _LEAVE_BY):
                break
            await trio.sleep(TOGETHER_S)
        listening.set()
        if not left.done.is_set():
            left.stop()
            # A locked phone does not poll either, and a poll may keep the job alive.
            watch.silent_until = max(trio.current_time() + POLL_S, watch.began + length * _BACK_AT)
            with trio.move_on_at(math.inf if stays_away else watch.silent_until):
                await watch.over.wait()
            cursor = left.heard[-1].cursor if left.heard else None
            # A server that allows one subscriber may not have noticed yet that it left.
            back = jobs.subscribe(nursery, watch, cursor, wait_for=(409, *NOT_YET))
            await watch.over.wait()
            back.stop_in(jobs.caller.patience * watch.has_ended)
    return Drop(watch, left, back)


def judge_drop(caller: Caller, usual: Watch, drops: list[Drop], *, tells_ends: bool) -> Finding:
    """`tells_ends`: the first job's subscribers, early and late, were told its end."""
    drop = drops[-1] if drops[-1].back and drops[-1].watch.harm(usual) else drops[0]
    watch, left, back = drop.watch, drop.left, drop.back
    if back is None:
        return _not_dropped(caller, left)
    after = f"the only subscriber, leaving after {left.stopped_at - left.began:.1f} s"
    exchange = [caller.request_line(left.request, after)]
    exchange += [caller.line(watch.last, "afterwards")] if watch.last else []
    if harm := watch.harm(usual):
        if drops[-1].back and not drops[-1].watch.harm(usual):
            summary = f"Of two jobs whose streams were dropped, one {harm}. That may be chance."
            return Finding("warn", summary, exchange, _DETACH)
        summary = f"When its only subscriber left, the job {harm}. One that kept its own did not."
        return Finding("fail", summary, exchange, _DETACH)
    if expired := locked_out(caller, back, _DROP_NOTE):
        return expired
    if not watch.has_ended:
        return blocked_by("status-steady", "the job could not be followed to its end")
    sooner = watch.took_at_most < min(usual.took * _SOONER, usual.took - _SLACK_S)
    if sooner and watch.end == "failed":
        summary = "The job failed as the first one did, but sooner, so the drop may have ended it."
        return Finding("unknown", summary, exchange, "Use a `body` whose job succeeds.")
    if sooner and (back.end or not tells_ends):
        summary = (
            f"The job ended within {watch.took_at_most:.1f} s, and one that kept its subscriber "
            f"took {usual.took:.1f} s. The lab cannot see whether the drop cut its work short."
        )
        return Finding("warn", summary, exchange, _DETACH)
    if back.end or not tells_ends:
        told = ", and it was told the end when it came back" * bool(back.end)
        return Finding("pass", f"The job went on when its only subscriber left{told}.")
    exchange = [exchange[0], *transcript(caller, back, _DROP_NOTE)]
    if back.problem or (back.refusal and back.refusal.status in BUSY):
        return Finding("unknown", "The job went on, but no new stream could be had.", exchange)
    summary = "The job went on, but a subscriber who left and came back was never told the end."
    fix = "Keep a job's events, and its channel, when its last subscriber leaves."
    return Finding("fail", summary, exchange, fix)


def _not_dropped(caller: Caller, left: Subscriber) -> Finding:
    if left.problem:
        return Finding("unknown", sentence(left.problem))
    if left.refusal:
        return Finding("unknown", "A new job's stream was refused.", transcript(caller, left))
    summary = "Not tried: the job ended before its subscriber could leave."
    lift = ", or lift the rate limit" * caller.pace.was_limited
    return Finding("warn", summary, fix=f"{LONGER_JOB}{lift}.")
