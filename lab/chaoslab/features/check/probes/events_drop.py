"""events-drop: what becomes of a job whose only subscriber leaves, and comes back."""

import math
from dataclasses import replace
from typing import NamedTuple

import trio

from chaoslab.features.check.jobs import ProbeJobs
from chaoslab.features.check.probes.events_delivery import LONGER_JOB
from chaoslab.features.check.probes.events_reconnect import judge_expired
from chaoslab.features.check.probes.submits import USE_SUCCEEDING_BODY
from chaoslab.features.check.results import ProbeResult, failed, not_tried, passed, unknown, warned
from chaoslab.features.check.subscriber import NOT_YET, TOGETHER_S, Subscriber
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.features.check.transports import Transport
from chaoslab.systems.target.session import BUSY, POLL_S

# As shares of the first job's length. The absence is long, to outlast a server's grace period.
_LEAVE_BY, _BACK_AT = 0.25, 0.75
_SOONER, _LATER = 0.85, 1.25  # a job that takes less than that, or more, did not run as usual
_SLACK_S = 0.3
_DROP_NOTE = "subscribing again"
_OBSERVE = "To show the lab a job's end, add [status], or `succeeded` and `failed` to [executions]."
_DETACH = (
    "Run the job apart from its stream, and stop it only when someone asks for that. A stream "
    "drops whenever a phone is locked or changes network."
)


class DropTrial(NamedTuple):
    """A job whose only subscriber left, as when a phone is locked, and came `back` if it could."""

    left: Subscriber
    back: Subscriber | None = None  # None if it had no way back, or had not left
    dropped: bool = False  # there was a running job's stream to leave


async def try_drops(
    jobs: ProbeJobs, transport: Transport, tracked: TrackedJob, listening: trio.Event
) -> list[DropTrial]:
    """Drops a new job's only subscriber. `listening` is set once that has had its turn.

    If the job fails, a second tells harm from chance. If it is late, it may have stood still
    while nobody listened, so the second's subscriber stays away until the end.
    """
    control, drops = jobs.first, [await _drop(jobs, transport, tracked, listening)]
    went_wrong = drops[0].dropped and tracked.end and tracked.worse_than(control)
    ran_for = tracked.began + tracked.took - tracked.free_at
    late = drops[0].dropped and tracked.end and ran_for > control.took_at_most * _LATER + _SLACK_S
    if went_wrong or (late and tracked.is_observed):
        second = jobs.track_answer(
            await jobs.new_job(transport.probe("dropped-again"), watch=False)
        )
        drops.append(await _drop(jobs, transport, second, listening, stays_away=not went_wrong))
    return drops


async def _drop(
    jobs: ProbeJobs,
    transport: Transport,
    tracked: TrackedJob,
    listening: trio.Event,
    *,
    stays_away: bool = False,
) -> DropTrial:
    length, back, dropped = jobs.first.took, None, False
    async with trio.open_nursery() as nursery:
        left = jobs.listen(nursery, Subscriber(transport, tracked), *NOT_YET)
        while not left.done.is_set():
            held_off = left.refused_with == 429
            if not held_off and (left.head or left.refusal or left.listened_for > POLL_S):
                listening.set()
            is_live = left.updates and left.updates[-1].at > left.head_at + TOGETHER_S
            if is_live or left.listened_for > max(2 * TOGETHER_S, length * _LEAVE_BY):
                break
            await trio.sleep(TOGETHER_S)
        listening.set()
        # Between two long polls there is nothing to hang up on.
        with trio.move_on_after(length * _LEAVE_BY * (not transport.stays_open)):
            while left.unanswered_for < TOGETHER_S + tracked.round_trip:
                await trio.sleep(TOGETHER_S / 5)
                if left.done.is_set():
                    break
        if dropped := not left.done.is_set():
            left.stop()
            if submits := jobs.client.take_stream(tracked.job):  # if it left another transport
                submits.close()
            # A locked phone does not poll either, and a poll may keep the job alive.
            back_at = tracked.began + length * _BACK_AT
            tracked.silent_until = max(trio.current_time() + POLL_S, back_at)
            with trio.move_on_at(math.inf if stays_away else tracked.silent_until):
                await tracked.over.wait()
            if transport.can_open(left.last_cursor):
                back = Subscriber(transport, tracked, left.last_cursor)
                # A server that allows one subscriber may not have noticed yet that it left.
                jobs.listen(nursery, back, 409, *NOT_YET)
            await tracked.over.wait()
            if back:
                back.stop_in(jobs.client.patience * tracked.has_ended)
    return DropTrial(left, back, dropped)


def judge_drop(control: TrackedJob, drops: list[DropTrial], *, tells_ends: bool) -> ProbeResult:
    """events-drop: a job goes on when its only subscriber leaves.

    `tells_ends`: the first job's subscribers, early and late, were told its end.
    """
    harmed_again = drops[-1].dropped and drops[-1].left.tracked.worse_than(control)
    left, back, dropped = drops[-1] if harmed_again else drops[0]
    tracked = left.tracked
    if not dropped:
        return _not_dropped(left)
    after = f"the only subscriber, leaving after {left.stopped_at - left.began:.1f} s"
    exchange = [left.client.request_line(left.request, after), *tracked.afterwards]
    if not (tracked.is_observed or tracked.has_ended):
        return _unobserved(exchange[0], back)
    if harm := tracked.worse_than(control):
        if drops[-1].dropped and not harmed_again:
            summary = f"Of two jobs whose streams were dropped, one {harm}. That may be chance."
            return warned(summary, exchange, _DETACH)
        summary = f"When its only subscriber left, the job {harm}. One that kept its own did not."
        return failed(summary, exchange, _DETACH)
    if back and (expired := judge_expired(back, _DROP_NOTE)):
        return expired
    if not tracked.has_ended:
        return not_tried("the job could not be followed to its end", see="status-steady")
    sooner = tracked.took_at_most < min(control.took * _SOONER, control.took - _SLACK_S)
    if sooner and tracked.end == "failed":
        summary = "The job failed as the first one did, but sooner, so the drop may have ended it."
        return unknown(summary, exchange, USE_SUCCEEDING_BODY)
    was_told = bool(back and back.end)
    if was_told and left.transport.spec.ends_by_closing and not tracked.is_observed:
        summary = "The stream closed, as it would too if the drop had cancelled the job."
        return unknown(summary, exchange, _OBSERVE)
    if sooner and not tracked.is_end_logged and (was_told or not (back and tells_ends)):
        summary = (
            f"The job ended within {tracked.took_at_most:.1f} s, and one that kept its subscriber "
            f"took {control.took:.1f} s. The lab cannot see whether the drop cut its work short."
        )
        return warned(summary, exchange, _DETACH)
    if was_told or not (back and tells_ends):
        # A slow answer may hide from the subscriber that there was no running job to leave.
        if tracked.over_at <= left.stopped_at or not (
            tracked.was_seen_running or control.was_seen_running
        ):
            return _not_dropped(left)
        told = ", and it was told the end when it came back" * was_told
        return passed(f"The job went on when its only subscriber left{told}.")
    exchange = [exchange[0], *back.transcript(_DROP_NOTE)]
    if back.problem or back.refused_with in BUSY:
        return unknown("The job went on, but no new stream could be had.", exchange)
    summary = "The job went on, but a subscriber who left and came back was never told the end."
    fix = "Keep a job's events, and its channel, when its last subscriber leaves."
    return failed(summary, exchange, fix)


def _unobserved(leaving: str, back: Subscriber | None) -> ProbeResult:
    """The result when only a subscriber could have learnt the job's end, and none did."""
    if back is None:
        reason = "nothing shows what became of a job once its stream is gone"
        return not_tried(reason, _OBSERVE)
    exchange = [leaving, *back.transcript(_DROP_NOTE)]
    if back.problem or back.refused_with in BUSY:
        return unknown("No new stream could be had, so the job's fate is not known.", exchange)
    summary = (
        "A subscriber who left and came back was never told the end. The lab cannot see whether "
        "its leaving cancelled the job."
    )
    return failed(summary, exchange, f"{_DETACH} {_OBSERVE}")


def _not_dropped(left: Subscriber) -> ProbeResult:
    if left.problem:
        return unknown(left.problem.sentence)
    if left.refusal:
        return unknown(f"A new job's {left.transport.noun} was refused.", left.transcript())
    lift = ", or lift the rate limit" * left.client.pace.was_limited
    reason = "the job ended before its subscriber could leave"
    return replace(not_tried(reason, f"{LONGER_JOB}{lift}."), verdict="warn")
