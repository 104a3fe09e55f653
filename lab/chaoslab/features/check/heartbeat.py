"""events-heartbeat."""

from itertools import pairwise

from chaoslab.features.check.caller import Caller
from chaoslab.features.check.finding import Finding, blocked_by
from chaoslab.features.check.subscriber import Subscriber
from chaoslab.features.check.transcript import transcript
from chaoslab.features.check.watch import Watch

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
