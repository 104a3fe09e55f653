"""events-resume."""

from dataclasses import dataclass

from chaoslab.features.check.caller import Caller, sentence
from chaoslab.features.check.catch_up import compare, numbered, trackable
from chaoslab.features.check.finding import Finding, blocked_by
from chaoslab.features.check.heard import Heard
from chaoslab.features.check.late import locked_out
from chaoslab.features.check.live import LONGER_JOB
from chaoslab.features.check.subscriber import Subscriber
from chaoslab.features.check.transcript import quote, transcript
from chaoslab.systems.target.session import BUSY
from chaoslab.target.selector import EVENT_ID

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
    found = [finding for each in counted if (finding := _judge(caller, whole, each, late=late))]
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


def _judge(caller: Caller, whole: Subscriber, back: Return, *, late: bool) -> Finding | None:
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
