"""A socket as a sink, driven by a selector and not by tasks."""

import os
import selectors
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress

from chaoslab.errors import LabError
from chaoslab.runtime.streams import Sink, connection_reset

READ, WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE
_READ_BYTES = 1 << 16
_BACKLOG = 0xFFFF  # the system cuts it to its own limit


def open_listener(address: tuple[str, int]) -> socket.socket:
    listener = socket.create_server(address, backlog=_BACKLOG)
    listener.setblocking(False)
    return listener


def accept_all(listener: socket.socket) -> Iterator[socket.socket]:
    """One for each turn of a busy loop would leave a queue that no watch on lag can see."""
    while True:
        try:
            yield listener.accept()[0]
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError as error:
            # To wait for a free file, as servers do, would pass for network delay.
            raise LabError(f"The lab cannot take a connection: {error}") from error


def unreachable(port: int, number: int) -> LabError:
    """Passed on as a network fault, this would become a wrong result."""
    return LabError(f"The lab could not connect to its own port {port}: {os.strerror(number)}")


class Wire:
    incoming: Sink

    def __init__(
        self,
        connection: socket.socket,
        selector: selectors.BaseSelector,
        flush_soon: Callable[["Wire"], None],
        connecting_to: int | None = None,
    ) -> None:
        self._socket = connection
        self._selector = selector
        self._flush_soon = flush_soon
        self._connecting_to = connecting_to
        self._unsent = bytearray()
        self._ending = self._resetting = self._closed = False
        self._watched = READ if connecting_to is None else WRITE
        with suppress(OSError):  # macOS refuses this once the other end has gone
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        selector.register(connection, self._watched, self._ready)

    def feed(self, data: bytes) -> None:
        if not self._ending:
            self._unsent += data
            self._flush_soon(self)

    def close(self) -> None:
        if not self._ending:
            self._ending = True
            self._flush_soon(self)

    def reset(self, error: OSError) -> None:
        self._resetting |= not self._ending
        self.close()

    def flush(self) -> None:
        """It never calls a sink."""
        if self._closed or self._connecting_to is not None:
            return
        try:
            if self._unsent:
                del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # the next read finds out too
        if self._ending and not self._unsent:
            self._hang_up()
        elif (wanted := READ | WRITE if self._unsent else READ) != self._watched:
            self._watched = wanted
            self._selector.modify(self._socket, wanted, self._ready)

    def _ready(self, events: int) -> None:
        if self._connecting_to is not None:
            if failure := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise unreachable(self._connecting_to, failure)
            self._connecting_to = None
        if events & WRITE:
            self.flush()
        if events & READ and not self._closed:
            self._read()

    def _read(self) -> None:
        try:
            data = self._socket.recv(_READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            self._hang_up()
            self.incoming.reset(connection_reset())
            return
        if data:
            self.incoming.feed(data)
        else:
            self._hang_up()
            self.incoming.close()

    def _hang_up(self) -> None:
        self._ending = self._closed = True
        if self._resetting:
            with suppress(OSError):
                self._socket.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
        self._selector.unregister(self._socket)
        self._socket.close()
