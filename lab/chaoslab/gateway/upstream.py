"""The server behind the gateway: how to reach it, who reads its responses, and one connection."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.streams import Sink
from chaoslab_clients.http.events import (
    ClientCodec,
    Data,
    EndOfMessage,
    HttpEvent,
    ProtocolError,
    RequestHead,
    ResponseHead,
)
from chaoslab_clients.http.http1 import Http1Client

# After a loss, a request and its FIN can arrive together. Passed on together, whether the server
# acted on the request would turn on the order of its tasks.
ABORT_AFTER_S = 0.05


class ResponseHandler(Protocol):
    """Takes one response towards the device. After status 101, the data is the tunnel's."""

    def began(self, head: ResponseHead) -> None: ...

    def continued(self, data: bytes) -> None: ...

    def ended(self) -> None: ...

    def broke(self) -> None:
        """No more of it will come, and it has not ended."""


class ResponseObserver(Protocol):
    """Sees one response as the server sends it, or a tunnel."""

    @property
    def outlives_device(self) -> bool:
        """Whether the response is read to its end even after the device has gone."""

    def abandoned(self) -> None:
        """The device has gone, or has been cut off."""

    def began(self, head: ResponseHead) -> None: ...

    def continued(self, data: bytes) -> None: ...

    def ended(self) -> None: ...

    def broke(self) -> None:
        """Its connection has closed, and it has not ended."""


class Receiver(Protocol):
    """Takes a response as events, from a server in this process."""

    def take(self, event: HttpEvent) -> None: ...

    def close(self) -> None:
        """No more of it will come."""


class Callee(Protocol):
    """A server in this process, at work on one request."""

    def feed(self, data: bytes) -> None:
        """Takes a tunnel's data, after status 101."""

    def give_up(self) -> None: ...


# Gives a whole request to a server in this process. If it asks for an upgrade, it is to WebSocket.
Call = Callable[[RequestHead, bytes, Receiver], Callee]

# The request to send on and the handler for its response, or else the status to refuse it with.
Translation = tuple[RequestHead, ResponseHandler] | int


@dataclass(frozen=True)
class Upstream:
    """What the gateway needs to know of the server behind it."""

    dial: Callable[[int, RequestHead, Sink], Sink]  # given the device and its first request
    observe: Callable[[int, RequestHead, bytes], ResponseObserver | None]  # device, head and body
    reuse_within: float = math.inf  # seconds for which an idle connection is safe to use again
    most_bytes: float = math.inf  # of one response; the gateway cuts it there
    on_too_large: Callable[[], None] = lambda: None
    # For an app that does not know the server's own address. It sees even what is then refused.
    translate: Callable[[RequestHead, ResponseHandler], Translation] = lambda *both: both
    # Given a device and its request, the operation that the request is for, if that can be told.
    operation_of: Callable[[int, RequestHead], str | None] = lambda device, request: None
    call: Call | None = None  # which spares both ends the writing and parsing of HTTP


class UpstreamConnection(ABC):
    """A way to the server that carries one exchange at a time, whatever the device speaks."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._handler: ResponseHandler | None = None
        self._observer: ResponseObserver | None = None
        self._sending = self._tunnelling = self._aborted = self._closed = False

    @property
    def reusable(self) -> bool:
        return False

    def expect(self, handler: ResponseHandler, observer: ResponseObserver | None) -> None:
        """Begins an exchange, whose response goes to these two."""
        self._handler, self._observer = handler, observer

    @abstractmethod
    def send(self, head: RequestHead | None, data: bytes, *, more: bool) -> None:
        """Sends the next part of the request."""

    def abandon(self) -> None:
        """Gives up the response. The server is told so, unless an observer needs its answer."""
        self._handler = None
        if self._observer and not self._sending:
            self._scheduler.after(ABORT_AFTER_S, self._abort)
        else:
            self._close()

    def close(self) -> None:
        self._close()

    def take(self, event: HttpEvent) -> None:
        handler, observer = self._handler, self._observer
        if isinstance(event, Data):
            if observer:
                observer.continued(event.data)
            if handler:
                handler.continued(event.data)
        elif isinstance(event, ResponseHead):
            self._tunnelling = event.status == 101
            if observer:
                observer.began(event)
            if handler:
                handler.began(event)
        else:
            self._handler = self._observer = None
            keep = self._rest() and handler
            if observer:
                observer.ended()
            if handler:
                handler.ended()
            if not keep:
                self._close()

    def _rest(self) -> bool:
        """Notes that a response has ended, and says whether another exchange could follow."""
        return False

    @abstractmethod
    def _hang_up(self) -> None: ...

    def _close_if_unwanted(self) -> None:
        if self._aborted and self._observer and not self._observer.outlives_device:
            self._close()  # it has now seen all that it was waiting for

    def _abort(self) -> None:
        if self._observer and not self._closed:
            self._aborted = True
            self._observer.abandoned()
            self._close_if_unwanted()

    def _close(self) -> None:
        if not self._closed:
            self._closed = True
            self._hang_up()
            if self._observer:
                self._observer.broke()
            if self._handler:
                self._handler.broke()


def connect(
    upstream: Upstream, device: int, first: RequestHead, scheduler: Scheduler, *, is_whole: bool
) -> UpstreamConnection:
    """A new way to the server for a request. Only one that `is_whole` can be a call."""
    if upstream.call and is_whole and _can_be_called(first):
        return _CallConnection(upstream.call, scheduler)
    return _Http1Connection(upstream, device, first, scheduler)


def _can_be_called(request: RequestHead) -> bool:
    """Whether it is a plain request or a sound WebSocket handshake. Others need a real host."""
    headers = request.headers
    if "expect" in headers:
        return False
    return "upgrade" not in headers or (
        request.method == "GET"
        and headers["upgrade"].lower() == "websocket"
        and headers.get("connection", "").lower() == "upgrade"
        and headers.get("sec-websocket-version") == "13"
        and "sec-websocket-key" in headers
        and not ("content-length" in headers or "transfer-encoding" in headers)
    )


class _CallConnection(UpstreamConnection):
    """One call of a server in this process, and its `Receiver`."""

    def __init__(self, call: Call, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self._call = call
        self._callee: Callee | None = None

    def send(self, head: RequestHead | None, data: bytes, *, more: bool) -> None:
        if head:
            self._callee = self._call(head, data, self)
        elif self._callee:
            self._callee.feed(data)

    def take(self, event: HttpEvent) -> None:
        if not self._closed:
            super().take(event)
            self._close_if_unwanted()

    def _hang_up(self) -> None:
        callee, self._callee = self._callee, None
        if callee:
            callee.give_up()


class _Http1Connection(UpstreamConnection):
    """A connection in HTTP/1.1, as nginx makes, and the sink for what the server sends on it."""

    def __init__(
        self, upstream: Upstream, device: int, first: RequestHead, scheduler: Scheduler
    ) -> None:
        super().__init__(scheduler)
        self._upstream = upstream
        self._stream = self._received = 0
        self._idle_since = 0.0
        self._server = upstream.dial(device, first, self)
        self._codec: ClientCodec = Http1Client(self._server.feed)

    @property
    def reusable(self) -> bool:
        fresh = self._scheduler.now() - self._idle_since <= self._upstream.reuse_within
        return fresh and self._codec.has_room and not self._closed

    def expect(self, handler: ResponseHandler, observer: ResponseObserver | None) -> None:
        super().expect(handler, observer)
        self._stream, self._received = self._codec.new_stream(), 0

    def send(self, head: RequestHead | None, data: bytes, *, more: bool) -> None:
        """Sends it in one write."""
        stream, self._sending = self._stream, more and not self._tunnelling
        events: list[HttpEvent] = []
        if head:
            events.append(RequestHead(stream, head.method, head.target, head.headers))
        if data:
            events.append(Data(stream, data))
        if not more:
            events.append(EndOfMessage(stream))
        self._codec.send(*events)

    def feed(self, data: bytes) -> None:
        if self._closed:
            return
        self._received += len(data)
        if self._codec.has_room:
            self._close()  # such as a 408 on a connection that was only being kept
        elif self._received > self._upstream.most_bytes:
            self._upstream.on_too_large()
            self._close()
        else:
            self._codec.receive(data)
            try:
                while not self._closed and (event := self._codec.next_event()):
                    self.take(event)
                self._close_if_unwanted()
            except ProtocolError:
                self._close()

    def close(self) -> None:
        self.feed(b"")  # a body with no stated length ends with its connection
        self._close()

    def reset(self, error: OSError) -> None:
        self._close()

    def _rest(self) -> bool:
        self._idle_since = self._scheduler.now()
        return self._codec.has_room

    def _hang_up(self) -> None:
        self._server.close()
