"""The scripted server and the device at the two ends of a proxy. Neither does any I/O."""

from random import Random
from typing import Literal, NamedTuple

from chaoslab_clients.http.content_encoding import Decoder
from chaoslab_clients.http.events import (
    Data,
    EndOfMessage,
    Headers,
    HttpEvent,
    RequestHead,
    ResponseHead,
)
from chaoslab_clients.http.http1 import Http1Client, Http1Server

# A number is that many bytes of body. "die" closes the connection without ending the response.
Action = int | Literal["head", "end", "die", "silence"]
Step = tuple[Action, ...]

_UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}


class Seen(NamedTuple):
    """All that the device has had so far."""

    status: int | None = None
    body_bytes: int = 0
    state: Literal["open", "ended", "cut"] = "open"


class Server:
    """Answers one request as told. Like Hypercorn, it sends chunks unless asked in HTTP/1.0."""

    def __init__(self, *, accel_header: bool) -> None:
        self._written = bytearray()
        self._codec = Http1Server(self._written.extend)
        self._headers = {"Content-Type": "text/event-stream"}
        self._headers |= {"X-Accel-Buffering": "no"} if accel_header else {}
        self._random = Random(0)
        self._ended = False
        self.request: RequestHead | None = None

    def feed(self, data: bytes) -> None:
        self._codec.receive(data)
        while event := self._codec.next_event():
            self.request = event if isinstance(event, RequestHead) else self.request

    def close(self) -> None: ...

    def reset(self, error: OSError) -> None: ...

    def write(self, step: Step) -> bytes:
        self._written.clear()
        for action in step:
            if self.request and not self._ended:
                events = self._events(self.request, action)
                self._ended = any(isinstance(event, EndOfMessage) for event in events)
                self._codec.send(*events)
        return bytes(self._written)

    def _events(self, request: RequestHead, action: Action) -> list[HttpEvent]:
        stream = request.stream
        if isinstance(action, int):
            return [Data(stream, self._random.randbytes(action))]  # which gzip cannot shrink
        if action == "end":
            return [EndOfMessage(stream)]
        if action != "head":
            return []
        if request.target == "/events":
            return [ResponseHead(stream, 200, Headers.of(self._headers))]
        if "upgrade" in request.headers:
            return [ResponseHead(stream, 101, Headers.of(_UPGRADE))]
        return [
            ResponseHead(stream, 400, Headers.of({"Content-Length": "0"})),
            EndOfMessage(stream),
        ]


class Device:
    """Makes one request, and notes what it has had of the response."""

    def __init__(self, *, upgrade: bool) -> None:
        written = bytearray()
        self._codec = Http1Client(written.extend)
        self._decoder = Decoder({})
        headers = {"Host": "lab", "Accept-Encoding": "gzip"} | (_UPGRADE if upgrade else {})
        stream, target = self._codec.new_stream(), "/socket" if upgrade else "/events"
        self._codec.send(
            RequestHead(stream, "GET", target, Headers.of(headers)), EndOfMessage(stream)
        )
        self.request = bytes(written)
        self.seen = Seen()

    def feed(self, data: bytes) -> None:
        if data:
            self._codec.receive(data)
        while event := self._codec.next_event():
            if isinstance(event, ResponseHead):
                self.seen, self._decoder = Seen(event.status), Decoder(event.headers)
            elif not isinstance(event, Data):
                self.seen = self.seen._replace(state="ended")
            elif self.seen.status in (101, 200):  # the words of an error page are not an outcome
                size = sum(map(len, self._decoder.parts(event.data)))
                self.seen = self.seen._replace(body_bytes=self.seen.body_bytes + size)

    def close(self) -> None:
        if self.seen.state == "open":
            self.seen = self.seen._replace(state="cut")

    def reset(self, error: OSError) -> None:
        self.close()
