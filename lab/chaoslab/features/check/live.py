"""events-live."""

from chaoslab.features.check.caller import Caller
from chaoslab.features.check.finding import Finding, blocked_by
from chaoslab.features.check.holding import (
    TELLING_S,
    UNBUFFER,
    held_by_buffering,
    held_by_compression,
)
from chaoslab.features.check.subscriber import TOGETHER_S, Subscriber
from chaoslab.features.check.transcript import is_compressed, transcript
from chaoslab.features.check.watch import Watch

LONGER_JOB = "Use a `body` whose job takes a few seconds and reports progress"
_SEND_END = "Send an event when a job ends, whether it succeeded or failed."


def saw_it_run(watch: Watch, stream: Subscriber) -> bool:
    return min(watch.running_at, watch.stream_ended_at) - stream.began >= TELLING_S


def judge_live(
    caller: Caller, watch: Watch, gzip: Subscriber, plain: Subscriber | None, *, told: bool
) -> Finding:
    """`told` is whether any subscriber heard of the end while it happened."""
    if plain and (held := held_by_compression(caller, watch, gzip, plain)):
        return held
    news = gzip.news
    spread = news[-1].at - news[0].at if news else 0.0
    if not saw_it_run(watch, gzip) and not (told and spread > 4 * TOGETHER_S):
        summary = "The job ended too soon to tell whether events arrive as they happen."
        lift = ", or lift the rate limit for this client" * caller.pace.was_limited
        return Finding("unknown", summary, fix=f"{LONGER_JOB}{lift}.")
    if held := held_by_buffering(caller, watch, gzip):
        return held
    if not watch.has_ended:
        return blocked_by("status-terminal", "the job did not end")
    if not told:
        return _no_end(caller, watch, gzip)
    if not gzip.end:
        summary = "Once a job has a second subscriber, the first is not told the end."
        fix = "Send each event to every subscriber of its job: it may be open in two tabs."
        return Finding("warn", summary, transcript(caller, gzip), fix)
    how = "gzip" if is_compressed(gzip) else "gzip accepted, and not used"
    if len(news) <= 1:
        return Finding("pass", f"The end was the only event, and came on time ({how}).")
    return Finding("pass", f"{len(news)} events came over {spread:.1f} s ({how}).")


def misread(caller: Caller, stream: Subscriber) -> Finding:
    summary = f"No end was recognised: {caller.api.describe_states('events')}."
    fix = "Correct `state`, `succeeded` and `failed` in [events]."
    return Finding("unknown", summary, transcript(caller, stream), fix)


def unheard_end(caller: Caller, stream: Subscriber, note: str = "") -> Finding | None:
    for event in stream.heard:
        if event.ends and not event.listened:
            name = caller.target.redact.excerpt(event.name, 40)
            summary = f'The end comes only in an event named "{name}", which the app ignores.'
            fix = f'Send it under a name in `names`, or have the app listen to "{name}" as well.'
            return Finding("fail", summary, transcript(caller, stream, note), fix)
    return None


def _no_end(caller: Caller, watch: Watch, stream: Subscriber) -> Finding:
    exchange = transcript(caller, stream)
    if not stream.sounds and not stream.closes:
        summary = "Nothing came, even after the job had ended: buffering, or nothing is sent."
        return Finding("fail", summary, exchange, f"{UNBUFFER} {_SEND_END}")
    if ignored := unheard_end(caller, stream):
        return ignored
    if stream.news:
        # A last event unlike the others, when the job ended, is an end that the file misnames.
        last, ending_at = stream.news[-1], watch.running_at - 2 * TELLING_S
        # A server may send the end again to each reconnection.
        others = [e for e in stream.news if e.at <= ending_at or e.content != last.content]
        is_new = all(event.shape != last.shape for event in others if event.at < last.at)
        at_end = last.at > ending_at
        if (is_new and at_end) or all(event.state is None for event in stream.news):
            return misread(caller, stream)
    fix = f"{_SEND_END} If one of these events is the end, correct [events] in the target file."
    return Finding("fail", "The job ended, and the stream never said so.", exchange, fix)
