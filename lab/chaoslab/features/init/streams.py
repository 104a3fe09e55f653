"""Tells a stream from other answers, and reads its events as selectors see them."""

from collections.abc import Callable

from chaoslab.target_file.selector import EVENT_ID, EVENT_NAME, Answer
from chaoslab_clients.http.json_lines import JsonParser
from chaoslab_clients.http.messages import media_type
from chaoslab_clients.http.sse import SseParser

_LINES = ("ndjson", "jsonl", "jsonlines", "json-lines", "stream+json", "json-seq")


def stream_format(content_type: str) -> str | None:
    """The `format` of a stream of that type, or None if it is no stream."""
    kind = media_type(content_type)
    return "sse" if kind == "text/event-stream" else "json-lines" if kind.endswith(_LINES) else None


def format_keys(form: str) -> dict[str, str]:
    return {} if form == "sse" else {"format": form}


def event_reader(form: str) -> Callable[[bytes], list[Answer]]:
    """A function from each chunk of one stream to its events. The last chunk is empty."""
    parser = SseParser() if form == "sse" else JsonParser(lines=True)

    def read(chunk: bytes) -> list[Answer]:
        events = [each for each in parser.feed(chunk) if each.data]
        return [Answer(e.data, {EVENT_NAME: e.name, EVENT_ID: e.last_event_id}) for e in events]

    return read
