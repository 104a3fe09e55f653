"""Tells whether events were held back on the way, and by what."""

import math
import re

from chaoslab.features.check.caller import Caller
from chaoslab.features.check.finding import Finding, Verdict
from chaoslab.features.check.heard import Heard
from chaoslab.features.check.subscriber import TOGETHER_S, Subscriber
from chaoslab.features.check.transcript import is_compressed, transcript
from chaoslab.features.check.watch import Watch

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
        if verdict := _judge(watch, stream, batch, quiet_from, quiet_to):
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


def _judge(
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
