"""events-live and events-heartbeat: whether a stream delivers as the job runs."""

import math
import re
from itertools import pairwise

from chaoslab.features.check.results import (
    ProbeResult,
    ProbeVerdict,
    failed,
    not_tried,
    passed,
    unknown,
    warned,
)
from chaoslab.features.check.subscriber import NOTICEABLE_S, TOGETHER_S, StreamEvent, Subscriber
from chaoslab_reports.wording import counted

LONGER_JOB = "Use a `body` whose job takes a few seconds and reports progress"
_SEND_END = "Send an event when a job ends, whether it succeeded or failed."
_LONG_S = 1.5  # longer than a server that reads its database every second needs
_QUEUED = re.compile(r"queue|waiting|scheduled", re.I)
_UNBUFFER = (
    "Flush after each event, and turn off buffering in any proxy or middleware on the way. "
    "nginx obeys the response header X-Accel-Buffering: no."
)
_UNCOMPRESS = (
    "Exempt text/event-stream from compression, or flush the compressor after each event. "
    "Express's compression() obeys Cache-Control: no-transform, and has res.flush()."
)
SILENCE_S = 30.0  # the shortest idle timeout among the usual proxies


def judge_live(gzip: Subscriber, plain: Subscriber | None, *, told: bool) -> ProbeResult:
    """events-live: events come as they happen. `told`: a subscriber heard the end at the time."""
    if plain and (held := _judge_compression(gzip, plain)):
        return held
    updates = gzip.updates
    spread = updates[-1].at - updates[0].at if updates else 0.0
    if not (gzip.tracked.has_ended or gzip.tracked.last or gzip.tracked.was_seen_running):
        return misread(gzip)  # its stream stopped, and nothing else knows of the job
    # A slow replay of a job that is known to have ended shows nothing.
    live_for = min(spread, gzip.tracked.ended_at - updates[0].at) if updates else 0.0
    if not gzip.saw_it_run and not (told and live_for > 4 * TOGETHER_S):
        summary = "The job ended too soon to tell whether events arrive as they happen."
        lift = ", or lift the rate limit for this client" * gzip.client.pace.was_limited
        return unknown(summary, fix=f"{LONGER_JOB}{lift}.")
    if held := _judge_buffering(gzip):
        return held
    if not gzip.tracked.has_ended:
        return gzip.tracked.unended if gzip.tracked.last else _never_ended(gzip)
    if not told:
        return _no_end(gzip)
    how = " (gzip)" if gzip.is_compressed else " (gzip accepted, and not used)"
    how *= gzip.transport.compresses
    if updates == [gzip.end]:
        return passed(f"The end was the only event, and came on time{how}.")
    return passed(f"{counted(len(updates), 'event')} came over {spread:.1f} s{how}.")


def _never_ended(stream: Subscriber) -> ProbeResult:
    """The result when there is no status route, and nothing told of the job's end."""
    summary = stream.client.never_ended(stream.transport.route)
    fix = f"If jobs take longer than that, raise `job_timeout`. {_SEND_END}"
    return unknown(f"{summary[0].upper()}{summary[1:]}.", stream.transcript(), fix)


def misread(stream: Subscriber) -> ProbeResult:
    """The result when the file may be wrong about how a stream tells of the end."""
    transport = stream.transport
    summary = f"No end was recognised: {stream.client.api.describe_states(transport.route)}."
    fix = f"Correct `state`, `succeeded` and `failed` in {transport.table}."
    return unknown(summary, stream.transcript(), fix)


def unheard_end(stream: Subscriber, note: str = "") -> ProbeResult | None:
    """The failure of a stream that tells of the end only in an event that the app ignores."""
    for event in stream.received:
        if event.end and not event.listened:
            name = stream.client.target.redact.excerpt(event.name, 40)
            summary = f'The end comes only in an event named "{name}", which the app ignores.'
            fix = f'Send it under a name in `names`, or have the app listen to "{name}" as well.'
            return failed(summary, stream.transcript(note), fix)
    return None


def _no_end(stream: Subscriber) -> ProbeResult:
    exchange, transport = stream.transcript(), stream.transport
    if not stream.data_times and not stream.disconnects:
        summary = "Nothing came, even after the job had ended: buffering, or nothing is sent."
        return failed(summary, exchange, f"{_UNBUFFER} {_SEND_END}")
    if ignored := unheard_end(stream):
        return ignored
    if stream.updates:
        # A last event unlike the others, when the job ended, is an end that the file misnames.
        last, ending_at = stream.updates[-1], stream.tracked.running_at - 2 * NOTICEABLE_S
        # A server may send the end again to each reconnection.
        others = [e for e in stream.updates if e.at <= ending_at or e.content != last.content]
        is_new = all(event.shape != last.shape for event in others if event.at < last.at)
        at_end = last.at > ending_at
        if (is_new and at_end) or all(event.state is None for event in stream.updates):
            return misread(stream)
    fix = f"{_SEND_END} If one of these events is the end, correct {transport.table} in the file."
    return failed(f"The job ended, and the {transport.noun} never said so.", exchange, fix)


def _judge_compression(gzip: Subscriber, plain: Subscriber) -> ProbeResult | None:
    arrived = {event.content: event.at for event in reversed(gzip.updates)}
    once = {event.content: event.at for event in reversed(plain.updates)}
    lags = [
        arrived[content] - max(at, gzip.listening_since(arrived[content]))
        for content, at in once.items()
        if content in arrived
    ]
    all_held = (
        plain.first_data_at < gzip.tracked.running_at < gzip.first_data_at
        and gzip.first_data_at - max(plain.first_data_at, gzip.began) >= NOTICEABLE_S
    )
    never_ended = plain.end and not gzip.end and not gzip.disconnects and gzip.is_compressed
    if not (all_held or never_ended or max(lags, default=0) >= _LONG_S):
        return None
    exchange = gzip.transcript("accepting gzip") + plain.transcript("without")
    summary = "Compression holds the events back from a client that accepts gzip, as browsers do."
    return failed(summary, exchange, _UNCOMPRESS)


def _judge_buffering(stream: Subscriber) -> ProbeResult | None:
    quiet_from, doubt = stream.began, None
    for batch in _batches(stream.updates):
        quiet_from = max(quiet_from, stream.listening_since(batch[0].at))
        quiet_to = min(batch[0].at, stream.tracked.running_at)
        if verdict := _judge_batch(stream, batch, quiet_from, quiet_to):
            silence = batch[0].at - quiet_from
            what = f"{len(batch)} events came at once after {silence:.1f} s of none"
            exchange = stream.transcript()
            cause = "compression or buffering" if stream.is_compressed else "buffering"
            if verdict == "fail":
                return failed(f"{what}: {cause} holds them back.", exchange, _UNBUFFER)
            summary = f"{what}. Unless they happened at once, {cause} holds them back."
            doubt = ProbeResult(verdict, summary, exchange, _UNBUFFER)
        quiet_from = batch[-1].at
    return doubt


def _judge_batch(
    stream: Subscriber, batch: list[StreamEvent], quiet_from: float, quiet_to: float
) -> ProbeVerdict | None:
    """Whether events that came at once were buffered. They may also have happened at once."""
    tracked, quiet, is_last = stream.tracked, quiet_to - quiet_from, batch[-1] is stream.updates[-1]
    moved = sum(quiet_from + 0.25 < at <= quiet_to for at in tracked.changes) >= 2
    if is_last and stream.first_data_at >= batch[0].at - TOGETHER_S:
        if quiet < NOTICEABLE_S or len(batch) < 2:
            return None
        known_before = any(event.state == tracked.state for event in batch)
        if known_before and tracked.state_since < quiet_to - NOTICEABLE_S / 2:
            return "fail"
        if len(batch) > 2 and moved:
            return "fail"
        if _QUEUED.search(tracked.state):
            return "unknown"
        if len(batch) > 3:
            return "fail"
        return "warn" if len(batch) > 2 or stream.head_at > quiet_to else None
    if len(batch) < 4 or quiet < (_LONG_S if is_last else 2 * _LONG_S):
        return None
    return "fail" if moved else "warn" if is_last and not _QUEUED.search(tracked.state) else None


def _batches(events: list[StreamEvent]) -> list[list[StreamEvent]]:
    batches: list[list[StreamEvent]] = []
    began = -math.inf
    for event in events:
        if event.at - began > TOGETHER_S:
            batches.append([])
            began = event.at
        batches[-1].append(event)
    return batches


def judge_heartbeat(streams: list[Subscriber], limit: float, *, held: bool) -> ProbeResult:
    """events-heartbeat: no silence lasts `limit`. `held`: events-live found writes held back."""
    stream = max(streams, key=_longest_silence)
    silence, start = _longest_silence(stream)
    if silence >= limit:
        if held:
            live = stream.transport.probe("live")
            return not_tried("a heartbeat would be held back like the events", see=live)
        summary = (
            f"The {stream.transport.noun} was silent for {silence:.1f} s while its job ran, "
            f"from {start - stream.began:.1f} s."
        )
        return failed(summary, stream.transcript(), stream.transport.heartbeat_fix)
    watched = max(0.0, min(stream.tracked.running_until, stream.stopped_at) - stream.began)
    if watched < limit:
        summary = f"The job ran for {watched:.1f} s, too short to show a silence of {limit:g} s."
        fix = f"To try it, use a `body` whose job is quiet for more than {limit:g} s."
        return warned(summary, fix=fix)
    return passed(f"The longest silence in {watched:.0f} s was {silence:.1f} s.")


def _longest_silence(stream: Subscriber) -> tuple[float, float]:
    """A stream's longest silence, and its start. A close ends one, since the app reconnects."""
    until = max(stream.began, min(stream.tracked.running_until, stream.stopped_at))
    closed = [close.at for close in stream.disconnects]
    breaks = sorted(at for at in (stream.head_at, *stream.data_times, *closed) if at < until)
    # The wait before a reconnection is the lab's own.
    spans = [span for span in pairwise([stream.began, *breaks, until]) if span[0] not in closed]
    return max((to - start, start) for start, to in spans)
