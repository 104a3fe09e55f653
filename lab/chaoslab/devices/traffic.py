"""Reads the bytes on a socket of an app that is not the lab's, in either version of HTTP."""

from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import Generic, Protocol, TypeVar

from wsproto import ConnectionType, events
from wsproto.connection import Connection, ConnectionState

from chaoslab_clients.http.events import (
    Data,
    EndOfMessage,
    HttpEvent,
    ProtocolError,
    RequestHead,
    ResponseHead,
)
from chaoslab_clients.http.http1 import RequestReader, ResponseReader
from chaoslab_clients.http.http2 import PREFACE_START, Http2Reader
from chaoslab_clients.http.messages import MAX_BODY_BYTES
from chaoslab_clients.stacks import HttpVersion
from chaoslab_reports.history.events import RequestEnding

HANDSHAKE_RECORD = b"\x16"  # the first byte of TLS


class Inspector(Protocol):
    """Reads the body of one answer, or the messages of a WebSocket."""

    def continued(self, data: bytes) -> None: ...

    def message(self, text: str) -> None: ...

    def app_said(self, text: str) -> None: ...

    def unreadable(self) -> None: ...


class Exchange(Protocol):
    """One request and its answer, as they pass the app's socket."""

    received_bytes: int  # of the answer's body

    @property
    def inspector(self) -> Inspector | None: ...

    def sent(self, data: bytes) -> None: ...

    def sent_all(self) -> None: ...

    def answer_began(self, head: ResponseHead) -> Inspector | None: ...

    def over(self, ending: RequestEnding) -> None: ...


E = TypeVar("E", bound=Exchange)


class TrafficReader(Generic[E]):
    """Follows each stream of one connection, both ways, and tells the stream's exchange.

    `begin` makes the exchange for a request, and `warn` takes what is wrong with the connection.
    """

    def __init__(
        self, begin: Callable[[RequestHead, HttpVersion], E], warn: Callable[[str], None]
    ) -> None:
        self.http: HttpVersion = "1.1"
        self.unanswered: dict[int, E] = {}  # by stream, the oldest first
        self._sending: dict[int, E] = {}  # an answer may end before its request does
        self._begin, self._warn = begin, warn
        self._first_bytes: bytes | None = b""  # None once the protocol is known
        self._requests: RequestReader | Http2Reader | None = RequestReader()
        self._responses: ResponseReader | Http2Reader = ResponseReader()
        self._up: _WebSocketReader | None = None
        self._down: _WebSocketReader | None = None

    def sent(self, data: bytes) -> None:
        """Takes what the app has written."""
        if self._up:
            self._up.feed(data)
            return
        if self._first_bytes is not None:
            data = self._choose_protocol(self._first_bytes + data)
        if not (data and self._requests):
            return
        try:
            for event in self._requests.read(data):
                self._take_from_app(event)
        except ProtocolError:  # its words may quote a header
            self._requests = None
            hint = "; an https:// address needs --cert" * data.startswith(HANDSHAKE_RECORD)
            self._warn(f"the app sent something that is not valid HTTP/{self.http}{hint}")
        if isinstance(self._requests, Http2Reader) and self._requests.error:
            self._warn(
                f"the app closed an HTTP/2 connection with {self._requests.error}, as some do "
                "when a ping gets no answer"
            )
            self._requests.error = ""

    def received(self, data: bytes) -> None:
        """Takes what has reached the app, or b"" for a close."""
        responses = self._responses
        with suppress(ProtocolError):  # cut short
            for event in responses.read(data):
                if exchange := self.unanswered.get(event.stream):
                    self._take_for_app(event, exchange)
        if isinstance(responses, Http2Reader):
            for stream in [each for each in self.unanswered if each > responses.last_stream]:
                self._end(stream, "cut")
            if responses.error and self._requests:
                self._warn(f"the app broke the rules of HTTP/2, and got {responses.error}")
                responses.error = ""

    def closed(self, ending: RequestEnding) -> None:
        """Ends every exchange. With "answered", the gateway closed the socket in good order."""
        if ending == "answered":
            self.received(b"")  # a body of no stated length ends here
            # For any other cause, the gateway sends GOAWAY first.
            unsaid = isinstance(self._responses, Http2Reader) and self._responses.last_stream == inf
            if unsaid and self._requests:
                self._warn("the app sent a request on HTTP/2 that is not valid in HTTP/1.1")
        if self._down and self._down.closed:
            ending = "abandoned" if ending == "cut" else ending
        elif ending == "answered":
            ending = "cut"
        for stream in list(self.unanswered):
            self._end(stream, ending)

    def _choose_protocol(self, first_bytes: bytes) -> bytes:
        """Gives what there is to read. It goes by the same bytes as the gateway, not by ALPN."""
        if len(first_bytes) < len(PREFACE_START):
            self._first_bytes = first_bytes
            return b""
        self._first_bytes = None
        if first_bytes.startswith(PREFACE_START):
            self.http = "2"
            self._requests = Http2Reader(requests=True)
            self._responses = Http2Reader(requests=False)
        return first_bytes

    def _take_from_app(self, event: HttpEvent) -> None:
        stream = event.stream
        if isinstance(event, RequestHead):
            self.unanswered[stream] = self._sending[stream] = self._begin(event, self.http)
            if isinstance(self._responses, ResponseReader):
                self._responses.expect(event)
        elif isinstance(event, Data):
            if exchange := self._sending.get(stream):
                exchange.sent(event.data)
        elif isinstance(event, EndOfMessage):
            if exchange := self._sending.pop(stream, None):
                exchange.sent_all()
        else:
            self._sending.pop(stream, None)
            self._end(stream, "abandoned")

    def _take_for_app(self, event: HttpEvent, exchange: E) -> None:
        if isinstance(event, ResponseHead):
            self._answer_began(exchange, event)
        elif isinstance(event, EndOfMessage):
            self._end(event.stream, "answered")
        elif not isinstance(event, Data):
            self._end(event.stream, "cut")
        elif self._down:
            self._down.feed(event.data)
        elif exchange.inspector:
            exchange.inspector.continued(event.data)
            exchange.received_bytes += len(event.data)

    def _end(self, stream: int, ending: RequestEnding) -> None:
        if exchange := self.unanswered.pop(stream, None):
            exchange.over(ending)

    def _answer_began(self, exchange: E, head: ResponseHead) -> None:
        reader = exchange.answer_began(head)
        if reader and head.status == 101:
            self._up = _WebSocketReader(ConnectionType.SERVER, reader.app_said, lambda: None)
            self._down = _WebSocketReader(ConnectionType.CLIENT, reader.message, reader.unreadable)


class _WebSocketReader:
    """Puts together the messages that go one way on a WebSocket."""

    def __init__(
        self, reader: ConnectionType, take: Callable[[str], None], too_large: Callable[[], None]
    ) -> None:
        self._frames = Connection(reader)
        self._take = take
        self._too_large = too_large
        self._message = bytearray()
        self.closed = False

    def feed(self, data: bytes) -> None:
        if self.closed or self._frames.state is not ConnectionState.OPEN:
            return
        self._frames.receive_data(data)
        for event in self._frames.events():
            if isinstance(event, events.CloseConnection):
                self.closed = True
            elif isinstance(event, events.Message):
                part = event.data
                if len(self._message) <= MAX_BODY_BYTES:
                    self._message += part.encode() if isinstance(part, str) else part
                if not event.message_finished:
                    continue
                # A binary message is decoded whole, since a character may span two frames.
                message, self._message = self._message, bytearray()
                if len(message) <= MAX_BODY_BYTES:
                    self._take(message.decode(errors="replace"))
                else:
                    self._too_large()
