"""HTTP as browsers and mobile libraries do it: redirects, pools of connections, and responses."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial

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
)
from chaoslab_clients.http.http1 import Http1Client
from chaoslab_clients.http.messages import (
    MAX_BODY_BYTES,
    Request,
    Response,
    TooLarge,
    Unreadable,
    redirected,
)
from chaoslab_clients.platform import Connector, Socket

BROWSER_CONNECTIONS = 6  # to one origin
MOST_REDIRECTS = 5


class Unanswered(ConnectionResetError):
    """The connection was reset or closed before any of the response had come."""


@dataclass(slots=True)
class _StreamState:
    """What has arrived for one request."""

    id: int
    unread: deque[HttpEvent] = field(default_factory=deque)
    answered: bool = False  # some bytes have come since it was sent
    ended: bool = False


class HttpConnection:
    """Sends requests on one socket, and sorts what comes back by stream."""

    def __init__(self, socket: Socket) -> None:
        self.socket = socket
        self._codec: ClientCodec = Http1Client(socket.send)
        self._streams: dict[int, _StreamState] = {}

    @property
    def has_room(self) -> bool:
        """Whether it can take another request now."""
        return self._codec.has_room

    async def open(
        self, request: Request, on_close: Callable[[], None] = lambda: None
    ) -> "OpenResponse":
        """Sends the request, and waits for its response's head. Raises OSError or ProtocolError."""
        stream = _StreamState(self._codec.new_stream())
        self._streams[stream.id] = stream
        try:
            self._codec.send(*_events_of(request, stream.id))
            head = await self._next_event(stream)
        except BaseException as error:
            self._abandon(stream)
            if isinstance(error, ConnectionResetError) and not stream.answered:
                raise Unanswered(*error.args) from error
            raise
        assert isinstance(head, ResponseHead)
        return OpenResponse(Response(request, head.status, head.headers), self, stream, on_close)

    async def _next_event(self, stream: _StreamState) -> HttpEvent:
        while not stream.unread:
            if not self._sort_one():
                data = await self.socket.receive()
                if not data and not stream.answered:
                    raise ConnectionResetError("connection closed")
                stream.answered = True
                self._codec.receive(data)
        return stream.unread.popleft()

    def _sort_one(self) -> bool:
        """Gives the next event that has arrived to its stream. Returns whether there was one."""
        if event := self._codec.next_event():
            stream = self._streams[event.stream]
            stream.unread.append(event)
            stream.ended = isinstance(event, EndOfMessage)
        return event is not None

    def _abandon(self, stream: _StreamState) -> None:
        """Gives up a stream. It is aborted, unless the rest has arrived already."""
        if not stream.ended:
            with suppress(ProtocolError):
                while not stream.ended and self._sort_one():
                    pass
        if self._streams.pop(stream.id, None) and not stream.ended:
            self._codec.abort(stream.id)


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
    _stream: _StreamState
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


class HttpClient:
    """An app's HTTP library, with a pool of connections for each origin."""

    def __init__(self, network: Connector, *, browser: bool) -> None:
        self._network = network
        self._browser = browser
        self._pools: dict[str, _OriginPool] = {}

    async def fetch(self, request: Request) -> Response:
        with closing(await self.open(request)) as response:
            return await response.read_all() if request.wants_body else response.head

    async def open(self, request: Request) -> OpenResponse:
        for _ in range(1 + MOST_REDIRECTS):
            if request.origin not in self._pools:
                self._pools[request.origin] = _OriginPool(self._network, browser=self._browser)
            response = await self._pools[request.origin].open(request)
            try:
                following = redirected(response.head)
            except Unreadable:
                response.close()
                raise
            if following is None:
                return response
            response.close()
            request = following
        raise Unreadable(f"it redirects more than {MOST_REDIRECTS} times")

    @property
    def has_idle(self) -> bool:
        return any(pool.idle for pool in self._pools.values())

    def close_idle(self) -> None:
        for pool in self._pools.values():
            while pool.idle:
                pool.idle.pop().socket.close()


class _OriginPool:
    """The connections to one origin."""

    def __init__(self, network: Connector, *, browser: bool) -> None:
        self.idle: list[HttpConnection] = []
        self._network = network
        self._slots = trio.Semaphore(BROWSER_CONNECTIONS) if browser else None

    async def open(self, request: Request) -> OpenResponse:
        if self._slots:
            await self._slots.acquire()
        try:
            while reused := self._take_idle():
                # Chromium and OkHttp send even a POST again here, and do not tell the app.
                with suppress(Unanswered):
                    return await self._exchange(reused, request)
            socket = await self._network.connect(request.origin)
            return await self._exchange(HttpConnection(socket), request)
        except BaseException:
            self._free_slot()
            raise

    def _take_idle(self) -> HttpConnection | None:
        while self.idle:
            connection = self.idle.pop()
            if not connection.socket.readable:
                return connection
            connection.socket.close()
        return None

    async def _exchange(self, connection: HttpConnection, request: Request) -> OpenResponse:
        try:
            return await connection.open(request, partial(self._release, connection))
        except BaseException:
            connection.socket.close()
            raise

    def _release(self, connection: HttpConnection) -> None:
        if connection.has_room:
            self.idle.append(connection)
        else:
            connection.socket.close()
        self._free_slot()

    def _free_slot(self) -> None:
        if self._slots:
            self._slots.release()
