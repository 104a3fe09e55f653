"""Sits between Hypercorn and Quart-Trio, so that every exchange ends cleanly."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

import trio
from hypercorn.typing import (
    ASGIFramework,
    ASGIReceiveCallable,
    ASGIReceiveEvent,
    ASGISendCallable,
    ASGISendEvent,
    HTTPScope,
    Scope,
    WebsocketScope,
)
from quart.typing import ResponseTypes
from quart_trio import QuartTrio
from quart_trio.asgi import TrioASGIHTTPConnection

# Closing a socket while the peer still sends resets it, which can destroy our last words unread.
# This is how long the peer gets to finish.
LINGER_SECONDS = 5

# An ASGI extension: the body is one message, and a disconnect cancels the app. Such a request needs
# no second task to listen for either. Its scope is emptied once the response is ready.
WHOLE_REQUEST = "chaoslab.whole_request"

_ANSWERED = "chaoslab.answered"


def when_answered(scope: HTTPScope | WebsocketScope) -> trio.Event:
    """An event that is set once the response to the request of `scope` is sent, or never can be."""
    scope["extensions"][_ANSWERED] = {"event": (answered := trio.Event())}
    return answered


def takes_messages(scope: Scope) -> bool:
    """Whether this is the one kind of WebSocket whose incoming messages are read."""
    return scope["type"] == "websocket" and scope["path"].endswith("/channel")


def with_clean_ends(app: QuartTrio) -> ASGIFramework:
    """The ASGI app around Quart's, which passes each request through an `_Exchange`."""

    async def wrapped(scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        if scope["type"] == "lifespan":
            await app.asgi_app(scope, receive, send)
            return
        scope["path"], extensions = _routable(scope["path"]), scope["extensions"]
        if WHOLE_REQUEST not in extensions:
            exchange = _Exchange(receive, send, takes_messages(scope))
            receive, send = exchange.receive, exchange.send
        try:
            await app.asgi_app(scope, receive, send)
        finally:
            if answered := extensions.get(_ANSWERED):
                answered["event"].set()

    return wrapped


class HttpConnection(TrioASGIHTTPConnection):
    """Quart's handler of one request, which knows `WHOLE_REQUEST`."""

    async def __call__(self, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        if WHOLE_REQUEST not in self.scope["extensions"]:
            await super().__call__(receive, send)
            return
        await self._send_response(send, await self._answer(receive, send))

    async def _answer(self, receive: ASGIReceiveCallable, send: ASGISendCallable) -> ResponseTypes:
        """The response. A stream then goes on without its request in memory."""
        request, message = self._create_request_from_scope(send), await receive()
        assert message["type"] == "http.request"
        request.body.set_result(message["body"])
        response = await self.app.handle_request(request)
        self.scope.clear()  # type: ignore[attr-defined]
        return response


@dataclass
class _Exchange:
    """One request and its response, or one WebSocket."""

    _receive: ASGIReceiveCallable
    _send: ASGISendCallable
    _two_way: bool
    _request_read: trio.Event = field(default_factory=trio.Event)
    _finishing: bool = False

    async def receive(self) -> ASGIReceiveEvent:
        message = await self._receive()
        # Ten unread messages would keep Quart from noticing a disconnect.
        while message["type"] == "websocket.receive" and not self._two_way:
            message = await self._receive()
        if message["type"] == "http.request" and not message.get("more_body"):
            self._request_read.set()
        elif message["type"] == "http.disconnect" and self._finishing:
            # Hypercorn says this halfway through the last send. Quart would cancel that send, and
            # the connection would then be neither closed nor timed out.
            await trio.sleep_forever()
        return message

    async def send(self, message: ASGISendEvent) -> None:
        # Cancelled inside the first send, Hypercorn tries to add a 500 and raises a protocol error.
        await trio.lowlevel.checkpoint_if_cancelled()
        if message["type"] == "http.response.body" and not message.get("more_body"):
            if not self._request_read.is_set():
                with trio.move_on_after(LINGER_SECONDS):
                    await self._request_read.wait()
            self._finishing = True
        await self._send(message)
        if message["type"] == "websocket.close":
            # Quart cancels this as soon as the peer answers the close.
            await trio.sleep(LINGER_SECONDS)


def _routable(target: str) -> str:
    """The path in a request's target, or one with no route; Quart fails on a malformed URL."""
    if target.startswith("/"):
        return target
    try:
        path = urlsplit(target).path
    except ValueError:
        return "/"
    return path if path.startswith("/") else "/"
