"""The HTTP/1.1 codec, and readers for those who only watch a connection.

HTTP/1.1 carries one stream at a time, so streams are numbered from 1 in the order of requests.
"""

import math
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator

from chaoslab_clients.http.events import (
    MOST_HEAD_BYTES,
    Data,
    EndOfMessage,
    Headers,
    HttpEvent,
    ProtocolError,
    RequestHead,
    ResponseHead,
)
from chaoslab_clients.http.http1_parser import Chunks, Head, take_head

# How a body ends (RFC 9112, section 6): after so many bytes, or in one of these two ways.
_CHUNKED, _AT_CLOSE = -1.0, math.inf

_STATUS_LINE = re.compile(rb"HTTP/1\.1 (\d{3})")
_TOKEN = rb"[-!#$%&'*+.^_`|~0-9a-zA-Z]++"
_SOUND_HEAD = re.compile(
    rb"(?:%s [!-~]++ HTTP/1\.1|HTTP/1\.1 \d{3} [^\0\r\n]*+)\r\n(?:%s: [^\0\r\n]*+\r\n)*+\r\n"
    % (_TOKEN, _TOKEN)
)
_FRAMING = (b"content-length", b"transfer-encoding")

_Lines = list[tuple[bytes, bytes]]


def _stated_length(headers: Headers, otherwise: float) -> float:
    if "transfer-encoding" in headers:
        if headers["transfer-encoding"].lower() != "chunked":
            raise ProtocolError("its Transfer-Encoding is not chunked")
        return _CHUNKED
    if (length := headers.get("content-length")) is None:
        return otherwise
    if not length.isdecimal():
        raise ProtocolError("its Content-Length is not a number")
    return int(length)


def _options(headers: Headers) -> list[bytes]:
    """The words in its Connection headers."""
    if "connection" not in headers:
        return []
    values = (value for name, value in headers.lines if name.lower() == b"connection")
    return [word.strip().lower() for value in values for word in value.split(b",")]


def _written(start: bytes, lines: _Lines) -> bytes:
    head = b"\r\n".join([start, *map(b": ".join, lines), b"\r\n"])
    # The count finds a line break inside a value, which would pass for the next header.
    if head.count(b"\n") != len(lines) + 2 or not _SOUND_HEAD.fullmatch(head):
        raise ProtocolError("its head has a character that HTTP/1.1 cannot carry")
    return head


class _Http1(ABC):
    """What the two ends share. `events.Codec` describes the methods."""

    _is_server: bool

    def __init__(
        self,
        write: Callable[[bytes], object] = lambda data: None,
        most_head_bytes: int = MOST_HEAD_BYTES,
    ) -> None:
        self._write, self._most_head_bytes = write, most_head_bytes
        self._buffer = bytearray()
        self._stream = 0
        self._method = ""
        self._idle = True  # nothing of this end's next message has been sent
        self._reading = self._is_server  # a message from the peer is due
        self._sent_whole = self._closing = self._peer_closed = self._tunnelling = False
        self._to_read: float | None = None  # of the body; None until its head has been read
        self._chunks: Chunks | None = None
        self._to_send = 0.0

    @property
    def has_room(self) -> bool:
        return self._idle

    @property
    def unread(self) -> bytes:
        """What has arrived behind the last event."""
        return bytes(self._buffer)

    def receive(self, data: bytes) -> None:
        self._buffer += data
        self._peer_closed |= not data

    def next_event(self) -> HttpEvent | None:
        buffer = self._buffer
        if self._tunnelling:
            return Data(self._stream, self._take(len(buffer))) if buffer else None
        if not self._reading:
            return None
        while self._to_read is None and buffer:
            if not (head := take_head(buffer, self._most_head_bytes, of_request=self._is_server)):
                break
            if event := self._read_head(head):
                self._closing |= head.is_old or b"close" in _options(head.headers)
                self._chunks = Chunks() if self._to_read == _CHUNKED else None
                return event
        if self._chunks:
            if not self._chunks.ended and (data := self._chunks.take(buffer)):
                return Data(self._stream, data)
            if self._chunks.ended:
                return self._end_reading()
        elif self._to_read and buffer:
            data = self._take(int(min(self._to_read, len(buffer))))
            self._to_read -= len(data)
            return Data(self._stream, data)
        elif self._to_read == 0 or (self._to_read == _AT_CLOSE and self._peer_closed):
            return self._end_reading()
        if self._peer_closed:
            raise ProtocolError("the connection closed")
        self._note_waiting()
        return None

    def send(self, *events: HttpEvent) -> None:
        self._write(b"".join(map(self._encode, events)))

    def abort(self, stream: int) -> None:
        """Gives up the stream.

        HTTP/1.1 can say so only by closing, so there is never room again.
        """
        self._reading = self._idle = False
        self._closing = True

    @abstractmethod
    def _read_head(self, head: Head) -> HttpEvent | None:
        """Sets `_to_read`, and gives the head as an event, unless it is an interim response."""

    @abstractmethod
    def _encode_head(self, event: HttpEvent) -> bytes:
        """Sets `_to_send`, and gives the head's bytes."""

    def _note_waiting(self) -> None:  # noqa: B027 (a client has nothing to say)
        """Notes that the peer's message has stopped short for now."""

    def _take(self, count: int) -> bytes:
        data = bytes(self._buffer[:count])
        del self._buffer[:count]
        return data

    def _end_reading(self) -> EndOfMessage:
        self._reading, self._to_read, self._chunks = False, None, None
        self._recycle()
        return EndOfMessage(self._stream)

    def _encode(self, event: HttpEvent) -> bytes:
        if isinstance(event, Data):
            data = event.data
            if self._tunnelling or not data:
                return data
            if self._to_send == _CHUNKED:
                return b"%x\r\n%b\r\n" % (len(data), data)
            if len(data) > self._to_send:
                raise ProtocolError("its body is longer than its Content-Length")
            self._to_send -= len(data)
            return data
        if isinstance(event, EndOfMessage):
            if 0 < self._to_send < _AT_CLOSE:
                raise ProtocolError("its body is shorter than its Content-Length")
            self._sent_whole = True
            self._recycle()
            return b"0\r\n\r\n" if self._to_send == _CHUNKED else b""
        self._idle = False
        return self._encode_head(event)

    def _length_of_response(self, status: int, headers: Headers) -> float:
        if self._method == "HEAD" or status in (204, 304):
            return 0
        return _stated_length(headers, _AT_CLOSE)

    def _recycle(self) -> None:
        """Makes room for the next stream, if both messages are whole and neither said to close."""
        if self._sent_whole and not (self._reading or self._closing):
            self._sent_whole, self._reading = False, self._is_server
            # Whatever a server sends behind its response would be taken for the next one.
            self._idle = self._is_server or not (self._buffer or self._peer_closed)


class Http1Server(_Http1):
    """The server's end. A pipelined request stays unread until the one before it is answered."""

    _is_server = True
    _going_away = _owes_continue = False
    _peer_is_old = True  # until a request says otherwise, since some refusals come before any
    holds_data = False

    @property
    def has_room(self) -> bool:
        return self._idle and not self._going_away

    def go_away(self) -> None:
        self._going_away = True

    def _read_head(self, head: Head) -> RequestHead:
        headers = head.headers
        if not (head.is_old or "host" in headers) or not head.target.isascii():
            raise ProtocolError("it has no Host, or a target that is not ASCII")
        self._stream += 1
        self._method, self._peer_is_old, self._idle = head.method, head.is_old, False
        self._to_read = _stated_length(headers, 0)
        expects = headers.get("expect", "").lower() == "100-continue"
        self._owes_continue = expects and not head.is_old
        return RequestHead(self._stream, head.method, head.target.decode(), headers)

    def _note_waiting(self) -> None:
        if self._owes_continue and self._to_read is not None:
            self._owes_continue = False
            self._write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _encode_head(self, event: HttpEvent) -> bytes:
        assert isinstance(event, ResponseHead)
        status, headers, lines = event.status, event.headers, event.headers.lines
        start, self._owes_continue = b"HTTP/1.1 %d %b" % (status, event.reason), False
        if status == 101:
            self._tunnelling = True
            return _written(start, lines)
        self._to_send = self._length_of_response(status, headers)
        # The answer to a HEAD has the headers that a GET would get.
        if status not in (204, 304) and _stated_length(headers, _CHUNKED) == _CHUNKED:
            lines = [line for line in lines if line[0].lower() not in _FRAMING]
            lines += [] if self._peer_is_old else [(b"Transfer-Encoding", b"chunked")]
            self._to_send = self._to_send and (_AT_CLOSE if self._peer_is_old else _CHUNKED)
        options = [] if self._going_away else _options(headers)
        self._closing |= self._peer_is_old
        if self._closing or self._going_away:
            lines = [line for line in lines if line[0].lower() != b"connection"]
            lines += [
                (b"Connection", word) for word in sorted({*options, b"close"} - {b"keep-alive"})
            ]
        self._closing |= self._going_away or b"close" in options
        return _written(start, lines)


class Http1Client(_Http1):
    """The client's end."""

    _is_server = False
    _asked_to_upgrade = False

    def new_stream(self) -> int:
        return self._stream + 1

    def _read_head(self, head: Head) -> ResponseHead | None:
        if head.status == 101:
            if not self._asked_to_upgrade:
                raise ProtocolError("it switched protocols unasked")
            self._tunnelling = True
        elif head.status < 200:
            return None
        else:
            self._to_read = self._length_of_response(head.status, head.headers)
        return ResponseHead(self._stream, head.status, head.headers, head.reason)

    def _encode_head(self, event: HttpEvent) -> bytes:
        assert isinstance(event, RequestHead)
        headers = event.headers
        if "host" not in headers:
            raise ProtocolError("it has no Host")
        self._stream, self._method, self._reading = event.stream, event.method, True
        self._to_send, self._asked_to_upgrade = _stated_length(headers, 0), "upgrade" in headers
        self._closing |= b"close" in _options(headers)
        return _written(f"{event.method} {event.target} HTTP/1.1".encode(), headers.lines)


class RequestReader:
    """Reads requests without answering them. Each gets a new codec, which has no answer due."""

    def __init__(self) -> None:
        self._codec = Http1Server()
        self._stream = 1

    def read(self, data: bytes) -> Iterator[HttpEvent]:
        """The events that these bytes complete. Raises ProtocolError."""
        self._codec.receive(data)
        while event := self._codec.next_event():
            event.stream = self._stream
            yield event
            if isinstance(event, EndOfMessage):
                rest, self._codec = self._codec.unread, Http1Server()
                self._stream += 1
                if rest:
                    self._codec.receive(rest)


class ResponseReader:
    """Reads the responses to requests that something else has sent, pipelined or not."""

    def __init__(self) -> None:
        self._expected: deque[Http1Client] = deque()

    def expect(self, request: RequestHead) -> None:
        """Notes a request, since its method and any upgrade decide how its response is framed."""
        codec = Http1Client(most_head_bytes=2 * MOST_HEAD_BYTES)  # a proxy may have added to it
        upgrade = [line for line in request.headers.lines if line[0].lower() == b"upgrade"]
        stream, headers = request.stream, Headers([(b"host", b"any"), *upgrade])
        codec.send(RequestHead(stream, request.method, "/", headers), EndOfMessage(stream))
        self._expected.append(codec)

    def read(self, data: bytes) -> Iterator[HttpEvent]:
        """The events that these bytes, or b"" for a close, complete. Raises ProtocolError."""
        if self._expected:
            self._expected[0].receive(data)
        while self._expected and (event := self._expected[0].next_event()):
            if isinstance(event, EndOfMessage):
                rest = self._expected.popleft().unread
                if rest and self._expected:
                    self._expected[0].receive(rest)
            yield event


def peek_status(data: bytes) -> int | None:
    """The status of the response that begins with these bytes, if one does. It parses no more."""
    line = _STATUS_LINE.match(data)
    return int(line[1]) if line else None
