"""A real app, seen from outside, as the `Device` of a run, and the connections that it opens."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import trio
from wsproto import ConnectionType, events
from wsproto.connection import Connection, ConnectionState

from chaoslab.engines.fault_scheduler import FaultScheduler
from chaoslab.features.proxy.exchange import AppExchange
from chaoslab.features.proxy.system import ProxiedTarget
from chaoslab.features.proxy.translator import translate
from chaoslab.gateway.upstream import ResponseHandler, ResponseObserver, Translation, Upstream
from chaoslab.interfaces import Device
from chaoslab.network.exposure import ConnectionUse
from chaoslab.network.route import DeviceRoute
from chaoslab.runtime.sockets import dial_with, pump
from chaoslab.runtime.streams import Dial, Inbox, Sink, connection_reset
from chaoslab.systems.target.network import open_stream
from chaoslab.systems.target.system import REUSE_WITHIN_S
from chaoslab_clients.http.events import Data, ProtocolError, RequestHead, ResponseHead
from chaoslab_clients.http.http1 import RequestReader, ResponseReader
from chaoslab_clients.http.messages import MAX_BODY_BYTES
from chaoslab_reports.history.events import Doubted, RequestEnding
from chaoslab_reports.wording import counted

# Offline, a connection is refused only after this, so that its request can be counted.
_HEAR_OUT_S = 0.25
# Each way. It is more than the link's TCP window, so it bounds memory and not speed.
_MOST_IN_FLIGHT_BYTES = 1 << 20


def authority(socket: trio.socket.SocketType) -> str:
    """The socket's own host and port, as a URL has them."""
    host, port = socket.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class RealApp(Device):
    """All that connects to the proxy. The lab can neither tap it nor see its screen."""

    def __init__(
        self,
        route: DeviceRoute,
        system: ProxiedTarget,
        faults: FaultScheduler,
        listeners: list[trio.SocketListener],
    ) -> None:
        super().__init__(0, route, system.recorder)
        self.system, self.faults = system, faults
        self.serving = trio.CancelScope()
        self._listeners = listeners
        self.requests = 0
        self.unarrived_submits: dict[AppExchange, ConnectionUse] = {}  # not yet at the gateway

    async def run(self) -> None:
        async def carry(stream: trio.SocketStream) -> None:
            await _ProxyConnection(self, stream).carry()

        with self.serving:
            await trio.serve_listeners(carry, self._listeners)

    def signal_return(self) -> None:
        """Does nothing: a proxy cannot make the system tell the app that it is online again."""

    def begin_exchange(self, head: RequestHead, usage: ConnectionUse) -> AppExchange:
        self.requests += 1
        exchange = AppExchange(str(self.requests), head, self, self.system)
        if exchange.route == "submit":
            self.unarrived_submits[exchange] = usage
        return exchange

    def submits_on_their_way(self) -> int:
        """How many have yet to reach the gateway. One may arrive after the app has given up."""
        live, submits = self.route.link.live_uses(), self.unarrived_submits.items()
        return sum(exchange.is_open or usage in live for exchange, usage in submits)

    def latest(self) -> Iterator[Doubted]:
        """What would be in doubt if the run ended now."""
        if count := self.submits_on_their_way():
            reason = f"{counted(count, 'submit')} had yet to reach the target, and might make a job"
            yield Doubted(self.system.recorder.now(), reason, "nothing")

    def record_end(self) -> None:
        super().record_end()
        for event in self.latest():
            self.system.recorder.add(event)


class _ProxyConnection:
    """One connection of the app's, from its socket to the target's. It paces the app's socket."""

    def __init__(self, app: RealApp, stream: trio.SocketStream) -> None:
        self._app, self._system, self._stream = app, app.system, stream
        self._usage = ConnectionUse()
        self._reader = _TrafficReader(app, self._usage)
        self._to_app = Inbox()
        self._flow = _Backpressure()
        self._unsent = bytearray()  # until the link's handshake is done
        self._open = False
        self._ending: RequestEnding | None = None
        self._at_gateway: AppExchange | None = None
        self._own_host = authority(stream.socket)

    async def carry(self) -> None:
        from_link = _Sink(self._to_app.feed, self._closed_by_link, self._reset_by_link)
        try:
            self._link: Sink = self._app.route.link.connect(
                from_link, self._opened, self._accept, self._usage
            )
        except ConnectionAbortedError as offline:
            with trio.move_on_after(_HEAR_OUT_S), suppress(trio.BrokenResourceError):
                self._reader.sent(bytes(await self._stream.receive_some()))
            self._link = Inbox()
            self._reset_by_link(offline)
        from_app = _Sink(self._read, self._closed_by_app, lambda error: self._closed_by_app())
        await pump(self._stream, self._to_app, from_app, self)
        self._link.close()
        self._reader.closed(self._ending or "cut")

    async def wait_for_room(self) -> None:
        # A fault that this very request set off is in force before the request leaves.
        await self._app.faults.catch_up()
        self._send()
        while len(self._reader.unanswered) > 1 or self._flow.full_going_up:
            await self._flow.moved()

    def written(self, data: bytes) -> None:
        self._reader.received(data)
        self._flow.reached_app(data)
        self._note_usage()

    def _translate(self, head: RequestHead, handler: ResponseHandler) -> Translation:
        self._at_gateway = self._reader.on_their_way.pop(head.stream, None)
        if self._at_gateway:
            self._app.unarrived_submits.pop(self._at_gateway, None)
        return translate(head, handler, self._system.target.origin, self._own_host)

    def _read(self, data: bytes) -> None:
        self._reader.sent(data)
        self._unsent += data
        self._flow.left_app(data)
        self._note_usage()

    def _note_usage(self) -> None:
        """Tells the link whose bytes it carries. One that is not about a job counts for nothing."""
        if self._reader.unanswered:
            self._usage.exchange = self._reader.unanswered[0]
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
        upstream = Upstream(self._dial, self._observe, REUSE_WITHIN_S, translate=self._translate)
        return self._flow.around(
            lambda sink: self._system.gateway.accept(0, sink, upstream), to_link
        )

    def _observe(self, device: int, head: RequestHead, body: bytes) -> ResponseObserver | None:
        return self._at_gateway.forwarded() if self._at_gateway else None

    def _dial(self, first: RequestHead, incoming: Sink) -> Sink:
        system, flow, exchange = self._system, self._flow, self._at_gateway

        def unreachable(error: OSError) -> None:
            if exchange:
                exchange.undelivered()
            system.doubt(f"the gateway could not reach the target: {error}")

        connect = partial(open_stream, system.target, system.target.origin)
        flow.to_target = dial_with(system.nursery, connect, incoming, unreachable, flow)
        return flow.to_target


class _TrafficReader:
    """Follows the bytes on one of the app's sockets, both ways, for each stream's exchange."""

    def __init__(self, app: RealApp, usage: ConnectionUse) -> None:
        self.unanswered: deque[AppExchange] = deque()
        self.on_their_way: dict[int, AppExchange] = {}  # to the gateway, by stream
        self._app, self._usage = app, usage
        self._requests: RequestReader | None = RequestReader()
        self._responses = ResponseReader()
        self._up: _WebSocketReader | None = None
        self._down: _WebSocketReader | None = None

    def sent(self, data: bytes) -> None:
        if self._up:
            self._up.feed(data)
            return
        try:
            for event in self._requests.read(data) if self._requests and data else ():
                if isinstance(event, RequestHead):
                    self._sending = self._app.begin_exchange(event, self._usage)
                    self.unanswered.append(self._sending)
                    self.on_their_way[event.stream] = self._sending
                    self._responses.expect(event)
                elif isinstance(event, Data):
                    self._sending.sent(event.data)
                else:
                    self._sending.sent_all()
        except ProtocolError:
            self._requests = None
            text = "the app sent something that is not plain HTTP/1; is its address https://?"
            self._app.system.say("warning", text)

    def received(self, data: bytes) -> None:
        """Takes what has reached the app, or b"" for a close."""
        with suppress(ProtocolError):  # cut short
            for event in self._responses.read(data) if self.unanswered else ():
                exchange = self.unanswered[0]
                if isinstance(event, ResponseHead):
                    self._answer_began(exchange, event)
                elif not isinstance(event, Data):
                    self.unanswered.popleft().over("answered")
                elif self._down:
                    self._down.feed(event.data)
                elif exchange.inspector:
                    exchange.inspector.continued(event.data)

    def closed(self, ending: RequestEnding) -> None:
        """Ends every exchange. With "answered", the gateway closed the socket in good order."""
        if ending == "answered":
            self.received(b"")  # a body of no stated length ends here
        if self._down and self._down.closed:
            ending = "abandoned" if ending == "cut" else ending
        elif ending == "answered":
            ending = "cut"
        while self.unanswered:
            self.unanswered.popleft().over(ending)

    def _answer_began(self, exchange: AppExchange, head: ResponseHead) -> None:
        reader = exchange.answer_began(head)
        if head.status == 101:
            self._up = _WebSocketReader(ConnectionType.SERVER, reader.app_said, lambda: None)
            self._down = _WebSocketReader(ConnectionType.CLIENT, reader.message, reader.unreadable)


class _WebSocketReader:
    """Puts together the messages that go one way on a WebSocket."""

    def __init__(
        self, reader: ConnectionType, take: Callable[[str], None], too_large: Callable[[], None]
    ) -> None:
        self._frames = Connection(reader)
        self._take = take
        self._too_large = too_large
        self._message = bytearray()
        self.closed = False

    def feed(self, data: bytes) -> None:
        if self.closed or self._frames.state is not ConnectionState.OPEN:
            return
        self._frames.receive_data(data)
        for event in self._frames.events():
            if isinstance(event, events.CloseConnection):
                self.closed = True
            elif isinstance(event, events.Message):
                part = event.data
                if len(self._message) <= MAX_BODY_BYTES:
                    self._message += part.encode() if isinstance(part, str) else part
                if not event.message_finished:
                    continue
                # A binary message is decoded whole, since a character may span two frames.
                message, self._message = self._message, bytearray()
                if len(message) <= MAX_BODY_BYTES:
                    self._take(message.decode(errors="replace"))
                else:
                    self._too_large()


class _Backpressure:
    """Counts the bytes between the app's socket and the target's, so neither floods the link."""

    def __init__(self) -> None:
        self.to_target = Inbox()
        self._going_up = self._going_down = 0
        self._gateway_closed = False
        self._waiting = trio.lowlevel.ParkingLot()

    @property
    def full_going_up(self) -> bool:
        unwritten = 0 if self.to_target.ended else self.to_target.backlog
        return self._going_up + unwritten > _MOST_IN_FLIGHT_BYTES

    async def moved(self) -> None:
        await self._waiting.park()

    def left_app(self, data: bytes) -> None:
        self._going_up += len(data)

    def reached_app(self, data: bytes) -> None:
        self._going_down -= len(data)
        self._waiting.unpark_all()

    async def wait_for_room(self) -> None:
        while self._going_down > _MOST_IN_FLIGHT_BYTES and not self._gateway_closed:
            await self.moved()

    def written(self, data: bytes) -> None:
        self._waiting.unpark_all()

    def around(self, accept: Dial, to_link: Sink) -> Sink:
        """The gateway's end of the connection, with its bytes counted."""

        def going_down(data: bytes) -> None:
            self._going_down += len(data)
            to_link.feed(data)

        def closed() -> None:
            self._gateway_closed = True
            self._waiting.unpark_all()
            to_link.close()

        def arrived(data: bytes) -> None:
            self._going_up -= len(data)
            self._waiting.unpark_all()
            gateway.feed(data)

        gateway = accept(_Sink(going_down, closed, to_link.reset))
        return _Sink(arrived, gateway.close, gateway.reset)


class _Sink(NamedTuple):
    """A sink made of functions."""

    feed: Callable[[bytes], None]
    close: Callable[[], None]
    reset: Callable[[OSError], None]
