"""events-live."""

import math
import re
from itertools import pairwise

from chaoslab.features.check.client import Caller
from chaoslab.features.check.findings import Finding, Verdict, blocked_by
from chaoslab.features.check.subscriber import (
    TOGETHER_S,
    Heard,
    Subscriber,
    is_compressed,
    transcript,
)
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


TELLING_S = 0.5  # a shorter delay could be the machine's
_LONG_S = 1.5  # longer than a server that reads its database every second needs
_QUEUED = re.compile(r"queue|waiting|scheduled", re.I)
UNBUFFER = (
    "Flush after each event, and turn off buffering in any proxy or middleware on the way. "
    "nginx obeys the response header X-Accel-Buffering: no."
)
_UNCOMPRESS = (
    "Exempt text/event-stream from compression, or flush the compressor after each event. "
    "Express's compression() obeys Cache-Control: no-transform, and has res.flush()."
)


def held_by_compression(
    caller: Caller, watch: Watch, gzip: Subscriber, plain: Subscriber
) -> Finding | None:
    arrived = {event.content: event.at for event in reversed(gzip.news)}
    once = {event.content: event.at for event in reversed(plain.news)}
    lags = [
        arrived[content] - max(at, gzip.listening_since(arrived[content]))
        for content, at in once.items()
        if content in arrived
    ]
    all_held = (
        plain.first_sound < watch.running_at < gzip.first_sound
        and gzip.first_sound - max(plain.first_sound, gzip.began) >= TELLING_S
    )
    never_ended = plain.end and not gzip.end and not gzip.closes and is_compressed(gzip)
    if not (all_held or never_ended or max(lags, default=0) >= _LONG_S):
        return None
    exchange = transcript(caller, gzip, "accepting gzip") + transcript(caller, plain, "without")
    summary = "Compression holds the events back from a client that accepts gzip, as browsers do."
    return Finding("fail", summary, exchange, _UNCOMPRESS)


def held_by_buffering(caller: Caller, watch: Watch, stream: Subscriber) -> Finding | None:
    quiet_from, doubt = stream.began, None
    for batch in _batches(stream.news):
        quiet_from = max(quiet_from, stream.listening_since(batch[0].at))
        quiet_to = min(batch[0].at, watch.running_at)
        if verdict := _judge_batch(watch, stream, batch, quiet_from, quiet_to):
            what = (
                f"{len(batch)} events came at once after {batch[0].at - quiet_from:.1f} s of none"
            )
            exchange = transcript(caller, stream)
            cause = "compression or buffering" if is_compressed(stream) else "buffering"
            if verdict == "fail":
                return Finding("fail", f"{what}: {cause} holds them back.", exchange, UNBUFFER)
            summary = f"{what}. Unless they happened at once, {cause} holds them back."
            doubt = Finding(verdict, summary, exchange, UNBUFFER)
        quiet_from = batch[-1].at
    return doubt


def _judge_batch(
    watch: Watch, stream: Subscriber, batch: list[Heard], quiet_from: float, quiet_to: float
) -> Verdict | None:
    """Events may really happen at once, so it takes more than their arriving at once."""
    quiet, is_last = quiet_to - quiet_from, batch[-1] is stream.news[-1]
    moved = sum(quiet_from + 0.25 < at <= quiet_to for at in watch.changes) >= 2
    if is_last and stream.first_sound >= batch[0].at - TOGETHER_S:
        if quiet < TELLING_S or len(batch) < 2:
            return None
        known_before = any(event.state == watch.state for event in batch)
        if known_before and watch.state_since < quiet_to - TELLING_S / 2:
            return "fail"
        if len(batch) > 2 and moved:
            return "fail"
        if _QUEUED.search(watch.state):
            return "unknown"
        if len(batch) > 3:
            return "fail"
        return "warn" if len(batch) > 2 or stream.head_at > quiet_to else None
    if len(batch) < 4 or quiet < (_LONG_S if is_last else 2 * _LONG_S):
        return None
    return "fail" if moved else "warn" if is_last and not _QUEUED.search(watch.state) else None


def _batches(events: list[Heard]) -> list[list[Heard]]:
    batches: list[list[Heard]] = []
    began = -math.inf
    for event in events:
        if event.at - began > TOGETHER_S:
            batches.append([])
            began = event.at
        batches[-1].append(event)
    return batches


SILENCE_S = 30.0  # the shortest idle timeout among the usual proxies
_BEAT = (
    "Send a heartbeat at least every 15 s: proxies close a silent stream, and an app cannot tell "
    "it from a dead one. Make it an event, since a page cannot see comments."
)


def judge_heartbeat(
    caller: Caller, watch: Watch, streams: list[Subscriber], limit: float, *, held: bool
) -> Finding:
    """`held`: events-live found that what the server writes does not get through."""
    stream = max(streams, key=lambda each: _longest_silence(watch, each))
    silence, start = _longest_silence(watch, stream)
    if silence >= limit:
        if held:
            return blocked_by("events-live", "a heartbeat would be held back like the events")
        summary = (
            f"The stream was silent for {silence:.1f} s while its job ran, "
            f"from {start - stream.began:.1f} s."
        )
        return Finding("fail", summary, transcript(caller, stream), _BEAT)
    watched = max(0.0, _until(watch, stream) - stream.began)
    if watched < limit:
        summary = f"The job ran for {watched:.1f} s, too short to show a silence of {limit:g} s."
        fix = f"To try it, use a `body` whose job is quiet for more than {limit:g} s."
        return Finding("warn", summary, fix=fix)
    return Finding("pass", f"The longest silence in {watched:.0f} s was {silence:.1f} s.")


def _until(watch: Watch, stream: Subscriber) -> float:
    return min(watch.running_at, watch.stream_ended_at, stream.stopped_at)


def _longest_silence(watch: Watch, stream: Subscriber) -> tuple[float, float]:
    """Its length and its start. A close ends a silence, since the app then reconnects."""
    until = max(stream.began, _until(watch, stream))
    closed = [close.at for close in stream.closes]
    sounds = sorted(at for at in (stream.head_at, *stream.sounds, *closed) if at < until)
    # The wait before a reconnection is the lab's own.
    spans = [span for span in pairwise([stream.began, *sounds, until]) if span[0] not in closed]
    return max((to - start, start) for start, to in spans)
