"""A real app, seen from outside, as the `Device` of a run, and the connections that it opens."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import trio

from chaoslab.devices.traffic import TrafficReader
from chaoslab.engines.fault_scheduler import FaultScheduler
from chaoslab.features.proxy.exchange import AppExchange
from chaoslab.features.proxy.system import ProxiedTarget
from chaoslab.features.proxy.tls import Certificate, opens_with_tls, why_tls_failed
from chaoslab.features.proxy.translator import translate
from chaoslab.gateway.buffering import MOST_HELD_BYTES
from chaoslab.gateway.gateway import KEEP_ALIVE_S
from chaoslab.gateway.upstream import ResponseHandler, ResponseObserver, Translation, Upstream
from chaoslab.interfaces import Device
from chaoslab.network.exposure import ConnectionUse
from chaoslab.network.route import DeviceRoute
from chaoslab.runtime.sockets import dial_with, pump
from chaoslab.runtime.streams import CallbackSink, Dial, Inbox, Sink, connection_reset
from chaoslab.systems.target.network import open_stream
from chaoslab_clients.http.events import Data, Headers, RequestHead, ResponseHead
from chaoslab_clients.http.http1 import Http1Server
from chaoslab_clients.stacks import HttpVersion
from chaoslab_reports.history.events import Doubted, RequestEnding
from chaoslab_reports.wording import counted

# Offline, a connection is refused only after this, so that its request can be counted.
_HEAR_OUT_S = 0.25
_LONG_WAIT_S = 1.0  # an app that leaves a handshake sooner has not timed out
_NEEDS_TLS = b"This port of chaoslab proxy speaks TLS: use https://\n"
# Node, and OkHttp at a wrong host name, send no alert. Nor does a browser with one to spare.
_LEFT_UNSAID = (
    "a client began TLS and left without a request; it may not trust the certificate, or its names"
)
# Each way. It is more than the link's TCP window, so it bounds memory and not speed.
_MOST_IN_FLIGHT_BYTES = 1 << 20
# On HTTP/2, to stop reading for one slow upload holds up every stream and ping, so it comes later.
_MOST_UPLOADING_BYTES = 16 << 20


def authority(host: str, port: int) -> str:
    """A host and a port, as a URL has them."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class RealApp(Device):
    """All that connects to the proxy. The lab can neither tap it nor see its screen."""

    def __init__(
        self,
        route: DeviceRoute,
        system: ProxiedTarget,
        faults: FaultScheduler,
        listeners: list[trio.SocketListener],
        certificate: Certificate | None,
        user_agent: str,
    ) -> None:
        super().__init__(0, route, system.recorder)
        self.system, self.faults, self.certificate = system, faults, certificate
        self.user_agent = re.compile(user_agent)  # of the connections that get TCP keep-alives
        self.serving = trio.CancelScope()
        self._listeners = listeners
        self.requests = self.connections = 0
        self.protocols: set[HttpVersion] = set()  # that it has made a request in
        # Since when it has waited for a TLS connection, before which it can send no request.
        self.connecting_since: float | None = None
        self.unarrived_submits: dict[AppExchange, ConnectionUse] = {}  # not yet at the gateway

    async def run(self) -> None:
        async def carry(stream: trio.SocketStream) -> None:
            await _ProxyConnection(self, stream).carry()

        with self.serving:
            await trio.serve_listeners(carry, self._listeners)

    def signal_return(self) -> None:
        """Does nothing: a proxy cannot make the system tell the app that it is online again."""

    def submits_on_their_way(self) -> int:
        """How many have yet to reach the gateway. One may arrive after the app has given up."""
        live, submits = self.route.link.live_uses(), self.unarrived_submits.items()
        return sum(each.is_open or (each.outlives_app and use in live) for each, use in submits)

    def latest(self) -> Iterator[Doubted]:
        """What would be in doubt if the run ended now."""
        now = self.system.recorder.now()
        if count := self.submits_on_their_way():
            reason = f"{counted(count, 'submit')} had yet to reach the target, and might make a job"
            yield Doubted(now, reason, "nothing")
        if self.connecting_since is not None and now - self.connecting_since > _LONG_WAIT_S:
            reason = "the app's last connection never opened, so a submit may have gone unseen"
            yield Doubted(now, reason, "nothing")

    def record_end(self) -> None:
        super().record_end()
        for event in self.latest():
            self.system.recorder.add(event)


class _ProxyConnection:
    """One connection of the app's, from its socket to the target's. It paces the app's socket."""

    def __init__(self, app: RealApp, stream: trio.SocketStream) -> None:
        self._app, self._system, self._stream = app, app.system, stream
        self._usage = ConnectionUse()
        app.connections += 1
        self._number = app.connections
        self._reader = TrafficReader(self._begin_exchange, partial(app.system.say, "warning"))
        self._on_their_way: dict[int, AppExchange] = {}  # to the gateway, by stream
        self._to_app = Inbox()
        self._flow = _Backpressure()
        self._unsent = bytearray()  # until the link's handshake is done
        self._open = self._reaches_portal = False
        self._ending: RequestEnding | None = None
        self._at_gateway: AppExchange | None = None
        self._own_host = authority(*stream.socket.getsockname()[:2])
        self._open_or_failed = trio.Event()
        self._awaits_first_byte = False  # after a TLS handshake

    async def carry(self) -> None:
        certificate = self._app.certificate
        if certificate and not await self._begins_with_tls():
            return
        from_link = CallbackSink(self._to_app.feed, self._closed_by_link, self._reset_by_link)
        offline = None
        try:
            self._link: Sink = self._app.route.link.connect(
                from_link, self._opened, self._accept, self._usage, self._intercepted
            )
        except ConnectionAbortedError as error:
            self._link, offline = Inbox(), error
            self._open_or_failed.set()
        if stream := await self._shake_hands(certificate) if certificate else self._stream:
            if offline:
                await self._hear_out(stream)
                self._reset_by_link(offline)
            from_app = CallbackSink(self._read, self._closed_by_app, self._reset_by_app)
            await pump(stream, self._to_app, from_app, self)
        self._link.close()
        self._reader.closed(self._ending or "cut")

    async def _begins_with_tls(self) -> bool:
        """Whether the app has begun a handshake. If it speaks plain HTTP, it is told not to."""
        with trio.move_on_after(KEEP_ALIVE_S), suppress(trio.BrokenResourceError):
            is_tls = await opens_with_tls(self._stream)
            if is_tls is not False:
                return bool(is_tls)
            self._system.say("warning", "a client spoke without TLS; its address must be https://")
            reply = bytearray()
            headers = Headers.of({"Content-Type": "text/plain", "Connection": "close"})
            Http1Server(reply.extend).send(ResponseHead(0, 400, headers), Data(0, _NEEDS_TLS))
            await self._stream.send_all(reply)
            await self._stream.send_eof()
            async for _ in self._stream:  # to close on an unread request would reset the reply
                pass
        return False

    async def _shake_hands(self, certificate: Certificate) -> trio.abc.Stream | None:
        """The stream to carry, or None if the handshake fails.

        It waits for the link's own handshake. An app on HTTP/2 would otherwise keep a connection
        that has not opened, and the requests that it gave up there would all arrive later.
        """
        app, now = self._app, self._system.recorder.now
        began = now()
        if app.connecting_since is None:
            app.connecting_since = began
        await self._open_or_failed.wait()
        if self._to_app.ended:
            return self._stream  # to be reset
        stream = trio.SSLStream(self._stream, certificate.for_app, server_side=True)
        try:
            with trio.fail_after(KEEP_ALIVE_S):
                await stream.do_handshake()
        except (trio.BrokenResourceError, trio.TooSlowError) as error:
            reason = why_tls_failed(error)
            if reason or now() - began < _LONG_WAIT_S:
                app.connecting_since = None
            else:
                reason = (
                    "a client left a slow handshake; it timed out, or distrusts the certificate"
                )
            self._system.say("warning", reason or _LEFT_UNSAID)
            return None
        app.connecting_since, self._awaits_first_byte = None, True
        return stream

    async def _hear_out(self, stream: trio.abc.Stream) -> None:
        with trio.move_on_after(_HEAR_OUT_S), suppress(trio.BrokenResourceError):
            while not self._reader.unanswered and (data := await stream.receive_some()):
                self._reader.sent(bytes(data))

    async def wait_for_room(self) -> None:
        # A fault that this very request set off is in force before the request leaves.
        await self._app.faults.catch_up()
        self._send()
        while self._must_wait():
            await self._flow.moved()

    def written(self, data: bytes) -> None:
        self._reader.received(data)
        self._flow.reached_app(data)
        self._note_turn()

    def _must_wait(self) -> bool:
        if self._reader.http == "2":
            return self._flow.going_up > _MOST_UPLOADING_BYTES
        pipelined = len(self._reader.unanswered) > 1
        return pipelined or self._flow.going_up > _MOST_IN_FLIGHT_BYTES

    def _begin_exchange(self, head: RequestHead, http: HttpVersion) -> AppExchange:
        app = self._app
        app.requests += 1
        if http not in app.protocols:
            app.protocols.add(http)
            self._system.say(
                "note", f"the app speaks HTTP/{http}" + " too" * (len(app.protocols) > 1)
            )
        exchange = AppExchange(
            str(app.requests), head, app, self._system, http=http, connection=self._number
        )
        exchange.reaches_portal = self._reaches_portal
        # Keep-alives that the app does not have could rescue it from a dead connection.
        self._usage.keeps_alive = bool(app.user_agent.search(head.headers.get("user-agent", "")))
        self._on_their_way[head.stream] = exchange
        if http == "2" and exchange.is_open:
            self._usage.carry(exchange, head.stream)
        if exchange.route == "submit" and not self._reaches_portal:
            app.unarrived_submits[exchange] = self._usage
        return exchange

    def _note_if_dead(self) -> None:
        """Tells the requests that are on their way, if they can never arrive."""
        seems_open = self._open and not self._to_app.ended
        link = self._app.route.link
        if self._on_their_way and seems_open and self._usage not in link.live_uses():
            for exchange in self._on_their_way.values():
                exchange.met_dead_connection()

    def _translate(self, head: RequestHead, handler: ResponseHandler) -> Translation:
        self._at_gateway = self._on_their_way.pop(head.stream, None)
        if self._at_gateway:
            self._app.unarrived_submits.pop(self._at_gateway, None)
            if self._reader.http == "2":
                handler = _MeteredAnswer(handler, self._at_gateway, self._flow)
        scheme = "https" if self._app.certificate else "http"
        return translate(head, handler, self._system.target.origin, scheme, self._own_host)

    def _read(self, data: bytes) -> None:
        self._awaits_first_byte = False
        self._note_if_dead()  # before the app can take a request back
        self._reader.sent(data)
        self._unsent += data
        self._flow.left_app(data)
        self._note_turn()

    def _note_turn(self) -> None:
        """Tells the link whose turn it is on HTTP/1.1, where requests may be pipelined."""
        first = next(iter(self._reader.unanswered.values()), None)
        if self._reader.http == "1.1" and first and first is not self._usage.exchanges.get(None):
            self._usage.carry(first)

    def _opened(self) -> None:
        self._open = True
        self._open_or_failed.set()
        self._send()

    def _send(self) -> None:
        if self._open and self._unsent:
            self._link.feed(bytes(self._unsent))
            self._unsent.clear()
            self._note_if_dead()

    def _closed_by_app(self) -> None:
        if self._awaits_first_byte and not self._ending:
            self._system.say("note", _LEFT_UNSAID)
        self._note_if_dead()
        self._ending = self._ending or "abandoned"

    def _reset_by_app(self, error: OSError) -> None:
        if reason := why_tls_failed(error):
            self._awaits_first_byte = False
            self._system.say("warning", reason)
        self._closed_by_app()

    def _closed_by_link(self) -> None:
        self._ending = self._ending or "answered"
        self._to_app.close()

    def _reset_by_link(self, error: OSError) -> None:
        self._ending = self._ending or "cut"
        self._to_app.reset(connection_reset())
        self._open_or_failed.set()

    def _accept(self, to_link: Sink) -> Sink:
        upstream = Upstream(
            self._dial,
            self._observe,
            self._system.balancer.reuse_within,
            translate=self._translate,
            operation_of=self._operation_of,
        )
        return self._flow.around(
            lambda sink: self._system.gateway.accept(0, sink, upstream), to_link
        )

    def _intercepted(self, portal: Dial) -> Dial:
        self._reaches_portal = True
        return partial(self._flow.around, portal)

    def _operation_of(self, device: int, head: RequestHead) -> str | None:
        exchange = self._on_their_way.get(head.stream)
        return exchange.operation if exchange else None

    def _observe(self, device: int, head: RequestHead, body: bytes) -> ResponseObserver | None:
        return self._at_gateway.forwarded() if self._at_gateway else None

    def _dial(self, device: int, first: RequestHead, incoming: Sink) -> Sink:
        system, flow, exchange = self._system, self._flow, self._at_gateway

        def unreachable(error: OSError) -> None:
            if exchange:
                exchange.undelivered()
            system.doubt(f"the gateway could not reach the target: {error}")

        replica = system.balancer.replica_for(device, first)
        connect = partial(open_stream, system.target, system.target.origin, replica)
        flow.to_targets.append(dial_with(system.nursery, connect, incoming, unreachable, flow))
        return flow.to_targets[-1]


class _Backpressure:
    """Counts the bytes between the app's socket and the target's, so neither floods the link.

    On HTTP/2 the app may also stop reading one stream. Then only that stream's answer waits.
    """

    def __init__(self) -> None:
        self.to_targets: list[Inbox] = []
        self.last_fed: _MeteredAnswer | None = None
        self._going_up = self._going_down = 0
        self._gateway_closed = False
        self._waiting = trio.lowlevel.ParkingLot()

    @property
    def going_up(self) -> int:
        self.to_targets = [each for each in self.to_targets if not each.ended]
        return self._going_up + sum(each.backlog for each in self.to_targets)

    async def moved(self) -> None:
        await self._waiting.park()

    def left_app(self, data: bytes) -> None:
        self._going_up += len(data)

    def reached_app(self, data: bytes) -> None:
        self._going_down -= len(data)
        self._waiting.unpark_all()

    async def wait_for_room(self) -> None:
        # A target's socket asks just after it was read, so the answer last fed is its own.
        answer, self.last_fed = self.last_fed, None
        while not self._gateway_closed and (
            self._going_down > _MOST_IN_FLIGHT_BYTES or (answer and answer.is_far_ahead)
        ):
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

        gateway = accept(CallbackSink(going_down, closed, to_link.reset))
        return CallbackSink(arrived, gateway.close, gateway.reset)


class _MeteredAnswer:
    """A `ResponseHandler` that knows how much of the answer has yet to reach the app."""

    def __init__(self, to_app: ResponseHandler, exchange: AppExchange, flow: _Backpressure) -> None:
        self._to_app, self._exchange, self._flow = to_app, exchange, flow
        self._fed = 0
        self._has_ended = False

    @property
    def is_far_ahead(self) -> bool:
        unread = self._fed - self._exchange.received_bytes
        is_over = self._has_ended or self._exchange.ending
        return not is_over and unread > MOST_HELD_BYTES + _MOST_IN_FLIGHT_BYTES

    def began(self, head: ResponseHead) -> None:
        self._to_app.began(head)

    def continued(self, data: bytes) -> None:
        self._fed += len(data)
        self._flow.last_fed = self
        self._to_app.continued(data)

    def ended(self) -> None:
        self._has_ended = True  # and its connection to the target may carry another request
        self._to_app.ended()

    def broke(self) -> None:
        self._to_app.broke()
