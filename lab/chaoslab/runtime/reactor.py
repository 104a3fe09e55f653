"""A scheduler that also serves the lab's own sockets, all from one task.

Two tasks for each socket, and their wake-ups, cost more than the traffic itself.
"""

import errno
import os
import selectors
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import trio

from chaoslab.errors import LabError
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.sockets import LOOPBACK
from chaoslab.runtime.streams import Dial, Inbox, Sink, connection_reset
from chaoslab.runtime.timers import running

_ROUNDS = 8  # a packet crosses a relayed link in a chain of actions with no delay


READ, WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE
_READ_BYTES = 1 << 16
_BACKLOG = 0xFFFF  # the system cuts it to its own limit


def open_listener(address: tuple[str, int]) -> socket.socket:
    listener = socket.create_server(address, backlog=_BACKLOG)
    listener.setblocking(False)
    return listener


def accept_all(listener: socket.socket) -> Iterator[socket.socket]:
    """Accepts every waiting connection.

    One for each turn of a busy loop would leave a queue that no watch on lag can see.
    """
    while True:
        try:
            yield listener.accept()[0]
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError as error:
            # To wait for a free file, as servers do, would pass for network delay.
            raise LabError(f"The lab cannot take a connection: {error}") from error


def unreachable(port: int, number: int) -> LabError:
    """The error for one of the lab's own ports. Passed on as a fault, it would bend results."""
    return LabError(f"The lab could not connect to its own port {port}: {os.strerror(number)}")


class SocketSink:
    """A socket as a sink, driven by a selector and not by tasks."""

    incoming: Sink

    def __init__(
        self,
        connection: socket.socket,
        selector: selectors.BaseSelector,
        flush_soon: Callable[["SocketSink"], None],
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
        """Sends what it can. It never calls a sink."""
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


class Reactor(Scheduler):
    """A scheduler that listens and dials on real sockets too."""

    def __init__(self, now: Callable[[], float]) -> None:
        super().__init__(now)
        self._selector = selectors.DefaultSelector()
        self._unflushed: dict[SocketSink, None] = {}  # a set that keeps its order
        self._in_turn = self._stopped = False

    async def run(self) -> None:
        """Serves until cancelled, which closes every socket and tells no sink."""
        try:
            with running(self):
                while True:
                    await trio.lowlevel.wait_readable(self._selector.fileno())
                    self._in_turn = True
                    for key, events in self._selector.select(0):
                        key.data(events)
                    self.run_due()
        finally:
            self._stopped = True
            for key in self._selector.get_map().values():
                assert isinstance(key.fileobj, socket.socket)
                key.fileobj.close()
            self._selector.close()

    def run_due(self) -> float:
        """Ends a turn: runs the actions that are due, and sends what has been written."""
        self._in_turn = True
        for _ in range(_ROUNDS):
            if (due := super().run_due()) > self.now():
                break
        self._in_turn = False
        for sink in self._unflushed:
            sink.flush()
        self._unflushed.clear()
        return due

    def dial(self, port: int, incoming: Sink, host: str = LOOPBACK) -> Sink:
        """Connects to another part of the lab. What is written meanwhile waits."""
        if self._stopped:
            return Inbox()
        try:
            connection = socket.socket()
        except OSError as error:
            raise unreachable(port, error.errno or 0) from error
        connection.setblocking(False)
        if (failure := connection.connect_ex((host, port))) not in (0, errno.EINPROGRESS):
            connection.close()
            raise unreachable(port, failure)
        sink = SocketSink(connection, self._selector, self._flush_soon, connecting_to=port)
        sink.incoming = incoming
        return sink

    def listen(self, dial: Dial) -> int:
        """Opens a port on loopback, whose connections go to whatever `dial` reaches."""
        listener = open_listener((LOOPBACK, 0))
        self._selector.register(listener, READ, partial(self._accept, listener, dial))
        return int(listener.getsockname()[1])

    def _flush_soon(self, sink: SocketSink) -> None:
        """Puts a flush off to the end of the turn, so that writes share a segment on the link."""
        if not (self._in_turn or self._unflushed):
            self.after(0, lambda: None)
        self._unflushed[sink] = None

    def _accept(self, listener: socket.socket, dial: Dial, events: int) -> None:
        for connection in accept_all(listener):
            connection.setblocking(False)
            sink = SocketSink(connection, self._selector, self._flush_soon)
            sink.incoming = dial(sink)
