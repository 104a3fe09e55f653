"""HTTP as browsers and mobile libraries do it: redirects, pools, limits and silent resends."""

import math
from collections.abc import Awaitable, Callable
from contextlib import closing, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import trio

from chaoslab_clients.http.connection import (
    Http1Connection,
    Http2Connection,
    HttpConnection,
    OpenResponse,
    PingUnanswered,
    ReadTimeout,
    StreamRefused,
    Unanswered,
)
from chaoslab_clients.http.messages import Request, Response, Unreadable, redirected
from chaoslab_clients.platform import Clock, Connector, Tasks, TimeLimitError
from chaoslab_clients.stacks import PLAIN, HttpVersion, Stack

MOST_REDIRECTS = 5
MOST_RESENDS = 20
MOST_REFUSALS = 2

Send = Callable[[Request], Awaitable[OpenResponse]]


class Account(Protocol):
    """Who a client is to the server: its login, and its cookies."""

    version: int  # it changes with each new login

    async def set_up(self, send: Send) -> None:
        """Logs in, unless it has. Raises SetupFailed, or whatever `send` does."""

    def expire(self, version: int, status: int) -> bool:
        """Whether that status says that the login is over. If so, `set_up` makes a new one."""

    def signed(self, request: Request) -> Request:
        """The request as it is sent."""

    def filled(self, text: str) -> str:
        """A WebSocket message as it is sent."""

    def heard(self, head: Response) -> None: ...


@dataclass
class HttpClient:
    """A network stack, with a pool of connections for each origin. `clock` is the stack's own.

    On HTTP/2, each connection has tasks of its own in `nursery`.
    """

    network: Connector
    clock: Clock
    stack: Stack = PLAIN
    version: HttpVersion = "1.1"
    nursery: Tasks | None = None
    ping: float | None = None  # between the pings that a native app has asked for
    account: Account | None = None

    def __post_init__(self) -> None:
        self._pools: dict[str, _OriginPool] = {}

    async def fetch(self, request: Request) -> Response:
        with closing(await self.open(request)) as response:
            return await response.read_all() if request.wants_body else response.head

    def for_account(self, account: Account) -> "HttpClient":
        """A client for another user, on the same connections."""
        twin = copy(self)
        twin.account = account
        return twin

    async def set_up(self) -> None:
        if self.account:
            await self.account.set_up(self._open)

    async def signed(self, request: Request) -> Request:
        """A request that goes out by other means, as a WebSocket's does, as it is to be sent."""
        await self.set_up()
        return self.account.signed(request) if self.account else request

    async def open(self, request: Request) -> OpenResponse:
        """Sends a request, after any login. If that has expired, it logs in and tries again."""
        if not (account := self.account):
            return await self._open(request)
        await self.set_up()
        version = account.version
        response = await self._open(request)
        if not account.expire(version, response.head.status):
            return response
        response.close()
        await self.set_up()
        return await self._open(request)

    async def _open(self, request: Request) -> OpenResponse:
        account = self.account
        for _ in range(1 + MOST_REDIRECTS):
            if request.origin not in self._pools:
                self._pools[request.origin] = _OriginPool(self, request.origin)
            sent = account.signed(request) if account else request
            response = await self._pools[request.origin].open(sent)
            if account:
                account.heard(response.head)
                response.head = replace(response.head, request=request)  # which holds no secret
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
        """Whether it has idle connections of HTTP/1.1, which requests can use up."""
        return self.version == "1.1" and any(pool.has_idle for pool in self._pools.values())

    def renew_pool(self) -> None:
        """Uses none of its present connections again. The requests that are on them go on."""
        for pool in self._pools.values():
            pool.renew()


class _OriginPool:
    """The connections to one origin."""

    __slots__ = ("_client", "_clock", "_connections", "_origin", "_slots", "_stack", "_version")

    def __init__(self, client: HttpClient, origin: str) -> None:
        self._client, self._origin = client, origin
        self._stack, self._clock, self._version = client.stack, client.clock, client.version
        # Each with when a request last left it. The last is the first to be used again.
        self._connections: dict[HttpConnection, float] = {}
        most = self._stack.calls or (self._stack.connections if self._version == "1.1" else None)
        self._slots = trio.Semaphore(most) if most else None

    @property
    def has_idle(self) -> bool:
        return any(connection.is_idle for connection in self._connections)

    def renew(self) -> None:
        for connection in list(self._connections):
            self._drop(connection)

    async def open(self, request: Request) -> OpenResponse:
        if self._slots:
            await _acquire(self._slots)
        try:
            return await self._send_until_answered(request)
        except BaseException:
            self._free_slot()
            raise

    async def _send_until_answered(self, request: Request) -> OpenResponse:
        resends = 0
        while True:
            connection, reused = await self._connection()
            try:
                return await connection.open(request, partial(self._finish, connection))
            except BaseException as failure:
                self._release(connection)
                if not isinstance(failure, Unanswered):
                    raise
                if resends >= self._most_resends(failure.error, request, reused=reused):
                    raise failure.error from None
                if not isinstance(failure.error, StreamRefused):  # which the server never acted on
                    connection.socket.note_resend()
            resends += 1

    def _most_resends(self, error: OSError, request: Request, *, reused: bool) -> int:
        """How often the stack sends a request again after such an error, and tells no one."""
        stack = self._stack
        if isinstance(error, StreamRefused):
            return MOST_REFUSALS
        if isinstance(error, PingUnanswered) and stack.silence_ping:
            return stack.silence_ping.resends
        # A request that opened its connection has used up the host's one address.
        if isinstance(error, TimeLimitError) or not reused:
            return 0
        if isinstance(error, ConnectionResetError):
            return MOST_RESENDS * (request.method == "GET" or self._version in stack.resends_posts)
        return MOST_RESENDS * stack.resends_after_any_error

    async def _connection(self) -> tuple[HttpConnection, bool]:
        """A connection with room, and whether it was open already."""
        if connection := self._pooled():
            return connection, True
        client, limit = self._client, self._stack.timeout
        with self._clock.timeout(limit) if limit else nullcontext():
            socket = await client.network.connect(self._origin)
        timeout = ReadTimeout(self._clock, limit) if limit else None
        if self._version == "1.1":
            connection = Http1Connection(socket, timeout)
        elif connection := self._pooled():  # another request has opened one meanwhile
            socket.close()
            return connection, True
        else:
            assert client.nursery is not None
            connection = Http2Connection(
                socket, timeout, self._stack, self._clock, client.nursery, client.ping
            )
        self._connections[connection] = self._clock.now()
        return connection, False

    def _pooled(self) -> HttpConnection | None:
        oldest = self._clock.now() - self._stack.idle_lifetime.get(self._version, math.inf)
        for connection, used_at in reversed(list(self._connections.items())):
            if connection.has_room and not (used_at < oldest and connection.is_idle):
                return connection
            if connection.is_idle:
                self._drop(connection)
        return None

    def _finish(self, connection: HttpConnection) -> None:
        self._release(connection)
        self._free_slot()

    def _release(self, connection: HttpConnection) -> None:
        """Notes that a request has left the connection."""
        pooled = self._connections.pop(connection, None) is not None
        if pooled and (connection.has_room or not connection.is_idle):
            self._connections[connection] = self._clock.now()
        else:
            self._drop(connection)

    def _drop(self, connection: HttpConnection) -> None:
        """Takes it out of the pool. It closes now, or when its last request leaves."""
        self._connections.pop(connection, None)
        if connection.is_idle:
            connection.close()

    def _free_slot(self) -> None:
        if self._slots:
            self._slots.release()


async def _acquire(slots: trio.Semaphore) -> None:
    """Takes a slot. If one is free, that costs no turn of Trio's loop."""
    await trio.lowlevel.checkpoint_if_cancelled()
    try:
        slots.acquire_nowait()
    except trio.WouldBlock:
        await slots.acquire()
