"""Connections whose bytes travel in messages to and from the lab."""

import asyncio
import contextvars
import errno
import os
import socket
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

from chaoslab_guest import host

Address = tuple[str, int]

_LOOPBACK = "127.0.0.1"  # a server sees the gateway, as behind a reverse proxy
_MOST_JOINED = 16 * 1024
_MOST_READ = 256 * 1024  # at once, as in asyncio


class Network:
    """One guest's connections."""

    def __init__(self, guest: host.Guest) -> None:
        self.guest = guest
        self.connections: dict[int, Transport] = {}
        self.listener: Callable[[int], object] | None = None
        self.numbers = count(1)
        guest.handlers.update(
            accept=self._accept,
            opened=self._opened,
            data=self._data,
            close=self._close,
            reset=self._reset,
        )

    def _accept(self, number: int) -> None:
        if self.listener:
            self.listener(number)
        else:
            self.guest.send(["reset", number, "ECONNREFUSED"])

    def _opened(self, number: int) -> None:
        if transport := self.connections.get(number):
            transport.opened()

    def _data(self, number: int, text: str) -> None:
        if transport := self.connections.get(number):
            transport.feed(text.encode("latin-1"))

    def _close(self, number: int) -> None:
        if transport := self.connections.pop(number, None):
            transport.feed_end(None)

    def _reset(self, number: int, name: str = "ECONNRESET") -> None:
        if transport := self.connections.pop(number, None):
            code = getattr(errno, name)
            transport.feed_end(OSError(code, os.strerror(code)))


def network() -> Network:
    """The current guest's."""
    guest = host.guest
    if guest.network is None:
        guest.network = Network(guest)
    found: Network = guest.network
    return found


class Transport(asyncio.Transport):
    """One end of a connection. It calls its protocol in the same order as a socket's transport."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, number: int, local: Address, remote: Address
    ) -> None:
        super().__init__({"sockname": local, "peername": remote})
        self._loop, self._number, self._network = loop, number, network()
        self._network.connections[number] = self
        self._protocol: Any = None
        self._context = contextvars.copy_context()
        self._opening: asyncio.Future[None] | None = None
        self._unread = b""
        self._ended = self._end_read = False  # by the other side
        self._error: OSError | None = None
        self._paused = self._closing = self._read_due = False

    @classmethod
    def accept(
        cls,
        loop: asyncio.AbstractEventLoop,
        number: int,
        port: int,
        factory: Callable[[], Any],
        context: contextvars.Context,
    ) -> None:
        transport = cls(loop, number, (_LOOPBACK, port), (_LOOPBACK, _port_of(number)))
        transport._context = context  # not that of whichever thread was last to wait
        transport._call_soon(lambda: transport.attach(factory()))

    @classmethod
    async def connect(cls, remote: Address) -> "Transport":
        loop, number = asyncio.get_running_loop(), next(network().numbers)
        transport = cls(loop, number, (_LOOPBACK, _port_of(number)), remote)
        transport._opening = loop.create_future()
        host.guest.send(["connect", number])
        try:
            await transport._opening
        except BaseException:
            transport.close()
            raise
        return transport

    def attach(self, protocol: asyncio.BaseProtocol) -> None:
        self._protocol = protocol
        protocol.connection_made(self)
        self._read_soon()

    # From the lab

    def opened(self) -> None:
        self._call_soon(self._finish_opening, None)

    def feed(self, data: bytes) -> None:
        self._unread += data
        self._read_soon()

    def feed_end(self, error: OSError | None) -> None:
        self._ended, self._error = True, error
        if self._protocol is None:
            self._call_soon(self._finish_opening, error or ConnectionRefusedError())
        self._read_soon()

    def _finish_opening(self, error: OSError | None) -> None:
        if self._opening and not self._opening.done():
            if error:
                self._opening.set_exception(error)
            else:
                self._opening.set_result(None)

    def _call_soon(self, callback: Callable[..., object], *arguments: object) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(callback, *arguments, context=self._context)

    def _read_soon(self) -> None:
        if self._read_due or self._protocol is None:
            return
        if self.is_reading() and self.is_readable():
            self._read_due = True
            self._call_soon(self._read)

    def _read(self) -> None:
        """Passes on one thing, so that the tasks which it wakes run before the next."""
        self._read_due = False
        if not self.is_reading():
            return
        try:
            if self._unread:
                self._pass_data()
            elif self._error:
                self._finish(self._error)
            else:
                self._end_read = True
                if not self._protocol.eof_received():
                    self.close()
        except Exception as error:
            context = {"exception": error, "transport": self, "protocol": self._protocol}
            message = "Fatal error: protocol.data_received() call failed."
            self._loop.call_exception_handler({"message": message, **context})
            self._finish(error)
        self._read_soon()

    def _pass_data(self) -> None:
        protocol, unread = self._protocol, self._unread
        if isinstance(protocol, asyncio.BufferedProtocol):
            buffer = memoryview(protocol.get_buffer(-1))
            size = min(len(buffer), len(unread))
            buffer[:size], self._unread = unread[:size], unread[size:]
            buffer.release()
            protocol.buffer_updated(size)
        else:
            self._unread = unread[_MOST_READ:]
            protocol.data_received(unread[:_MOST_READ])

    def is_readable(self) -> bool:
        return bool(self._unread) or self._ended

    def is_reading(self) -> bool:
        return not (self._paused or self._closing or self._end_read)

    def pause_reading(self) -> None:
        self._paused = True

    def resume_reading(self) -> None:
        self._paused = False
        self._read_soon()

    # To the lab, which takes any amount

    def write(self, data: Any) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"data argument must be a bytes-like object, not {type(data).__name__}")
        if self._error:
            self._finish(self._error)
        elif data and self._number in self._network.connections:
            outbox, text = self._network.guest.outbox, str(data, "latin-1")
            last: host.Message = outbox[-1] if outbox and self._opening is None else ["", 0]
            # The gateway would take a server's writes of one instant in one read, too.
            if last[0] == "data" and last[1] == self._number and len(last[2]) < _MOST_JOINED:
                last[2] += text
            else:
                outbox.append(["data", self._number, text])

    def can_write_eof(self) -> bool:
        return False  # the lab's connections close both ways at once

    def write_eof(self) -> None:
        self._hang_up()
        self.feed_end(self._error)

    def close(self) -> None:
        self._finish(None)

    def abort(self) -> None:
        self._finish(None)

    def _hang_up(self) -> None:
        if self._network.connections.pop(self._number, None):
            self._network.guest.send(["close", self._number])

    def _finish(self, error: Exception | None) -> None:
        if not self._closing:
            self._closing = True
            self._hang_up()
            if self._protocol is not None:
                self._call_soon(self._lose_connection, error)

    def _lose_connection(self, error: Exception | None) -> None:
        protocol, self._protocol = self._protocol, None
        protocol.connection_lost(error)

    def is_closing(self) -> bool:
        return self._closing

    def get_write_buffer_size(self) -> int:
        return 0

    def get_write_buffer_limits(self) -> tuple[int, int]:
        return 16 * 1024, 64 * 1024

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        """Nothing is ever buffered."""

    def get_protocol(self) -> Any:
        return self._protocol

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        self._protocol = protocol

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return _Socket(self) if name == "socket" else super().get_extra_info(name, default)


class _Socket:
    """As much of a transport's socket as HTTP libraries look at."""

    family, type, proto = socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def getsockname(self) -> Any:
        return self._transport.get_extra_info("sockname")

    def getpeername(self) -> Any:
        return self._transport.get_extra_info("peername")

    def setsockopt(self, level: int, option: int, value: object) -> None:
        if (level, option) == (socket.IPPROTO_TCP, getattr(socket, "TCP_KEEPIDLE", None)):
            host.stop(
                "The code sets TCP_KEEPIDLE on a connection, and the virtual network has no TCP "
                "keep-alive. Send heartbeats in the application's own protocol instead."
            )

    def getsockopt(self, *option: object) -> int:
        return 0

    def fileno(self) -> int:
        """A pool polls this to learn whether the other side has closed an idle connection."""
        if self._transport.is_closing():
            return -1
        return _pipe(readable=self._transport.is_readable())


@cache
def _pipe(*, readable: bool) -> int:
    reading, writing = os.pipe()
    if readable:
        os.write(writing, b".")
    return reading


def _port_of(number: int) -> int:
    return 32768 + number % 28000
