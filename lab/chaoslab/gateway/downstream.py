"""One connection from a device to the gateway."""

from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING

import h11

from chaoslab.gateway import MOST_HEAD_BYTES, OPERATION_HEADER
from chaoslab.gateway.behind import Behind
from chaoslab.gateway.buffering import (
    NGINX_BUFFER_BYTES,
    bytes_to_gather,
    ends_with_connection,
    head_size,
)
from chaoslab.gateway.upstream import END_OF_MESSAGE, Upstream
from chaoslab.runtime.scheduler import Timer
from chaoslab.runtime.streams import Sink

if TYPE_CHECKING:
    from chaoslab.gateway.gateway import Gateway

KEEP_ALIVE_S = 75.0  # as nginx
GATHERED_BODY_BYTES = 1 << 20  # a longer request is passed on as it comes
UPLOAD_STEP_BYTES = 1 << 16  # and not packet by packet, each of which would wake the server

_TAG = OPERATION_HEADER.encode()
_CONTINUE = h11.InformationalResponse(status_code=100, reason="Continue", headers=[])


@cache
def _refusal(status: int) -> h11.Response:
    headers = [("Content-Length", "0"), *([("Retry-After", "1")] if status == 503 else [])]
    return h11.Response(status_code=status, reason=HTTPStatus(status).phrase, headers=headers)


class Downstream:
    """The sink for what the device sends, and the listener to its upstream connection."""

    def __init__(self, gateway: "Gateway", device: int, to_device: Sink, behind: Behind) -> None:
        self._gateway = gateway
        self._behind = behind
        self.device = device
        self._to_device = to_device
        self._http = h11.Connection(h11.SERVER, MOST_HEAD_BYTES)
        self._upstream: Upstream | None = None
        self._request: h11.Request | None = None
        self._body = bytearray()
        self._exchanging = self._tunnelling = self._closed = False
        self._uploading = self._reading = self._ends_with_upstream = False
        self._held: list[h11.Event] = []
        self._held_bytes = 0
        self._gather = self._answered_at = 0.0
        self._timer = Timer()
        self._restart_timer()

    def feed(self, data: bytes) -> None:
        if self._closed:
            return
        if self._tunnelling and self._upstream:
            self._upstream.server.feed(data)
            self._restart_timer()
        else:
            self._http.receive_data(data)
            self._read_requests()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._timer.cancel()
            self._drop_upstream()
            self._to_device.close()
            self._gateway.forget(self)

    def reset(self, error: OSError) -> None:
        self.close()

    def cut(self, status: int) -> None:
        """End the exchange in progress: with `status` if the device has had nothing of it yet."""
        self._drop_upstream()
        if self._exchanging and self._http.our_state is h11.SEND_RESPONSE:
            self._answer(status)
        elif self._exchanging:
            self.close()

    def response_began(self, head: h11.Response) -> None:
        if head.http_version != b"1.1":
            head = h11.Response(
                status_code=head.status_code, headers=head.headers, reason=head.reason
            )
        self._gather = bytes_to_gather(self._gateway.proxy, head)
        self._ends_with_upstream = ends_with_connection(self._gateway.proxy, head)
        self._hold(head, head_size(head))

    def response_continued(self, data: bytes) -> None:
        over = (self._held_bytes + len(data)) % NGINX_BUFFER_BYTES
        if self._gather == NGINX_BUFFER_BYTES and 0 < over < len(data):
            # Only full buffers go, even if that stops in the middle of an event.
            self._hold(h11.Data(data[:-over]), len(data) - over)
            data = data[-over:]
        self._hold(h11.Data(data), len(data))

    def response_ended(self) -> None:
        self._held.append(END_OF_MESSAGE)
        self._pass_on()
        self._ends_with_upstream = False
        self._exchanging, self._answered_at = False, self._gateway.scheduler.now()
        if self._uploading:
            # The rest is read and dropped: closing now could reset the answer on its way.
            self._drop_upstream()
            self._restart_timer()
        else:
            self._await_next_request()

    def upgraded(self, head: h11.InformationalResponse) -> None:
        self._tunnelling = True
        self._held.append(
            h11.InformationalResponse(status_code=101, headers=head.headers, reason=head.reason)
        )
        self._pass_on()

    def tunnelled(self, data: bytes) -> None:
        if data:
            self._to_device.feed(data)
        self._restart_timer()

    def upstream_ended(self) -> None:
        if self._ends_with_upstream:
            self._drop_upstream()
            self.response_ended()
        else:
            self.cut(502)

    def _time_out(self) -> None:
        if self._gateway.proxy.buffering == "nginx" and self._held:
            # With a head in hand it is too late for a 504. nginx sends that, and drops the rest.
            self._held = [event for event in self._held if isinstance(event, h11.Response)]
            if self._held:
                self._pass_on()
        self.cut(504)

    def _await_next_request(self) -> None:
        if self._http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            self._http.start_next_cycle()
            self._restart_timer()
            self._read_requests()
        else:
            self.close()

    def _read_requests(self) -> None:
        if self._reading:
            return  # or a run of refused requests would be a run of nested calls
        self._reading = True
        try:
            while not self._closed and (self._uploading or not self._exchanging):
                if not self._take(self._http.next_event()):
                    break
        except h11.RemoteProtocolError:
            self.close()
        self._reading = False

    def _take(self, event: object) -> bool:
        """Whether there may be another event."""
        if isinstance(event, h11.Request):
            self._request = event
        elif not (self._request and isinstance(event, h11.Data | h11.EndOfMessage)):
            if self._http.they_are_waiting_for_100_continue:
                self._to_device.feed(self._http.send(_CONTINUE))
            if self._http.their_state is h11.SEND_BODY:
                self._restart_timer()
            return False
        elif self._uploading:
            self._uploading = isinstance(event, h11.Data)
            self._body += event.data if isinstance(event, h11.Data) else b""
            if len(self._body) >= UPLOAD_STEP_BYTES or not self._uploading:
                self._pass_upload_on()
        elif isinstance(event, h11.Data):
            self._body += event.data
            if len(self._body) > GATHERED_BODY_BYTES:
                self._uploading = True
                self._serve(self._request)
        else:
            self._serve(self._request)
        return True

    def _pass_upload_on(self) -> None:
        part, self._body = h11.Data(bytes(self._body)), bytearray()
        if self._upstream:
            self._upstream.send(part, *(() if self._uploading else (END_OF_MESSAGE,)))
        elif not self._uploading:
            self._await_next_request()

    def _serve(self, received: h11.Request) -> None:
        self._exchanging = True
        behind, body = self._behind, bytes(self._body)
        self._body.clear()
        request = behind.translator.request(received) if behind.translator else received
        if isinstance(request, int):
            self.cut(request)
            return
        if refusal := self._gateway.admit(self.device, request):
            self.cut(refusal)
            return
        watch = behind.witness(self.device, request, body)
        if _TAG in dict(request.headers):
            headers = [pair for pair in request.headers.raw_items() if pair[0].lower() != _TAG]
            request = h11.Request(method=request.method, target=request.target, headers=headers)
        self._restart_timer()
        stale = self._gateway.scheduler.now() - self._answered_at > behind.reuse_within
        if self._upstream and (stale or not self._upstream.idle):
            self._drop_upstream()
        if self._upstream is None:
            listener = behind.translator.responses(self) if behind.translator else self
            self._upstream = Upstream(behind, request, listener)
        events: list[h11.Event] = [request, h11.Data(body)] if body else [request]
        self._upstream.begin(watch)
        self._upstream.send(*events, *(() if self._uploading else (END_OF_MESSAGE,)))

    def _answer(self, status: int) -> None:
        self._held = [_refusal(status)]
        self.response_ended()

    def _hold(self, event: h11.Event, size: int) -> None:
        self._held.append(event)
        self._held_bytes += size
        if self._held_bytes >= self._gather:
            self._pass_on()
        self._restart_timer()

    def _pass_on(self) -> None:
        held, self._held, self._held_bytes = self._held, [], 0
        self._to_device.feed(b"".join(self._http.send(event) or b"" for event in held))

    def _drop_upstream(self) -> None:
        upstream, self._upstream = self._upstream, None
        if upstream:
            upstream.abandon(self._gateway.scheduler)

    def _restart_timer(self) -> None:
        self._timer.cancel()
        scheduler, idle_timeout = self._gateway.scheduler, self._gateway.proxy.idle_timeout
        if self._closed:
            return
        if not self._exchanging:
            self._timer = scheduler.after(KEEP_ALIVE_S, self.close)
        elif idle_timeout:
            self._timer = scheduler.after(idle_timeout, self._time_out)
