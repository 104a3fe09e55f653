"""The scripted server and the device at the two ends of a proxy. Neither does any I/O."""

from random import Random
from typing import Literal, NamedTuple

import h11

from chaoslab.features.proxy.coding import decoder_of
from chaoslab_clients.http.coding import Decoder

# A number is that many bytes of body. "die" closes the connection without ending the response.
Action = int | Literal["head", "end", "die", "silence"]
Step = tuple[Action, ...]


class Seen(NamedTuple):
    """All that the device has had so far."""

    status: int | None = None
    body_bytes: int = 0
    state: Literal["open", "ended", "cut"] = "open"


def request(*, upgrade: bool) -> h11.Request:
    headers = [("Host", "lab"), ("Accept-Encoding", "gzip")]
    headers += [("Connection", "Upgrade"), ("Upgrade", "websocket")] if upgrade else []
    return h11.Request(method="GET", target="/socket" if upgrade else "/events", headers=headers)


class Server:
    """It frames with h11 as Hypercorn does: in chunks, unless the request was HTTP/1.0."""

    def __init__(self, *, accel_header: bool) -> None:
        self._http = h11.Connection(h11.SERVER)
        self._headers = [("Content-Type", "text/event-stream")]
        self._headers += [("X-Accel-Buffering", "no")] if accel_header else []
        self._random = Random(0)
        self.request: h11.Request | None = None

    def feed(self, data: bytes) -> None:
        self._http.receive_data(data)
        while isinstance(event := self._http.next_event(), h11.Request | h11.EndOfMessage):
            self.request = event if isinstance(event, h11.Request) else self.request

    def close(self) -> None: ...

    def reset(self, error: OSError) -> None: ...

    def write(self, step: Step) -> bytes:
        return b"".join(self._write(action) for action in step)

    def _write(self, action: Action) -> bytes:
        http = self._http
        if self.request is None or http.our_state in (h11.DONE, h11.MUST_CLOSE):
            return b""
        if isinstance(action, int):
            data = self._random.randbytes(action)  # which gzip cannot shrink
            return data if http.our_state is h11.SWITCHED_PROTOCOL else http.send(h11.Data(data))
        if action == "end":
            return http.send(h11.EndOfMessage())
        if action != "head":
            return b""
        if self.request.target == b"/events":
            return http.send(h11.Response(status_code=200, headers=self._headers))
        if b"upgrade" in dict(self.request.headers):
            headers = [("Connection", "Upgrade"), ("Upgrade", "websocket")]
            return http.send(h11.InformationalResponse(status_code=101, headers=headers))
        refusal = h11.Response(status_code=400, headers=[("Content-Length", "0")])
        return http.send(refusal) + http.send(h11.EndOfMessage())


class Device:
    def __init__(self, *, upgrade: bool) -> None:
        self._http = h11.Connection(h11.CLIENT)
        self._decoder = Decoder("")
        self.request = self._http.send(request(upgrade=upgrade))
        self.request += self._http.send(h11.EndOfMessage())
        self.seen = Seen()

    def feed(self, data: bytes) -> None:
        if self.seen.status == 101:
            self._count(data)
        elif data:
            self._http.receive_data(data)
            while self._take(self._http.next_event()):
                pass

    def close(self) -> None:
        if self.seen.state == "open":
            self.seen = self.seen._replace(state="cut")

    def reset(self, error: OSError) -> None:
        self.close()

    def _take(self, event: object) -> bool:
        """Whether there may be another event."""
        if isinstance(event, h11.Response | h11.InformationalResponse):
            self.seen = Seen(event.status_code)
            if isinstance(event, h11.Response):
                self._decoder = decoder_of(event)
            elif event.status_code == 101:
                self._count(self._http.trailing_data[0])
        elif isinstance(event, h11.Data):
            if self.seen.status == 200:  # the words of an error page are not an outcome
                self._count(b"".join(self._decoder.parts(bytes(event.data))))
        elif isinstance(event, h11.EndOfMessage):
            self.seen = self.seen._replace(state="ended")
        else:
            return False
        return True

    def _count(self, data: bytes) -> None:
        self.seen = self.seen._replace(body_bytes=self.seen.body_bytes + len(data))
