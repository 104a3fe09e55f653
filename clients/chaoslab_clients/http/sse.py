"""A parser for `text/event-stream`, by the WHATWG HTML standard. It does no I/O."""

import codecs
import re
from typing import Protocol

import msgspec

from chaoslab_clients.http.messages import MAX_BODY_BYTES, TooLarge

_LINE_END = re.compile(r"\r\n|\r|\n")


class ServerEvent(msgspec.Struct, frozen=True):
    """One whole event of a stream."""

    name: str
    data: str
    last_event_id: str


class EventParser(Protocol):
    """Turns one response's body into events. It is fed b"" if the body ends properly."""

    retry_ms: int | None

    def feed(self, chunk: bytes) -> list[ServerEvent]: ...


class SseParser:
    """Parses one response. `retry_ms` is how long the server asks a reconnection to wait."""

    __slots__ = ("_after_cr", "_data", "_decoder", "_id", "_line", "_name", "retry_ms")

    def __init__(self) -> None:
        self.retry_ms: int | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._line = ""
        self._after_cr = False
        self._name = ""
        self._data = ""
        self._id = ""  # it is given out only with a whole event

    def feed(self, chunk: bytes) -> list[ServerEvent]:
        text = self._decoder.decode(chunk)
        if not text:
            return []
        # A CR ends its line at once, so the LF of a CRLF may open the next chunk.
        skip = self._after_cr and text.startswith("\n")
        self._after_cr = text.endswith("\r")
        lines = _LINE_END.split(text[skip:])
        lines[0] = self._line + lines[0]
        self._line = lines.pop()
        events = [event for line in lines if (event := self._take_line(line))]
        if len(self._line) + len(self._data) > MAX_BODY_BYTES:
            raise TooLarge("a line or an event is longer than 1 MiB")
        return events

    def _take_line(self, line: str) -> ServerEvent | None:
        if not line:
            return self._dispatch()
        name, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if name == "data":
            self._data += value + "\n"
        elif name == "event":
            self._name = value
        elif name == "id" and "\0" not in value:
            self._id = value
        elif name == "retry" and re.fullmatch(r"[0-9]{1,18}", value):
            self.retry_ms = int(value)
        return None

    def _dispatch(self) -> ServerEvent | None:
        name, data, self._name, self._data = self._name, self._data, "", ""
        return ServerEvent(name or "message", data[:-1], self._id) if data else None
