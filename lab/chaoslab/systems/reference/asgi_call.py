"""A request that goes straight to the reference app, which answers as it does through Hypercorn."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

import trio
from hypercorn.typing import ASGIFramework, ASGIReceiveEvent, ASGISendEvent

from chaoslab.gateway.upstream import Receiver
from chaoslab_clients.http.events import Data, EndOfMessage, Headers, RequestHead, ResponseHead
from chaoslab_server.http.middleware import WHOLE_REQUEST

logger = logging.getLogger(__name__)

PEER = ("127.0.0.1", 0)
_VERSIONS = {"spec_version": "2.1", "version": "3.0"}
_CHUNKED = (b"Transfer-Encoding", b"chunked")


class AsgiExchange(ABC):
    """A request to the app, as the gateway's `Callee`. Its response goes back as events."""

    def __init__(self, head: RequestHead, receiver: Receiver) -> None:
        self._head = head
        self._receiver: Receiver | None = receiver  # None once the response is over, or unwanted
        self._began = self._has_body = False

    @abstractmethod
    async def run(self, app: ASGIFramework) -> None: ...

    @abstractmethod
    def give_up(self) -> None: ...

    def feed(self, data: bytes) -> None:
        raise NotImplementedError("only a tunnel takes more than its request")

    def close(self) -> None:
        """Breaks off the response."""
        if receiver := self._receiver:
            self.give_up()
            receiver.close()

    def _header_lines(self) -> list[tuple[bytes, bytes]]:
        return [(name.lower(), value) for name, value in self._head.headers.lines]

    def _begin(self, status: int, lines: Iterable[tuple[bytes, bytes]]) -> None:
        if self._receiver:
            headers = Headers(lines)
            self._began, self._has_body = True, status not in (101, 204, 304)
            if self._has_body and "content-length" not in headers:
                headers = Headers([*headers.lines, _CHUNKED])
            self._receiver.take(ResponseHead(0, status, headers))

    def _continue(self, body: bytes | None) -> None:
        if body and self._receiver and self._has_body and self._head.method != "HEAD":
            self._receiver.take(Data(0, body))

    def _end(self) -> None:
        if receiver := self._receiver:
            self._receiver = None
            receiver.take(EndOfMessage(0))


class AsgiCall(AsgiExchange):
    """One whole request in plain HTTP."""

    def __init__(self, head: RequestHead, body: bytes, receiver: Receiver) -> None:
        super().__init__(head, receiver)
        self._body = body
        self._cancel_scope = trio.CancelScope()

    def _scope(self) -> Any:
        head = self._head
        path, _, query = head.target.partition("?")
        return {
            "type": "http",
            "asgi": _VERSIONS,
            "http_version": "1.1",
            "method": head.method,
            "scheme": "http",
            "path": unquote(path),
            "raw_path": path.encode(),
            "query_string": query.encode(),
            "root_path": "",
            "headers": self._header_lines(),
            "client": PEER,
            "server": PEER,
            "state": {},
            "extensions": {WHOLE_REQUEST: {}},
        }

    async def run(self, app: ASGIFramework) -> None:
        try:
            with self._cancel_scope:
                await app(self._scope(), self._receive, self._send)
        except Exception:
            logger.exception("The app failed")
            if not self._began:
                self._begin(500, [])
                self._end()
        self.close()

    def give_up(self) -> None:
        """Cancels the app's work, unless it has answered."""
        if self._receiver:
            self._receiver = None
            self._cancel_scope.cancel()

    async def _receive(self) -> ASGIReceiveEvent:
        return {"type": "http.request", "body": self._body, "more_body": False}

    async def _send(self, message: ASGISendEvent) -> None:
        if message["type"] == "http.response.start":
            self._begin(message["status"], message["headers"])
        elif message["type"] == "http.response.body":
            self._continue(message.get("body"))
            if not message.get("more_body"):
                self._end()
