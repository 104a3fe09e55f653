"""Runs the app on Hypercorn. The server's every use of its internals is in this file.

Its own `serve` will not do. It keeps a socket for the whole keep-alive time after the peer has
closed it, cannot stop while a reader is stalled, and lets one connection's error end them all.
"""

import logging
import math
import re
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from types import MethodType
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData
from hypercorn.protocol.ws_stream import WSStream
from hypercorn.trio.lifespan import Lifespan
from hypercorn.trio.tcp_server import MAX_RECV, TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import (
    ASGIFramework,
    ASGIReceiveCallable,
    ASGISendCallable,
    ASGISendEvent,
    Scope,
)

from chaoslab_server.app import create_app
from chaoslab_server.http.access import Account, authorization_header
from chaoslab_server.http.documents import problem_document
from chaoslab_server.http.middleware import takes_messages
from chaoslab_server.http.origins import is_loopback
from chaoslab_server.jobs.runners import Fulfil
from chaoslab_server.ledger import Ledger, no_ledger
from chaoslab_server.settings import DEFAULT_SETTINGS, Settings
from chaoslab_server.store.store import Store

logger = logging.getLogger(__name__)

# How long a reader may take nothing of what is waiting for it. nginx allows as long.
SEND_TIMEOUT = 60

_BACKLOG = 4096
_CONNECTION = "chaoslab.connection"
# A large answer is written in pieces, so that a reader who is only slow has time for each.
_PIECE_BYTES = 16 * 1024
# Room for the longest `data` with every character escaped, which takes up to twelve.
_MAX_CHANNEL_MESSAGE = 32 * 1024
# The WebSocket close frame with code 1009, "message too big".
TOO_BIG = b"\x88\x02\x03\xf1"
# What Hypercorn answers, without asking the app, to a request that it cannot parse.
_BARE_REFUSAL = re.compile(
    rb"HTTP/1\.1 (4\d\d) \r\ncontent-length: 0\r\nconnection: close\r\n\r\n", re.IGNORECASE
)


def hypercorn_config() -> Config:
    config = Config()
    config.accesslog = None
    config.errorlog = logger
    config.include_date_header = False
    config.include_server_header = False
    config.backlog = _BACKLOG
    # Longer than a gateway keeps its own, or it would reuse a connection just as we close it.
    config.keep_alive_timeout = 120
    config.keep_alive_max_requests = sys.maxsize
    config.websocket_max_message_size = 4096
    return config


def set_message_limit(stream: WSStream) -> None:
    """Give a WebSocket its route's limit. Hypercorn's setting is one limit for every route."""
    if takes_messages(stream.scope):
        stream.buffer.max_length = _MAX_CHANNEL_MESSAGE


async def serve(
    store: Store,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    settings: Settings = DEFAULT_SETTINGS,
    fulfil: Fulfil | None = None,
    account: Account = authorization_header,
    ledger: Ledger = no_ledger,
    task_status: trio.TaskStatus[str] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve until cancelled. Reports its URL once it is listening; port 0 picks a free one."""
    async with AsyncExitStack() as stack:
        # Listen first, so that no job is resumed by a server that cannot start.
        listeners = await trio.open_tcp_listeners(port, host=host, backlog=_BACKLOG)
        for listener in listeners:
            stack.push_async_exit(listener)
            # Our writes do not wait until the kernel's buffer is full, which heartbeats take days
            # to fill. Where it can, the kernel drops a peer that takes none of that buffer.
            if hasattr(socket, "TCP_USER_TIMEOUT"):
                listener.socket.setsockopt(
                    socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(SEND_TIMEOUT * 1000)
                )
        address, port = listeners[0].socket.getsockname()[:2]
        local = all(is_loopback(listener.socket.getsockname()[0]) for listener in listeners)
        if settings.allow_anonymous is None and not local:
            settings = replace(settings, allow_anonymous=False)
        app = create_app(
            store, settings, fulfil=fulfil, account=account, ledger=ledger, loopback_only=local
        )
        async with hosted(app, SEND_TIMEOUT) as serve_connection:
            task_status.started(f"http://{f'[{address}]' if ':' in address else address}:{port}")
            await trio.serve_listeners(serve_connection, listeners)


@asynccontextmanager
async def hosted(
    app: ASGIFramework, send_timeout: float | None = SEND_TIMEOUT
) -> AsyncIterator[Callable[[trio.abc.Stream], Awaitable[None]]]:
    """Start `app`, and give a function that serves one connection and then closes it.

    The stream needs a `socket` with `family`, `getpeername` and `getsockname`. Leaving the block
    stops the jobs where they are. A reader that stalls for `send_timeout` seconds is dropped.
    None is for streams in memory, whose writes never wait.
    """

    async def interruptible(
        scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable
    ) -> None:
        if scope["type"] == "websocket":
            assert isinstance(send, MethodType)
            assert isinstance(send.__self__, WSStream)
            set_message_limit(send.__self__)
        if scope.get("http_version") == "2":
            send = partial(_send_on_http2, scope["state"][_CONNECTION], send)
        try:
            await app(scope, receive, send)
        except* KeyboardInterrupt:
            # Ctrl-C lands in whichever task is running. Hypercorn would log it and carry on.
            nursery.start_soon(_interrupt)

    wrapper, config, context = ASGIWrapper(interruptible), hypercorn_config(), WorkerContext(None)

    async def serve_connection(stream: trio.abc.Stream) -> None:
        try:
            await _Connection(send_timeout, wrapper, config, context, {}, stream).serve()
        except* Exception as errors:
            logger.warning("Dropped a connection: %r", errors)

    lifespan = Lifespan(wrapper, config, {})
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_run_lifespan, lifespan)
        await lifespan.wait_for_startup()
        yield serve_connection
        nursery.cancel_scope.cancel()


async def _run_lifespan(lifespan: Lifespan) -> None:
    await lifespan.handle_lifespan()
    if not lifespan.supported:
        # Jobs run in there. Hypercorn would go on accepting ones that never start.
        raise RuntimeError("The server can no longer run jobs; the log has the cause.")


def _explained_refusal(status: int) -> bytes:
    detail = "The request's head is too large, or is not valid HTTP or a valid WebSocket handshake."
    body = problem_document(status, detail)
    head = f"content-type: application/problem+json\r\ncontent-length: {len(body)}"
    return f"HTTP/1.1 {status} \r\n{head}\r\nconnection: close\r\n\r\n{body}".encode()


async def _send_on_http2(
    connection: "_Connection", send: ASGISendCallable, message: ASGISendEvent
) -> None:
    """Send, or drop a reader that grants no window. On HTTP/2 no write to the socket waits."""
    with trio.move_on_after(connection.send_timeout or math.inf):
        await send(message)
        return
    connection.drop()
    await trio.sleep_forever()


async def _interrupt() -> None:
    raise KeyboardInterrupt


class _IdleLimit:
    """Stands in for the task that Hypercorn starts and cancels around each request."""

    def __init__(self, seconds: float) -> None:
        self.scope = trio.CancelScope()
        self._seconds = seconds

    async def restart(self, *unused: object) -> None:
        self.scope.deadline = trio.current_time() + self._seconds

    async def stop(self) -> None:
        self.scope.deadline = math.inf


class _Connection(TCPServer):
    """One connection, which lets go of everything once either end is done or it is cancelled."""

    def __init__(self, send_timeout: float | None, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state[_CONNECTION] = self  # Hypercorn copies this into each request's scope
        self.send_timeout = send_timeout
        self._over = trio.Event()
        self.idle_task = self._idle = _IdleLimit(self.config.keep_alive_timeout)  # type: ignore[assignment]

    def drop(self) -> None:
        self._over.set()

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.run)
            try:
                with self._idle.scope:
                    await self._over.wait()
            finally:
                nursery.cancel_scope.cancel()
                # Writes are shielded, so only closing the stream ends a stalled one.
                await trio.aclose_forcefully(self.stream)

    async def protocol_send(self, event: Event) -> None:
        if not isinstance(event, RawData):
            await super().protocol_send(event)
        elif refusal := _BARE_REFUSAL.fullmatch(event.data):
            await self._write(_explained_refusal(int(refusal[1])))
            self._over.set()  # after a bad handshake, Hypercorn would leave it open for ever
        elif event.data:
            await self._write(event.data)

    async def _write(self, data: bytes) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            if self.send_timeout is None:
                await self.stream.send_all(data)
            else:
                await self._write_within(self.send_timeout, data)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            # The reader may never notice: it is paused while a pipelined request waits.
            self._over.set()
        if data == TOO_BIG:
            # Having refused a message, Hypercorn would go on collecting it without limit.
            self._over.set()

    async def _write_within(self, seconds: float, data: bytes) -> None:
        async with self.send_lock:
            for start in range(0, len(data), _PIECE_BYTES):
                # Hypercorn's state is only sound if a write that has begun also ends.
                with trio.move_on_after(seconds, shield=True) as limit:
                    await self.stream.send_all(data[start : start + _PIECE_BYTES])
                if limit.cancelled_caught:
                    # At once, so that nothing can follow the piece that was cut short.
                    await trio.aclose_forcefully(self.stream)
                    raise trio.BrokenResourceError

    async def _read_data(self) -> None:
        # Hypercorn's own sets up a time limit for each read, even where there is none.
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            data = None
            while data != b"":
                data = bytes(await self.stream.receive_some(MAX_RECV))
                await self.protocol.handle(RawData(data))
        await self.protocol.handle(Closed())
        self._over.set()

    async def _close(self) -> None:
        try:
            await super()._close()
        finally:
            self._over.set()
