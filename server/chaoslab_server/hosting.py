"""Runs the app on Hypercorn. Every use of Hypercorn's internals is in this file.

Its own `serve` will not do. It keeps a socket for the whole keep-alive time after the peer has
closed it, cannot stop while a reader is stalled, and lets one connection's error end them all.
"""

import logging
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.events import Event, RawData
from hypercorn.trio.lifespan import Lifespan
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ASGIFramework

from chaoslab_server.access import Account, authorization_header
from chaoslab_server.app import create_app
from chaoslab_server.bridge import Fulfil
from chaoslab_server.documents import problem_document
from chaoslab_server.ledger import Ledger, no_ledger
from chaoslab_server.middleware import takes_messages
from chaoslab_server.origins import is_loopback
from chaoslab_server.settings import DEFAULT_SETTINGS, Settings
from chaoslab_server.store import Store

logger = logging.getLogger(__name__)

_BACKLOG = 4096
# Room for the longest `data` with every character escaped, which takes up to twelve.
_MAX_CHANNEL_MESSAGE = 32 * 1024
# The WebSocket close frame with code 1009, "message too big".
_TOO_BIG = b"\x88\x02\x03\xf1"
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
        address, port = listeners[0].socket.getsockname()[:2]
        local = all(is_loopback(listener.socket.getsockname()[0]) for listener in listeners)
        app = create_app(
            store, settings, fulfil=fulfil, account=account, ledger=ledger, loopback_only=local
        )
        async with hosted(app) as serve_connection:
            task_status.started(f"http://{f'[{address}]' if ':' in address else address}:{port}")
            await trio.serve_listeners(serve_connection, listeners)


@asynccontextmanager
async def hosted(app: ASGIFramework) -> AsyncIterator[Callable[[trio.abc.Stream], Awaitable[None]]]:
    """Start `app`, and give a function that serves one connection and then closes it.

    The stream needs a `socket` with `family`, `getpeername` and `getsockname`. Leaving the block
    stops the jobs where they are.
    """

    async def interruptible(scope: Any, receive: Any, send: Any) -> None:
        if takes_messages(scope):
            # Hypercorn's setting is one limit for every route.
            send.__self__.buffer.max_length = _MAX_CHANNEL_MESSAGE
        try:
            await app(scope, receive, send)
        except* KeyboardInterrupt:
            # Ctrl-C lands in whichever task is running. Hypercorn would log it and carry on.
            nursery.start_soon(_interrupt)

    wrapper, config, context = ASGIWrapper(interruptible), hypercorn_config(), WorkerContext(None)

    async def serve_connection(stream: trio.abc.Stream) -> None:
        try:
            await _Connection(wrapper, config, context, {}, stream).serve()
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


async def _interrupt() -> None:
    raise KeyboardInterrupt


class _Connection(TCPServer):
    """Lets go of everything as soon as either end is done, or the server is cancelled."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._over = trio.Event()

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.run)
            try:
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
        async with self.send_lock:
            try:
                # Hypercorn's state is only sound if a write that has begun also ends.
                with trio.CancelScope(shield=True):
                    await self.stream.send_all(data)
            except (trio.BrokenResourceError, trio.ClosedResourceError):
                # The reader may never notice: it is paused while a pipelined request waits.
                self._over.set()
        if data == _TOO_BIG:
            # Having refused a message, Hypercorn would go on collecting it without limit.
            self._over.set()

    async def _read_data(self) -> None:
        await super()._read_data()
        self._over.set()

    async def _close(self) -> None:
        try:
            await super()._close()
        finally:
            self._over.set()
