"""The network as an app sees it: sockets on the link, which wait while the app is suspended."""

import trio

from chaoslab.devices.clock import AppClock
from chaoslab.devices.process import CURRENT_EXCHANGE
from chaoslab.network.exposure import ConnectionUse
from chaoslab.network.link import Link
from chaoslab.runtime.streams import Inbox


class _Incoming(Inbox):
    def __init__(self) -> None:
        super().__init__()
        self.settled = trio.Event()  # the connection has opened, or failed to

    def close(self) -> None:
        super().close()
        self.settled.set()


class LinkSocket:
    """An app's end of one TCP connection across the link."""

    def __init__(
        self, link: Link, clock: AppClock, stack_clock: AppClock, registry: dict["LinkSocket", None]
    ) -> None:
        self._clock = self._reader_clock = clock
        self._stack_clock = stack_clock
        self._incoming = _Incoming()
        entry = CURRENT_EXCHANGE.get()
        self._usage = ConnectionUse(entry)
        self._outgoing = link.connect(self._incoming, self._incoming.settled.set, usage=self._usage)
        if entry:
            entry.use(self._usage)
        self._registry = registry
        registry[self] = None

    async def wait_until_open(self) -> None:
        await self._incoming.settled.wait()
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
        await self._incoming.wait_until_readable()
        await self._reader_clock.running()
        await trio.lowlevel.checkpoint_if_cancelled()
        return self._incoming.take()

    def close(self) -> None:
        self._outgoing.close()
        self._incoming.close()
        self._registry.pop(self, None)


class AppNetwork:
    """The sockets of an app."""

    def __init__(self, link: Link, clock: AppClock, stack_clock: AppClock) -> None:
        self._link = link
        self._clock, self._stack_clock = clock, stack_clock
        self._sockets: dict[LinkSocket, None] = {}  # a set that keeps its order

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
