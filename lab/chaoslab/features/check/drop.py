"""events-drop: a job's only subscriber leaves in mid-job, as when a phone is locked."""

import math
from dataclasses import dataclass

import trio

from chaoslab.features.check.caller import Caller, sentence
from chaoslab.features.check.finding import Finding, blocked_by
from chaoslab.features.check.jobs import Jobs
from chaoslab.features.check.late import locked_out
from chaoslab.features.check.live import LONGER_JOB
from chaoslab.features.check.subscriber import NOT_YET, TOGETHER_S, Subscriber
from chaoslab.features.check.transcript import transcript
from chaoslab.features.check.watch import Watch
from chaoslab.systems.target.session import BUSY, POLL_S

# As shares of the first job's length. The absence is long, to outlast a server's grace period.
_LEAVE_BY, _BACK_AT = 0.25, 0.75
_SOONER, _LATER = 0.85, 1.25  # a job that takes less than that, or more, did not run as usual
_SLACK_S = 0.3
_NOTE = "subscribing again"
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
    if expired := locked_out(caller, back, _NOTE):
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
    exchange = [exchange[0], *transcript(caller, back, _NOTE)]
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
