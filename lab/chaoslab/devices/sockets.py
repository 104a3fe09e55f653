"""The network as an app sees it: sockets on the link, which wait while the app is suspended."""

import trio

from chaoslab.devices.clock import AppClock
from chaoslab.devices.process import CURRENT_EXCHANGE
from chaoslab.network.exposure import ConnectionUse
from chaoslab.network.link import Link
from chaoslab.runtime.streams import Inbox


class _Incoming(Inbox):
    is_open = False

    def open(self) -> None:
        self.is_open = True
        self._reader.wake()

    async def wait_until_settled(self) -> None:
        """Waits until the connection has opened, or failed to."""
        while not (self.is_open or self.ended):
            await self.wait_for_change()


class LinkSocket:
    """An app's end of one TCP connection across the link."""

    __slots__ = (
        "_clock", "_incoming", "_outgoing", "_reader_clock", "_registry", "_stack_clock", "_usage",
    )  # fmt: skip

    def __init__(
        self, link: Link, clock: AppClock, stack_clock: AppClock, registry: list["LinkSocket"]
    ) -> None:
        self._clock = self._reader_clock = clock
        self._stack_clock = stack_clock
        self._incoming = _Incoming()
        entry = CURRENT_EXCHANGE.get()
        self._usage = ConnectionUse(entry)
        self._outgoing = link.connect(self._incoming, self._incoming.open, usage=self._usage)
        if entry:
            entry.use(self._usage)
        self._registry = registry
        registry.append(self)

    async def wait_until_open(self) -> None:
        await self._incoming.wait_until_settled()
        await self._clock.running()
        if self._incoming.ended:
            await self._incoming.receive()  # raises the error, if there is one
            raise ConnectionResetError("connection closed")

    @property
    def readable(self) -> bool:
        return self._incoming.readable

    @property
    def delivered(self) -> int:
        return self._outgoing.delivered

    def begin_request(self, stream: int | None) -> None:
        entry = CURRENT_EXCHANGE.get()
        self._usage.carry(entry, stream)
        if entry:
            entry.use(self._usage)
        if stream is not None:  # the stack reads a shared connection itself
            self._reader_clock = self._stack_clock

    async def wait_for_app(self) -> None:
        await self._clock.running()

    def note_resend(self) -> None:
        if entry := CURRENT_EXCHANGE.get():
            entry.note_resend()

    def send(self, data: bytes) -> None:
        self._outgoing.feed(data)

    async def receive(self) -> bytes:
        while not self._incoming.readable:
            await self._incoming.wait_for_change()
        await self._reader_clock.running()
        await trio.lowlevel.checkpoint_if_cancelled()
        return self._incoming.take()

    def close(self) -> None:
        self._outgoing.close()
        self._incoming.close()
        if self in self._registry:
            self._registry.remove(self)


class AppNetwork:
    """The sockets of an app."""

    __slots__ = ("_clock", "_link", "_sockets", "_stack_clock")

    def __init__(self, link: Link, clock: AppClock, stack_clock: AppClock) -> None:
        self._link = link
        self._clock, self._stack_clock = clock, stack_clock
        self._sockets: list[LinkSocket] = []

    async def connect(self, origin: str) -> LinkSocket:
        """Opens a connection to the gateway, which finds the origin by the Host header."""
        await trio.lowlevel.checkpoint()
        await self._clock.running()
        socket = LinkSocket(self._link, self._clock, self._stack_clock, self._sockets)
        try:
            await socket.wait_until_open()
        except BaseException:
            socket.close()
            raise
        return socket

    def close_all(self) -> None:
        """Closes every socket, as the system does for a process that has died."""
        for socket in list(self._sockets):
            socket.close()
