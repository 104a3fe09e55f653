"""HTTP/1.1 with connection reuse, as browsers and mobile HTTP libraries do it."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

import h11
import trio

from chaoslab_clients.platform import Network, Socket

BROWSER_CONNECTIONS = 6  # to one origin
MAX_BODY_BYTES = 1 << 20

_END = h11.EndOfMessage()


class BodyTooLarge(ValueError):
    pass


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    host: str
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]  # names in lower case
    body: bytes = b""


class _Connection:
    def __init__(self, socket: Socket) -> None:
        self.socket = socket
        self.http = h11.Connection(h11.CLIENT)
        self.answered = False  # some of the current response has arrived

    def send(self, request: Request) -> None:
        headers = {"Host": request.host, **request.headers}
        if request.body or request.method != "GET":
            headers["Content-Length"] = str(len(request.body))
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        head = h11.Request(method=request.method, target=request.target, headers=encoded)
        events = (head, h11.Data(request.body), _END) if request.body else (head, _END)
        self.answered = False
        self.socket.send(b"".join(self.http.send(event) or b"" for event in events))

    async def next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            data = await self.socket.receive()
            if not data and not self.answered:
                raise ConnectionResetError("connection closed")
            self.answered = True
            self.http.receive_data(data)
        return event

    def recycle(self) -> bool:
        """Make it ready for another request, if all of the response has arrived."""
        try:
            while self.http.their_state is h11.SEND_BODY:
                if self.http.next_event() is h11.NEED_DATA:
                    return False
            self.http.start_next_cycle()
        except h11.ProtocolError:
            return False
        return True


class OpenResponse:
    """A response whose body is still arriving. It must be closed."""

    def __init__(
        self, head: Response, connection: _Connection, release: Callable[[_Connection], None]
    ) -> None:
        self.head = head
        self._connection = connection
        self._release = release

    async def read(self) -> bytes:
        """The next part of the body, or b"" at its end."""
        event = await self._connection.next_event()
        return bytes(event.data) if isinstance(event, h11.Data) else b""

    async def read_all(self) -> Response:
        body = bytearray()
        while part := await self.read():
            body += part
            if len(body) > MAX_BODY_BYTES:
                raise BodyTooLarge(f"a response is longer than {MAX_BODY_BYTES} bytes")
        return Response(self.head.status, self.head.headers, bytes(body))

    def close(self) -> None:
        self._release(self._connection)


class HttpClient:
    def __init__(self, network: Network, *, browser: bool) -> None:
        self._network = network
        self._idle: list[_Connection] = []
        self._slots = trio.Semaphore(BROWSER_CONNECTIONS) if browser else None

    async def fetch(self, request: Request) -> Response:
        with closing(await self.open(request)) as response:
            return await response.read_all()

    async def open(self, request: Request) -> OpenResponse:
        if self._slots:
            await self._slots.acquire()
        try:
            while reused := self._take_idle():
                try:
                    return await self._exchange(reused, request)
                except ConnectionResetError:
                    # Chromium and OkHttp send even a POST again here, and do not tell the app.
                    if reused.answered:
                        raise
            return await self._exchange(_Connection(await self._network.connect()), request)
        except BaseException:
            self._free_slot()
            raise

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().socket.close()

    def _take_idle(self) -> _Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if not connection.socket.readable:
                return connection
            connection.socket.close()
        return None

    async def _exchange(self, connection: _Connection, request: Request) -> OpenResponse:
        try:
            connection.send(request)
            while not isinstance(event := await connection.next_event(), h11.Response):
                pass  # an interim 1xx response
        except BaseException:
            connection.socket.close()
            raise
        headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
        return OpenResponse(Response(event.status_code, headers), connection, self._release)

    def _release(self, connection: _Connection) -> None:
        if connection.recycle():
            self._idle.append(connection)
        else:
            connection.socket.close()
        self._free_slot()

    def _free_slot(self) -> None:
        if self._slots:
            self._slots.release()
