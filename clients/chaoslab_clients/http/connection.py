"""One connection of a client, in either version of HTTP, and the responses that come on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field

import trio

from chaoslab_clients.http.content_encoding import Decoder
from chaoslab_clients.http.events import (
    ClientCodec,
    Data,
    EndOfMessage,
    Headers,
    HttpEvent,
    ProtocolError,
    RequestHead,
    ResponseHead,
    StreamReset,
)
from chaoslab_clients.http.http1 import Http1Client
from chaoslab_clients.http.http2 import Http2Client
from chaoslab_clients.http.messages import MAX_BODY_BYTES, Request, Response, TooLarge
from chaoslab_clients.platform import Clock, Socket, Tasks, TimeLimitError
from chaoslab_clients.stacks import SilencePing, Stack

SHUNNED_AFTER_S = 1.0  # OkHttp's wait for the PING that it sends after a read has timed out
_SOCKET_BUFFER_BYTES = 1 << 16  # a body that fits is written at once, however slowly it leaves


class StreamRefused(ConnectionError):
    """The server did nothing about the request, as after its GOAWAY."""


class PingUnanswered(ConnectionError):
    """The stack has given up a connection on which its ping got no answer."""


class Unanswered(ConnectionError):
    """The request failed before any of its response had come. `error` says how."""

    def __init__(self, error: OSError) -> None:
        super().__init__(*error.args)
        self.error = error


@dataclass(frozen=True)
class ReadTimeout:
    """A stack's own limit on each wait for the server."""

    clock: Clock
    seconds: float


@dataclass(slots=True)
class _Stream:
    """What has arrived for one request."""

    id: int
    uploads: bool  # its body takes time to write, and the read timeout starts only then
    unread: list[HttpEvent] = field(default_factory=list)
    reader: trio.lowlevel.ParkingLot | None = None  # where another task reads the socket
    answered: bool = False  # some of the response has come
    ended: bool = False


class HttpConnection(ABC):
    """Sends requests on one socket, and sorts what comes back by stream."""

    _codec: ClientCodec

    def __init__(self, socket: Socket, timeout: ReadTimeout | None = None) -> None:
        self.socket = socket
        self._timeout = timeout
        self._streams: dict[int, _Stream] = {}

    @property
    def is_idle(self) -> bool:
        return not self._streams

    @property
    @abstractmethod
    def has_room(self) -> bool:
        """Whether it can take another request now, for all that the client knows."""

    def close(self) -> None:
        self.socket.close()

    async def open(
        self, request: Request, on_close: Callable[[], None] = lambda: None
    ) -> "OpenResponse":
        """Sends the request, and waits for its response's head. Raises OSError or ProtocolError."""
        stream = _Stream(self._new_stream(), len(request.body) > _SOCKET_BUFFER_BYTES)
        self._streams[stream.id] = stream
        try:
            self._codec.send(*_events_of(request, stream.id))
            head = await self._next_event(stream)
        except BaseException as error:
            self._abandon(stream)
            if isinstance(error, OSError) and not stream.answered:
                raise Unanswered(error) from error
            raise
        assert isinstance(head, ResponseHead)
        return OpenResponse(Response(request, head.status, head.headers), self, stream, on_close)

    @abstractmethod
    def _new_stream(self) -> int: ...

    @abstractmethod
    async def _wait_for_more(self, stream: _Stream) -> None:
        """Returns when more may have come for the stream, or raises why none will."""

    def _timed_out(self) -> None:  # noqa: B027 (HTTP/1.1 loses the connection anyway)
        """Notes that a read has timed out."""

    async def _next_event(self, stream: _Stream) -> HttpEvent:
        while not stream.unread:
            if self._sort_one():
                continue
            if self._timeout:
                await self._wait_within(self._timeout, stream)
            else:
                await self._wait_for_more(stream)
        event = stream.unread.pop(0)
        if isinstance(event, StreamReset):
            if event.refused:
                raise StreamRefused("stream refused")
            raise ProtocolError("the stream was reset")
        return event

    async def _wait_within(self, limit: ReadTimeout, stream: _Stream) -> None:
        delivered = self.socket.delivered
        try:
            with limit.clock.timeout(limit.seconds):
                await self._wait_for_more(stream)
        except TimeLimitError:
            uploading = stream.uploads and not stream.answered
            if not (uploading and self.socket.delivered > delivered + 1000):
                self._timed_out()
                raise

    def _sort_one(self) -> bool:
        """Gives the next event that has arrived to its stream. Returns whether there was one."""
        event = self._codec.next_event()
        if event and (stream := self._streams.get(event.stream)) and not stream.ended:
            stream.unread.append(event)
            stream.ended = isinstance(event, (EndOfMessage, StreamReset))
            stream.answered |= isinstance(event, ResponseHead)
            if stream.reader:
                stream.reader.unpark_all()
        return event is not None

    @abstractmethod
    def _abandon(self, stream: _Stream) -> None:
        """Forgets a stream, and aborts it unless it is over."""


class Http1Connection(HttpConnection):
    """A connection with one request at a time, whose own task reads the socket."""

    def __init__(self, socket: Socket, timeout: ReadTimeout | None = None) -> None:
        super().__init__(socket, timeout)
        self._codec = Http1Client(socket.send)

    @property
    def has_room(self) -> bool:
        # Whatever comes on an idle connection says that the server has finished with it.
        return not self._streams and self._codec.has_room and not self.socket.readable

    def _new_stream(self) -> int:
        self.socket.begin_request(None)
        return self._codec.new_stream()

    async def _wait_for_more(self, stream: _Stream) -> None:
        data = await self.socket.receive()
        if not data and not stream.answered:
            raise ConnectionResetError("connection closed")
        stream.answered = True
        self._codec.receive(data)

    def _abandon(self, stream: _Stream) -> None:
        if not stream.ended:
            with suppress(ProtocolError):  # the rest may have arrived already
                while not stream.ended and self._sort_one():
                    pass
        if self._streams.pop(stream.id, None) and not stream.ended:
            self._codec.abort(stream.id)


class Http2Connection(HttpConnection):
    """A connection that requests share, with its losses and its death. Its own task reads it.

    A request that is given up resets only its stream, so the retry comes here too.
    """

    _codec: Http2Client

    def __init__(
        self,
        socket: Socket,
        timeout: ReadTimeout | None,
        stack: Stack,
        clock: Clock,
        nursery: Tasks,
        ping: float | None,
    ) -> None:
        super().__init__(socket, timeout)
        self._codec = Http2Client(socket.send, stack.window)
        self._clock = clock
        self._silence_ping = stack.silence_ping
        self._heard_at = clock.now()
        self._asked = trio.Event()  # a request has found it silent for too long
        self._shunned_from: float | None = None
        self._error: OSError | ProtocolError | None = None
        self._tasks = trio.CancelScope()
        nursery.start_soon(lambda: self._run(ping))

    @property
    def has_room(self) -> bool:
        shunned = self._shunned_from is not None and self._clock.now() >= self._shunned_from
        return not (self._error or shunned) and self._codec.has_room

    def close(self) -> None:
        self._fail(ConnectionAbortedError("connection closed"))

    def _fail(self, error: OSError | ProtocolError) -> None:
        if self._error is None:
            self._error = error
            self._tasks.cancel()
            self.socket.close()
            for stream in self._streams.values():
                if stream.reader:
                    stream.reader.unpark_all()

    def _new_stream(self) -> int:
        stream = self._codec.new_stream()
        self.socket.begin_request(stream)
        if self._silence_ping and self._clock.now() - self._heard_at > self._silence_ping.after:
            self._asked.set()
        return stream

    async def _wait_for_more(self, stream: _Stream) -> None:
        if self._error:
            raise copy(self._error)  # each stream's own, or they would share a traceback
        if stream.reader is None:
            stream.reader = trio.lowlevel.ParkingLot()
        await stream.reader.park()
        await self.socket.wait_for_app()

    def _timed_out(self) -> None:
        if self._shunned_from is None:
            self._shunned_from = self._clock.now() + SHUNNED_AFTER_S
            self._codec.ping()

    def _abandon(self, stream: _Stream) -> None:
        if self._streams.pop(stream.id, None):
            self._codec.abort(stream.id)

    async def _run(self, ping: float | None) -> None:
        with self._tasks:
            async with trio.open_nursery() as nursery:
                if ping:
                    nursery.start_soon(self._ping_at_ticks, ping)
                if self._silence_ping:
                    nursery.start_soon(self._ping_when_silent, self._silence_ping)
                await self._read()

    async def _read(self) -> None:
        try:
            while data := await self.socket.receive():
                self._heard_at = self._clock.now()
                self._codec.receive(data)
                while self._sort_one():
                    pass
                if not self._codec.unanswered_pings:
                    self._shunned_from = None
                if self.is_idle and not self._codec.takes_streams:
                    break
            raise ConnectionResetError("connection closed")
        except (OSError, ProtocolError) as error:
            self._fail(error)

    async def _ping_at_ticks(self, interval: float) -> None:
        codec = self._codec
        await ping_until_unanswered(
            self._clock, interval, codec.ping, lambda: not codec.unanswered_pings
        )
        self._fail(PingUnanswered("ping unanswered"))

    async def _ping_when_silent(self, rule: SilencePing) -> None:
        while True:
            if rule.needs_request:
                await self._asked.wait()
            else:
                while (wait := self._heard_at + rule.after - self._clock.now()) > 1e-6:
                    await self._clock.sleep(wait)
            heard_at = self._heard_at
            self._codec.ping()
            await self._clock.sleep(rule.within)
            self._asked = trio.Event()
            if self._heard_at == heard_at:
                self._fail(PingUnanswered("ping unanswered"))
                return


async def ping_until_unanswered(
    clock: Clock, interval: float, ping: Callable[[], None], is_answered: Callable[[], bool]
) -> None:
    """Pings at fixed ticks, as OkHttp does, and returns at the tick after an unanswered ping."""
    await clock.sleep(interval)
    while True:
        ping()
        await clock.sleep(interval)
        if not is_answered():
            return


def _events_of(request: Request, stream: int) -> list[HttpEvent]:
    lines = [(b"Host", request.host.encode()), *request.header_pairs]
    if request.body or request.method != "GET":
        lines.append((b"Content-Length", b"%d" % len(request.body)))
    head = RequestHead(stream, request.method, request.target, Headers(lines))
    body = [Data(stream, request.body)] if request.body else []
    return [head, *body, EndOfMessage(stream)]


@dataclass(eq=False)
class OpenResponse:
    """A response whose head has come, and whose body can be read in parts. It must be closed."""

    head: Response
    _connection: HttpConnection
    _stream: _Stream
    _on_close: Callable[[], None]

    def __post_init__(self) -> None:
        self._decoder = Decoder(self.head.headers)
        self._parts: Iterator[bytes] = iter(())

    async def read(self) -> bytes:
        """The next part of the decoded body, or b"" at its end. Raises Unreadable."""
        while not (part := next(self._parts, b"")):
            event = await self._connection._next_event(self._stream)
            if not isinstance(event, Data):
                self._decoder.finish()
                break
            self._parts = self._decoder.parts(event.data)
        return part

    async def read_all(self) -> Response:
        body = bytearray()
        while part := await self.read():
            body += part
            if len(body) > MAX_BODY_BYTES:
                raise TooLarge("the answer is longer than 1 MiB")
        return Response(self.head.request, self.head.status, self.head.headers, bytes(body))

    def close(self) -> None:
        self._connection._abandon(self._stream)
        self._on_close()
