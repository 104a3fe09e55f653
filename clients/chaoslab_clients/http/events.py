"""HTTP as events on numbered streams, whatever the version, and the codec that carries them.

A stream is one request and its response. Each is a head, any amount of data, and an end. After a
response with status 101, the data in both directions is the tunnel's, and has no end.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

# Browsers take heads up to this size, and real cookies do pass the parsers' own limits.
MOST_HEAD_BYTES = 256 << 10
# Several lines with one of these names are one list. Of any other name, the last line counts.
_LISTS = re.compile(r"(cdn-)?cache-control|vary|access-control-.*")


class ProtocolError(Exception):
    """The peer broke the rules of HTTP, or closed in mid-message. The connection is lost."""


@lru_cache(maxsize=128)
def _read_line(line: tuple[bytes, bytes]) -> tuple[tuple[bytes, bytes], str, str]:
    """A line, its name and its value. Most lines recur, and so all heads share one copy."""
    return line, line[0].decode().lower(), line[1].decode("latin-1")


class Headers(dict[str, str]):
    """Header values by lower-case name, to read. `lines` is what is sent, in its order and case."""

    __slots__ = ("lines",)

    def __init__(self, lines: Iterable[tuple[bytes, bytes]]) -> None:
        self.lines: list[tuple[bytes, bytes]] = []
        for line, name, value in map(_read_line, lines):
            self.lines.append(line)
            if name in self and _LISTS.fullmatch(name):
                value = f"{self[name]}, {value}"
            self[name] = value

    @classmethod
    def of(cls, values: dict[str, str]) -> "Headers":
        return cls((name.encode(), value.encode()) for name, value in values.items())

    def without(self, *names: str) -> "Headers":
        return Headers(line for line in self.lines if line[0].decode().lower() not in names)


@dataclass(slots=True)
class RequestHead:
    """The start of a request. Its authority is the `host` header."""

    stream: int
    method: str
    target: str
    headers: Headers


@dataclass(slots=True)
class ResponseHead:
    """The start of a final response, or of a tunnel. Interim responses stay inside the codec."""

    stream: int
    status: int
    headers: Headers
    reason: bytes = b""


@dataclass(slots=True)
class Data:
    """Part of a body, without its framing, and still in its `Content-Encoding`."""

    stream: int
    data: bytes


@dataclass(slots=True)
class EndOfMessage:
    """The request or response is whole."""

    stream: int


@dataclass(slots=True)
class StreamReset:
    """The peer has given up this stream, and the connection goes on. HTTP/1.1 has no such word."""

    stream: int
    refused: bool = False  # it did nothing about the request, which is safe to send again


HttpEvent = RequestHead | ResponseHead | Data | EndOfMessage | StreamReset


class Codec(Protocol):
    """Turns the bytes at one end of a connection into events, and events into bytes.

    It does no I/O. It is made with a function to write with, which it also uses unasked for what
    the protocol itself has to say, such as `100 Continue`.
    """

    @property
    def has_room(self) -> bool:
        """Whether another stream can begin now. With neither room nor streams, it is finished."""

    def receive(self, data: bytes) -> None:
        """Takes bytes from the peer, or b"" once the peer has closed."""

    def next_event(self) -> HttpEvent | None:
        """The next event from the peer, or None for now. Raises ProtocolError.

        Events may still come for a stream that this end has given up.
        """

    def send(self, *events: HttpEvent) -> None:
        """Writes the events in one piece, so that they can share a packet.

        Raises ProtocolError at a message that this version of HTTP cannot carry.
        """

    def abort(self, stream: int) -> None:
        """Gives up a stream before its end."""


class ServerCodec(Codec, Protocol):
    """The codec of the end that answers."""

    @property
    def holds_data(self) -> bool:
        """Whether flow control keeps back some of what it was given to send."""

    def go_away(self) -> None:
        """Takes no more streams, and lets those that are under way go on."""


class ClientCodec(Codec, Protocol):
    """The codec of the end that makes requests."""

    def new_stream(self) -> int:
        """The number for the next request."""
