"""HTTP with connection reuse and redirects, as browsers and mobile HTTP libraries do it."""

from contextlib import closing, suppress
from functools import partial

import trio

from chaoslab_clients.http.connection import HttpConnection, OpenResponse, Unanswered
from chaoslab_clients.http.messages import Request, Response, Unreadable, redirected
from chaoslab_clients.platform import Connector

BROWSER_CONNECTIONS = 6  # to one origin
MOST_REDIRECTS = 5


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
