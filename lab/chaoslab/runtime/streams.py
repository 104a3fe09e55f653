"""Byte streams as callbacks, so that a hop costs no task and no wake-up.

A connection is two sinks, one for each direction.
"""

import socket
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

import trio

from chaoslab.runtime.timers import Waiter


class Sink(Protocol):
    """One direction of a connection. After `close` or `reset` it ignores all that it is given."""

    def feed(self, data: bytes, /) -> None: ...

    def close(self) -> None:
        """The writer has finished with the connection, in both directions."""

    def reset(self, error: OSError, /) -> None:
        """The connection broke."""


class CallbackSink(NamedTuple):
    """A sink made of functions."""

    feed: Callable[[bytes], None]
    close: Callable[[], None]
    reset: Callable[[OSError], None]


# Takes the sink for what comes back, and gives the sink for what is sent.
Dial = Callable[[Sink], Sink]


def connection_reset() -> OSError:
    return ConnectionResetError("connection reset")


class Inbox:
    """A sink that one task reads."""

    def __init__(self) -> None:
        self._unread = bytearray()
        self._error: OSError | None = None
        self._reader = Waiter()
        self.ended = False

    def feed(self, data: bytes) -> None:
        if not self.ended:
            self._unread += data
            self._reader.wake()

    def close(self) -> None:
        self.ended = True
        self._reader.wake()

    def reset(self, error: OSError) -> None:
        if not self.ended:
            self._error = error
            self.close()

    @property
    def readable(self) -> bool:
        return self.ended or bool(self._unread)

    @property
    def backlog(self) -> int:
        return len(self._unread)

    def wait_for_change(self) -> Awaitable[None]:
        return self._reader.wait()

    async def receive(self) -> bytes:
        while not self.readable:
            await self.wait_for_change()
        await trio.lowlevel.checkpoint_if_cancelled()
        return self.take()

    def take(self) -> bytes:
        """All that has arrived, or b"" after a close. Bytes come before the error behind them."""
        if not self._unread and self._error:
            raise self._error
        data = bytes(self._unread)
        self._unread.clear()
        return data


class _ResetAsClose(Inbox):
    def reset(self, error: OSError) -> None:
        self.close()  # Hypercorn expects no OSError from a stream


class MemoryStream(trio.abc.Stream):
    """A server's end of a connection with no socket under it. `inbox` is the client's sink.

    It is its own `socket`, with as much of one as Hypercorn uses.
    """

    family = socket.AF_INET

    def __init__(self, to_client: Sink) -> None:
        self.socket = self
        self.inbox: Inbox = _ResetAsClose()
        self._to_client = to_client

    def getpeername(self) -> tuple[str, int]:
        return "127.0.0.1", 0

    getsockname = getpeername

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        if self.inbox.ended:
            raise trio.BrokenResourceError
        self._to_client.feed(bytes(data))

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        return await self.inbox.receive()

    def close(self) -> None:
        self.inbox.close()
        self._to_client.close()

    async def aclose(self) -> None:
        self.close()

    send_eof = aclose
