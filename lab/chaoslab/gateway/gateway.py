"""The gateway, its connections from devices, and the exchanges that it forwards on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from chaoslab.gateway import ABOUT_HEADER, OPERATION_HEADER
from chaoslab.gateway.buffering import (
    NGINX_BUFFER_BYTES,
    bytes_to_gather,
    ends_with_connection,
    head_size,
)
from chaoslab.gateway.counter import OwnCounter, RequestCounter
from chaoslab.gateway.errors import ErrorAnswer, ErrorRule, When
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.gateway.upstream import Upstream, UpstreamConnection, connect
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import NO_TIMER, Alarm, Scheduler
from chaoslab.runtime.streams import Sink
from chaoslab_clients.http.events import (
    Data,
    EndOfMessage,
    HttpEvent,
    ProtocolError,
    RequestHead,
    ResponseHead,
    ServerCodec,
    StreamReset,
)
from chaoslab_clients.http.http1 import Http1Server
from chaoslab_clients.http.http2 import PREFACE_START, Http2Server
from chaoslab_clients.http.messages import says_it_acted
from chaoslab_reports.history.events import (
    ConnectionClosed,
    ConnectionOpened,
    Disrupted,
    Disruption,
    RequestSeen,
)

KEEP_ALIVE_S = 75.0  # as nginx
GATHERED_BODY_BYTES = 1 << 20  # a longer request is passed on as it comes
UPLOAD_STEP_BYTES = 1 << 16  # and not packet by packet, each of which would wake the server
RECENT_OPERATIONS = 32  # that a connection remembers; a real app's every request is one


class Gateway:
    """A reverse proxy that does no I/O. Its connections share its capacity and its faults.

    A fault gives its index with each call, and the gateway records what it then does in that name.
    """

    def __init__(
        self,
        settings: GatewaySettings,
        upstream: Upstream,
        scheduler: Scheduler,
        recorder: Recorder,
    ) -> None:
        self.settings = self._usual = settings
        self._overrides: dict[object, tuple[int, dict[str, Any]]] = {}
        self.set_by: dict[str, int] = {}  # the fault that each overridden key is from
        self.scheduler = scheduler
        self.upstream = upstream
        self._recorder = recorder
        self._connections: dict[_DeviceConnection, None] = {}  # a set that keeps its order
        self._outages: list[int] = []  # faults
        self._backlogs: list[int] = []  # faults
        self._queue: dict[_Exchange, None] = {}  # a set that keeps its order
        self._error_rules: list[ErrorRule] = []
        self.counter: RequestCounter = OwnCounter()

    def accept(self, device: int, to_device: Sink, upstream: Upstream | None = None) -> Sink:
        """Takes a new connection, perhaps with an upstream of its own, and gives its sink."""
        connection = _DeviceConnection(self, device, to_device, upstream or self.upstream)
        self._connections[connection] = None
        self._recorder.add(ConnectionOpened(self._recorder.now(), device))
        return connection

    def begin_outage(self, fault: int) -> None:
        self._outages.append(fault)
        for connection in list(self._connections):
            connection.cut(502)

    def end_outage(self, fault: int) -> None:
        self._outages.remove(fault)

    @contextmanager
    def draining(self, fault: int) -> Iterator[None]:
        """Drains the connections that are in use now, and at its end cuts those that are left."""
        # One that has had no request yet is as good as new, and nobody could be told of its fate.
        old = [connection for connection in self._connections if connection.used]
        for connection in old:
            connection.drain(fault)
        yield
        for connection in old:
            connection.end_drain(fault)

    @contextmanager
    def queueing(self, fault: int) -> Iterator[None]:
        """Queues requests meanwhile, and then passes on those whose devices still wait."""
        self._backlogs.append(fault)
        yield
        self._backlogs.remove(fault)
        while self._queue and not self._backlogs:
            del self._queue[exchange := next(iter(self._queue))]
            exchange.forward()

    @contextmanager
    def replacing_answers(self, rule: ErrorRule) -> Iterator[None]:
        """Follows the rule meanwhile. Of two that pick one answer, the earlier has it."""
        self._error_rules.append(rule)
        try:
            yield
        finally:
            self._error_rules.remove(rule)

    @contextmanager
    def override(self, fault: int, **changes: Any) -> Iterator[None]:
        """Changes settings for the requests that come meanwhile. Of two changes, the later wins."""
        self._overrides[token := object()] = fault, changes
        try:
            self._apply_overrides()
            yield
        finally:
            del self._overrides[token]
            self._apply_overrides()

    def _apply_overrides(self) -> None:
        overrides = self._overrides.values()
        changes = {key: value for _, each in overrides for key, value in each.items()}
        self.set_by = {key: fault for fault, each in overrides for key in each}
        self.settings = replace(self._usual, **changes)

    def _forget(self, connection: "_DeviceConnection") -> None:
        del self._connections[connection]
        self._recorder.add(ConnectionClosed(self._recorder.now(), connection.device))

    def _admit(
        self, device: int, request: RequestHead, counted_at: float, place: int
    ) -> ErrorAnswer | None:
        """Records the request, and gives the answer to refuse it with, if any."""
        refusal = self._refusal(request, place) or self._injected_error(device, request, "before")
        path, status = request.target.partition("?")[0], refusal.status if refusal else None
        self._recorder.add(RequestSeen(counted_at, device, request.method, path, status))
        return refusal

    def _refusal(self, request: RequestHead, place: int) -> ErrorAnswer | None:
        """A refusal by a setting or an outage. What [proxy] would refuse anyway is no fault's."""
        usual = self._usual
        if self.settings.capacity and place > self.settings.capacity:
            anyway = usual.capacity and place > usual.capacity
            return ErrorAnswer(503, 1, () if anyway else (self.set_by["capacity"],))
        if self._outages:
            return ErrorAnswer(502, faults=tuple(self._outages))
        if not self.settings.websocket and "upgrade" in request.headers:
            return ErrorAnswer(400, faults=(self.set_by["websocket"],) if usual.websocket else ())
        return None

    def _injected_error(self, device: int, request: RequestHead, when: When) -> ErrorAnswer | None:
        # To fail a preflight would keep the request itself from ever being sent.
        for rule in self._error_rules if request.method != "OPTIONS" else ():
            if rule.when == when and rule.picks(device):
                return rule.answer
        return None


class _DeviceConnection:
    """The sink for what a device sends on one connection. It has an exchange for each stream.

    Its first bytes choose the protocol, as ALPN does in a real TLS handshake.
    """

    __slots__ = (
        "_draining", "_exchanges", "_first_bytes", "_keep_alive", "_reading", "_recent",
        "_to_device", "closed", "codec", "device", "gateway", "kept", "upstream", "used",
    )  # fmt: skip

    def __init__(self, gateway: Gateway, device: int, to_device: Sink, upstream: Upstream) -> None:
        self.gateway = gateway
        self.device = device
        self.upstream = upstream
        self.codec: ServerCodec = Http1Server(to_device.feed)
        self.kept: list[UpstreamConnection] = []  # idle, for its next requests
        self.closed = self.used = self._reading = self._draining = False
        self._recent: list[str] = []  # the operations that it has served
        self._first_bytes: bytes | None = b""  # None once the protocol is known
        self._to_device = to_device
        self._exchanges: dict[int, _Exchange] = {}
        self._keep_alive = gateway.scheduler.after(KEEP_ALIVE_S, self._expire)

    def feed(self, data: bytes) -> None:
        if self._first_bytes is not None:
            data = self._choose_protocol(self._first_bytes + data)
        if data and not self.closed:
            holding = self.codec.holds_data
            self.codec.receive(data)
            self._read()
            if holding or self._draining:
                self._rest()

    def drain(self, fault: int) -> None:
        """Takes no new requests, and closes once those that are under way are over."""
        if self._draining:
            return
        self._draining = True
        for exchange in self._exchanges.values():
            exchange.report(fault, "drained")
        busy, recorder = {e.operation for e in self._exchanges.values()}, self.gateway._recorder
        for operation in (each for each in self._recent if each not in busy):
            now = recorder.now()
            recorder.add(Disrupted(now, fault, self.device, operation, "retired", now))
        self.codec.go_away()
        self._rest()

    def end_drain(self, fault: int) -> None:
        """Closes with no answer to what is under way, as when a process is killed."""
        if not self.closed:
            for exchange in self._exchanges.values():
                exchange.report(fault, "cut")
            self.close()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._keep_alive.cancel()
            self._drop_kept()
            for exchange in self._exchanges.values():
                exchange.stop()
            self._to_device.close()
            self.gateway._forget(self)

    def reset(self, error: OSError) -> None:
        self.close()

    def cut(self, status: int) -> None:
        """Drops all its connections to the server, and cuts the exchanges that were on them."""
        self._drop_kept()
        for exchange in list(self._exchanges.values()):
            exchange.cut(status)

    def release(self, stream: int) -> None:
        """Forgets an exchange that is over, and goes on to the next request or closes."""
        operation = self._exchanges.pop(stream).operation
        if operation and operation not in self._recent:
            self._recent.append(operation)
            del self._recent[:-RECENT_OPERATIONS]
        self._rest()

    def _choose_protocol(self, first_bytes: bytes) -> bytes:
        """Gives what there is for the codec, which is nothing until the protocol is known."""
        if len(first_bytes) < len(PREFACE_START):
            self._first_bytes = first_bytes
            return b""
        self._first_bytes = None
        if first_bytes.startswith(PREFACE_START) and not self.closed:
            self.codec = Http2Server(self._to_device.feed)
        return first_bytes

    def _rest(self) -> None:
        """If it has no exchange, waits for the next request, or closes if none can come."""
        if self._exchanges or self.closed:
            return
        if self.codec.has_room or self.codec.holds_data:
            self._keep_alive.cancel()
            self._keep_alive = self.gateway.scheduler.after(KEEP_ALIVE_S, self._expire)
            self._read()
        else:
            self.close()

    def _expire(self) -> None:
        self.codec.go_away()
        self.close()

    def _read(self) -> None:
        if self._reading:
            return  # or a run of refused requests would be a run of nested calls
        self._reading = True
        try:
            while not self.closed and (event := self.codec.next_event()):
                if isinstance(event, RequestHead):
                    self.used = True
                    self._keep_alive.cancel()
                    self._exchanges[event.stream] = _Exchange(self, event)
                elif exchange := self._exchanges.get(event.stream):
                    exchange.take(event)
        except ProtocolError:
            self.close()
        self._reading = False
        for exchange in self._exchanges.values():
            if exchange.receiving:
                exchange.restart_timer()

    def _drop_kept(self) -> None:
        while self.kept:
            self.kept.pop().abandon()


class _Exchange:
    """One request on its way to the server, and the `ResponseHandler` for what comes back."""

    __slots__ = (
        "_answering", "_body", "_came_at", "_cap_timer", "_connection", "_counted",
        "_ends_with_server", "_forwarded", "_gateway", "_gather", "_head_sent", "_held",
        "_held_bytes", "_request", "_scheduler", "_server", "_set_by", "_settings", "_stopped",
        "_stream", "_timer", "_tunnelling", "operation", "receiving",
    )  # fmt: skip

    def __init__(self, connection: _DeviceConnection, request: RequestHead) -> None:
        self.receiving = True  # more of the request is to come
        self.operation = connection.upstream.operation_of(connection.device, request)
        self._connection = connection
        self._gateway = gateway = connection.gateway
        self._settings, self._set_by = gateway.settings, gateway.set_by
        self._scheduler, self._came_at = gateway.scheduler, gateway._recorder.now()
        self._request, self._stream = request, request.stream
        self._body = bytearray()  # what has come of it and not gone on
        self._server: UpstreamConnection | None = None
        self._counted = self._forwarded = self._stopped = False
        self._answering = False  # it has been forwarded, and the response has not ended
        self._head_sent = self._tunnelling = self._ends_with_server = False
        self._held: list[HttpEvent] = []
        self._held_bytes = 0
        self._gather = 0.0
        self._timer, self._cap_timer = Alarm(gateway.scheduler), NO_TIMER

    def take(self, event: HttpEvent) -> None:
        """Takes more of the request from the device, or its word that it has given up."""
        if isinstance(event, StreamReset):
            self._release()
            return
        if not isinstance(event, Data):
            self.receiving = False
        elif self._tunnelling and self._server:
            self._server.send(None, event.data, more=True)
            self.restart_timer()
            return
        else:
            self._body += event.data
        if not self._forwarded:
            if not self.receiving or len(self._body) > GATHERED_BODY_BYTES:
                self._forward_or_queue()
        elif not self.receiving or len(self._body) >= UPLOAD_STEP_BYTES:
            part = self._take_body()
            if self._server:
                self._start_cap()
                self._server.send(None, part, more=self.receiving)
            elif not self.receiving:
                self._release()

    def began(self, head: ResponseHead) -> None:
        # To replace a redirect or a refusal would not be "after the server has acted".
        if says_it_acted(head.status):
            device = self._connection.device
            if error := self._gateway._injected_error(device, self._request, "after"):
                self._answer_for_server(error, "replaced")
                return
        self._tunnelling = head.status == 101
        if not self._tunnelling:
            self._gather = bytes_to_gather(self._settings, head)
            self._ends_with_server = ends_with_connection(self._settings, head)
        head = ResponseHead(self._stream, head.status, head.headers, head.reason)
        self._hold(head, head_size(head) if self._gather == NGINX_BUFFER_BYTES else 0)

    def continued(self, data: bytes) -> None:
        if not self._answering:
            return  # its head was replaced, and a translator had the rest in hand
        over = (self._held_bytes + len(data)) % NGINX_BUFFER_BYTES
        if self._gather == NGINX_BUFFER_BYTES and 0 < over < len(data):
            # Only full buffers go, even if that stops in the middle of an event.
            self._hold(Data(self._stream, data[:-over]), len(data) - over)
            data = data[-over:]
        self._hold(Data(self._stream, data), len(data))

    def ended(self) -> None:
        if not self._answering:
            return
        self._cap_timer.cancel()
        self._held.append(EndOfMessage(self._stream))
        self._pass_on()
        self._answering = False
        if self.receiving:
            # The rest is read and dropped: closing now could reset the answer on its way.
            self._drop_server()
            self.restart_timer()
            return
        if self._server and self._server.reusable:
            self._connection.kept.append(self._server)
        self._server = None
        self._release()

    def broke(self) -> None:
        if self._ends_with_server:
            self._drop_server()
            self.ended()
        else:
            self.cut(502)

    def cut(self, status: int) -> None:
        """Ends a response that is due: with `status` if the device has had nothing of it yet."""
        self._end_with(ErrorAnswer(status))

    def report(self, fault: int | None, how: Disruption, status: int | None = None) -> None:
        recorder, device = self._gateway._recorder, self._connection.device
        recorder.add(
            Disrupted(recorder.now(), fault, device, self.operation, how, self._came_at, status)
        )

    def stop(self) -> None:
        """Lets go of its timers and its server, and tells the device nothing."""
        self._stopped = True
        self._timer.cancel()
        self._cap_timer.cancel()
        self._gateway._queue.pop(self, None)
        self._drop_server()

    def restart_timer(self) -> None:
        seconds = self._settings.idle_timeout if self._answering else KEEP_ALIVE_S
        if seconds and not self._connection.closed:
            action = self._time_out if self._answering else self._abort
            self._timer.set(self._scheduler.now() + seconds, action)
        else:
            self._timer.cancel()

    def _forward_or_queue(self) -> None:
        gateway = self._gateway
        if not gateway._backlogs:
            self.forward()
            return
        self._timer.cancel()
        if self not in gateway._queue:
            gateway._queue[self] = None
            self.report(gateway._backlogs[0], "queued")

    def forward(self) -> None:
        if not self._counted:
            self._counted, now = True, self._gateway._recorder.now()
            self._gateway.counter.count(int(now), partial(self._go_on, now))

    def _go_on(self, counted_at: float, place: int) -> None:
        if self._stopped:  # while a shared counter was being asked
            self._gateway._admit(self._connection.device, self._request, counted_at, place)
            return
        self._forwarded = self._answering = True
        connection, upstream, body = self._connection, self._connection.upstream, self._take_body()
        self._server = connection.kept.pop() if connection.kept else None
        translation = upstream.translate(self._request, self)
        if isinstance(translation, int):
            self.cut(translation)
            return
        request, handler = translation
        if refusal := self._gateway._admit(connection.device, request, counted_at, place):
            self._answer_for_server(refusal, "refused")
            return
        self._start_cap()
        observer = upstream.observe(connection.device, request, body)
        if OPERATION_HEADER in request.headers or ABOUT_HEADER in request.headers:
            untagged = request.headers.without(OPERATION_HEADER, ABOUT_HEADER)
            request = replace(request, headers=untagged)
        self.restart_timer()
        if not (self._server and self._server.reusable):
            self._drop_server()
            self._server = connect(
                upstream, connection.device, request, self._scheduler, is_whole=not self.receiving
            )
        self._server.expect(handler, observer)
        self._server.send(request, body, more=self.receiving)

    def _answer_for_server(self, error: ErrorAnswer, how: Disruption) -> None:
        for fault in error.faults:
            self.report(fault, how, error.status)
        self._end_with(error)

    def _end_with(self, error: ErrorAnswer) -> None:
        self._drop_server()
        if self._answering and self._head_sent:
            self._abort()
        elif self._answering:
            self._held = [error.head_for(self._request)]
            self.ended()

    def _take_body(self) -> bytes:
        body, self._body = self._body, bytearray()
        return bytes(body)

    def _hold(self, event: HttpEvent, size: int) -> None:
        self._held.append(event)
        self._held_bytes += size
        if self._held_bytes >= self._gather:
            self._pass_on()
        self.restart_timer()

    def _pass_on(self) -> None:
        held, self._held, self._held_bytes, self._head_sent = self._held, [], 0, True
        self._connection.codec.send(*held)

    def _start_cap(self) -> None:
        """Starts it if the request has ended. A long one is forwarded before that."""
        if self._settings.stream_cap and not self.receiving:
            self._cap_timer = self._scheduler.after(self._settings.stream_cap, self._reach_cap)

    def _reach_cap(self) -> None:
        self.report(self._shortened_by("stream_cap"), "capped")
        self.cut(504)

    def _shortened_by(self, key: str) -> int | None:
        """The fault that made this time limit shorter than [proxy] has it, if one did."""
        usual = getattr(self._gateway._usual, key)
        return None if usual and usual <= getattr(self._settings, key) else self._set_by.get(key)

    def _time_out(self) -> None:
        if (fault := self._shortened_by("idle_timeout")) is not None:
            self.report(fault, "cut")
        if self._settings.buffering == "nginx" and self._held and not self._head_sent:
            # With a head in hand it is too late for a 504. nginx sends that, and drops the rest.
            del self._held[1:]
            self._pass_on()
        self.cut(504)

    def _abort(self) -> None:
        self._connection.codec.abort(self._stream)
        self._release()

    def _release(self) -> None:
        self.stop()
        self._connection.release(self._stream)

    def _drop_server(self) -> None:
        server, self._server = self._server, None
        if server:
            server.abandon()
