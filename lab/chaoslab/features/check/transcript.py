"""A subscriber's exchange, as lines of evidence."""

from chaoslab.features.check.caller import Caller
from chaoslab.features.check.heard import Heard
from chaoslab.features.check.subscriber import Subscriber
from chaoslab_clients.http.coding import decoder_for


def transcript(caller: Caller, stream: Subscriber, note: str = "") -> list[str]:
    if stream.refusal and not stream.head:
        return [caller.line(stream.refusal, note)]
    request, lasted = caller.request_line(stream.request, note), stream.stopped_at - stream.began
    if not stream.head:
        return [f"{request} -> no answer in {lasted:.1f} s"]
    gzipped = ", gzip" if is_compressed(stream) else ""
    lines = [f"{request} -> 200{gzipped}"]
    heard = stream.heard
    for event in heard if len(heard) <= 4 else heard[:3]:
        lines.append(_timed(caller, stream, event))
    if len(heard) > 4:
        lines += [f"  ... {len(heard) - 4} more", _timed(caller, stream, heard[-1])]
    if stream.closes and not stream.end:
        lines.append(f"  {stream.closes[-1].at - stream.began:.1f} s  closed by the server")
    elif not stream.end:
        lines.append(f"  {lasted:.1f} s  still open, with {'no more' if heard else 'no'} events")
    if stream.refusal:
        lines.append(caller.line(stream.refusal, "reconnecting"))
    return lines


def quote(caller: Caller, event: Heard) -> str:
    excerpt = caller.target.redact.excerpt
    cursor = f"id {excerpt(event.cursor, 40)}, " if event.cursor and event.moves_cursor else ""
    return f"{cursor}{excerpt(event.name, 40)}: {excerpt(event.data, 100)}"


def is_compressed(stream: Subscriber) -> bool:
    return bool(stream.head and decoder_for(stream.head).gzipped)


def _timed(caller: Caller, stream: Subscriber, event: Heard) -> str:
    ignored = "" if event.listened else " (not in `names`)"
    return f"  {event.at - stream.began:.1f} s  {quote(caller, event)}{ignored}"
