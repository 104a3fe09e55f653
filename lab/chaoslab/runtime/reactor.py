"""A scheduler that also serves the lab's own sockets, all from one task.

Two tasks for each socket, and their wake-ups, cost more than the traffic itself.
"""

import errno
import selectors
import socket
from collections.abc import Callable
from functools import partial

import trio

from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.socket_sink import READ, Wire, accept_all, open_listener, unreachable
from chaoslab.runtime.sockets import LOOPBACK
from chaoslab.runtime.streams import Dial, Inbox, Sink

_ROUNDS = 8  # a packet crosses a relayed link in a chain of actions with no delay


class Reactor(Scheduler):
    def __init__(self, now: Callable[[], float]) -> None:
        super().__init__(now)
        self._selector = selectors.DefaultSelector()
        self._unflushed: dict[Wire, None] = {}  # a set that keeps its order
        self._in_turn = self._stopped = False

    async def run(self) -> None:
        """Until cancelled, which closes every socket and tells no sink."""
        try:
            while True:
                with trio.move_on_after(max(0.0, self.next_due() - self.now())) as self._sleep:
                    await trio.lowlevel.wait_readable(self._selector.fileno())
                self._sleep = None
                self._turn()
        finally:
            self._stopped = True
            for key in self._selector.get_map().values():
                assert isinstance(key.fileobj, socket.socket)
                key.fileobj.close()
            self._selector.close()

    def dial(self, port: int, incoming: Sink, host: str = LOOPBACK) -> Sink:
        """To another part of the lab. What is written before it has connected waits."""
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
        wire = Wire(connection, self._selector, self._flush_soon, connecting_to=port)
        wire.incoming = incoming
        return wire

    def listen(self, dial: Dial) -> int:
        """A port on loopback, whose connections go to whatever `dial` reaches."""
        listener = open_listener((LOOPBACK, 0))
        self._selector.register(listener, READ, partial(self._accept, listener, dial))
        return int(listener.getsockname()[1])

    def answer(self, connection: socket.socket, dial: Dial, already_read: bytes = b"") -> None:
        if self._stopped:
            connection.close()
            return
        connection.setblocking(False)
        wire = Wire(connection, self._selector, self._flush_soon)
        wire.incoming = dial(wire)
        if already_read:
            wire.incoming.feed(already_read)

    def _flush_soon(self, wire: Wire) -> None:
        """Writes made together leave together, and so share a segment on the link."""
        if not (self._in_turn or self._unflushed):
            self.after(0, lambda: None)
        self._unflushed[wire] = None

    def _turn(self) -> None:
        self._in_turn = True
        for key, events in self._selector.select(0):
            key.data(events)
        for _ in range(_ROUNDS):
            if self.next_due() > self.now():
                break
            self.run_due()
        self._in_turn = False
        for wire in self._unflushed:
            wire.flush()
        self._unflushed.clear()

    def _accept(self, listener: socket.socket, dial: Dial, events: int) -> None:
        for connection in accept_all(listener):
            self.answer(connection, dial)
