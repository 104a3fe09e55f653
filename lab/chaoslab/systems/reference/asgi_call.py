"""A request that goes straight to the reference app, which answers as it does through Hypercorn."""

import logging
from typing import Any
from urllib.parse import unquote

import trio
from hypercorn.typing import ASGIFramework, ASGIReceiveEvent, ASGISendEvent

from chaoslab.gateway.upstream import Receiver
from chaoslab_clients.http.events import Data, EndOfMessage, Headers, RequestHead, ResponseHead
from chaoslab_server.http.middleware import WHOLE_REQUEST

logger = logging.getLogger(__name__)

_PEER = ("127.0.0.1", 0)
_VERSIONS = {"spec_version": "2.1", "version": "3.0"}
_CHUNKED = (b"Transfer-Encoding", b"chunked")


class AsgiCall:
    """One whole request, and its response as events."""

    def __init__(self, head: RequestHead, body: bytes, receiver: Receiver) -> None:
        self._head, self._body = head, body
        self._receiver: Receiver | None = receiver  # None once the response is over, or unwanted
        self._cancel_scope = trio.CancelScope()
        self._began = self._has_body = False

    async def run(self, app: ASGIFramework) -> None:
        head = self._head
        path, _, query = head.target.partition("?")
        scope: Any = {
            "type": "http",
            "asgi": _VERSIONS,
            "http_version": "1.1",
            "method": head.method,
            "scheme": "http",
            "path": unquote(path),
            "raw_path": path.encode(),
            "query_string": query.encode(),
            "root_path": "",
            "headers": [(name.lower(), value) for name, value in head.headers.lines],
            "client": _PEER,
            "server": _PEER,
            "state": {},
            "extensions": {WHOLE_REQUEST: {}},
        }
        try:
            with self._cancel_scope:
                await app(scope, self._receive, self._send)
        except Exception:
            logger.exception("The app failed")
            if not self._began:
                await self._send({"type": "http.response.start", "status": 500, "headers": []})
                await self._send({"type": "http.response.body", "body": b"", "more_body": False})
        self.close()

    def give_up(self) -> None:
        """Cancels the app's work, unless it has answered."""
        if self._receiver:
            self._receiver = None
            self._cancel_scope.cancel()

    def close(self) -> None:
        """Breaks off the response."""
        if receiver := self._receiver:
            self.give_up()
            receiver.close()

    async def _receive(self) -> ASGIReceiveEvent:
        return {"type": "http.request", "body": self._body, "more_body": False}

    async def _send(self, message: ASGISendEvent) -> None:
        if not (receiver := self._receiver):
            return
        if message["type"] == "http.response.start":
            status, headers = message["status"], Headers(message["headers"])
            self._began, self._has_body = True, status not in (204, 304)
            if self._has_body and "content-length" not in headers:
                headers = Headers([*headers.lines, _CHUNKED])
            receiver.take(ResponseHead(0, status, headers))
        elif message["type"] == "http.response.body":
            if (body := message.get("body")) and self._has_body and self._head.method != "HEAD":
                receiver.take(Data(0, body))
            if not message.get("more_body") and self._receiver:
                self._receiver = None
                receiver.take(EndOfMessage(0))
