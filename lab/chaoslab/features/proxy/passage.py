"""One connection of the app's, from its socket to the target's."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import trio

from chaoslab.features.proxy.exchange import Exchange, Observers
from chaoslab.features.proxy.flow import Flow, Hooks
from chaoslab.features.proxy.tap import Tap
from chaoslab.features.proxy.translator import translate
from chaoslab.gateway.gateway import Gateway
from chaoslab.gateway.upstream import ResponseHandler, ResponseObserver, Translation, Upstream
from chaoslab.network.exposure import ConnectionUse
from chaoslab.network.route import DeviceRoute
from chaoslab.runtime.sockets import dial_with, pump
from chaoslab.runtime.streams import Inbox, Sink, connection_reset
from chaoslab.systems.target.network import open_stream
from chaoslab.systems.target.system import REUSE_WITHIN_S
from chaoslab_clients.http.events import RequestHead
from chaoslab_reports.proxy.history import Ending

# Offline, a connection is refused only after this, so that its request can be counted.
_HEAR_OUT_S = 0.25


@dataclass(frozen=True)
class Way:
    """What the passages share. Connections to the target outlive them, in `nursery`."""

    route: DeviceRoute
    gateway: Gateway
    observers: Observers
    nursery: trio.Nursery


class Passage:
    """It is the meter of the app's socket."""

    def __init__(self, way: Way, stream: trio.SocketStream) -> None:
        self._way = way
        self._stream = stream
        self._target = way.observers.jobs.target
        self._tap = Tap(way.observers)
        self._to_app = Inbox()
        self._flow = Flow()
        self._usage = ConnectionUse()
        self._unsent = bytearray()  # until the link's handshake is done
        self._open = False
        self._ending: Ending | None = None
        self._at_gateway: Exchange | None = None
        host, port = stream.socket.getsockname()[:2]
        self._own_host = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    async def carry(self) -> None:
        route = self._way.route
        from_link = Hooks(self._to_app.feed, self._closed_by_link, self._reset_by_link)
        try:
            self._link: Sink = route.link.connect(
                from_link, self._opened, self._accept, self._usage
            )
        except ConnectionAbortedError as offline:
            with trio.move_on_after(_HEAR_OUT_S), suppress(trio.BrokenResourceError):
                self._tap.sent(bytes(await self._stream.receive_some()))
            self._link = Inbox()
            self._reset_by_link(offline)
        from_app = Hooks(self._read, self._closed_by_app, lambda error: self._closed_by_app())
        await pump(self._stream, self._to_app, from_app, self)
        self._link.close()
        self._tap.closed(self._ending or "cut")

    async def wait_for_room(self) -> None:
        # A fault that this very request set off is in force before the request leaves.
        await self._way.observers.director.settled()
        self._send()
        while len(self._tap.unanswered) > 1 or self._flow.full_going_up:
            await self._flow.moved()

    def written(self, data: bytes) -> None:
        self._tap.received(data)
        self._flow.reached_app(data)
        self._note_usage()

    def _translate(self, head: RequestHead, handler: ResponseHandler) -> Translation:
        self._at_gateway = self._tap.on_their_way.pop(head.stream, None)
        return translate(head, handler, self._target.origin, self._own_host)

    def _read(self, data: bytes) -> None:
        self._tap.sent(data)
        self._unsent += data
        self._flow.left_app(data)
        self._note_usage()

    def _note_usage(self) -> None:
        """Tells the link whose bytes it carries. One that is not about a job counts for nothing."""
        if self._tap.unanswered:
            self._usage.exchange = self._tap.unanswered[0]
            self._usage.carry(self._usage.exchange)

    def _opened(self) -> None:
        self._open = True
        self._send()

    def _send(self) -> None:
        if self._open and self._unsent:
            self._link.feed(bytes(self._unsent))
            self._unsent.clear()

    def _closed_by_app(self) -> None:
        self._ending = self._ending or "abandoned"

    def _closed_by_link(self) -> None:
        self._ending = self._ending or "answered"
        self._to_app.close()

    def _reset_by_link(self, error: OSError) -> None:
        self._ending = self._ending or "cut"
        self._to_app.reset(connection_reset())

    def _accept(self, to_link: Sink) -> Sink:
        behind = Upstream(self._dial, self._witness, REUSE_WITHIN_S, translate=self._translate)
        return self._flow.around(lambda sink: self._way.gateway.accept(0, sink, behind), to_link)

    def _witness(self, device: int, head: RequestHead, body: bytes) -> ResponseObserver | None:
        return self._at_gateway.watch() if self._at_gateway else None

    def _dial(self, first: RequestHead, incoming: Sink) -> Sink:
        exchange = self._at_gateway

        def unreachable(error: OSError) -> None:
            if exchange:
                exchange.record.reached_target = False
            self._way.observers.journal.doubt(f"the gateway could not reach the target: {error}")

        connect = partial(open_stream, self._target, self._target.origin)
        flow = self._flow
        flow.to_target = dial_with(self._way.nursery, connect, incoming, unreachable, flow)
        return flow.to_target
