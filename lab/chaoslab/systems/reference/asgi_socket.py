"""A WebSocket that goes straight to the reference app, with no HTTP connection under it.

Hypercorn's own stream still does the handshake and the frames. Left out are the tasks, queues and
locks of the connection around it.
"""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from hypercorn.protocol import events
from hypercorn.protocol.ws_stream import WSStream
from hypercorn.typing import ASGIFramework, ASGIReceiveEvent, ConnectionState

from chaoslab.gateway.upstream import Receiver
from chaoslab.runtime.streams import Inbox
from chaoslab.systems.reference.asgi_call import PEER, AsgiExchange, logger
from chaoslab_clients.http.events import Data, RequestHead
from chaoslab_server.hosting import TOO_BIG, hypercorn_config, set_message_limit

_CONFIG = hypercorn_config()


class AsgiSocket(AsgiExchange):
    """One handshake, and the tunnel that follows it."""

    def __init__(self, head: RequestHead, receiver: Receiver) -> None:
        super().__init__(head, receiver)
        self._inbox = Inbox()
        self._unread: deque[ASGIReceiveEvent] = deque()
        unused: Any = None
        tasks: Any = self  # all that the stream asks of its task group is `spawn_app`
        self._stream = WSStream(unused, _CONFIG, unused, tasks, False, PEER, PEER, self._send, 0)

    async def run(self, app: ASGIFramework) -> None:
        head, stream = self._head, self._stream
        target, state = head.target.encode(), ConnectionState({})
        request = events.Request(0, self._header_lines(), "1.1", "GET", target, state)
        try:
            await stream.handle(request)
            set_message_limit(stream)
            await app(stream.scope, self._receive, stream.app_send)
        except Exception:
            logger.exception("The app failed")
        await stream.app_send(None)  # a 500 or a close frame, if the app has sent neither
        self.close()

    def feed(self, data: bytes) -> None:
        self._inbox.feed(data)

    def give_up(self) -> None:
        """Tells the app of a disconnect, once it has had the messages that came before."""
        self._receiver = None
        self._inbox.close()

    async def spawn_app(self, *unused: object) -> Callable[[ASGIReceiveEvent], Awaitable[None]]:
        return self._put

    async def _put(self, message: ASGIReceiveEvent) -> None:
        self._unread.append(message)

    async def _receive(self) -> ASGIReceiveEvent:
        """The app always waits here for a disconnect, so its task does the reading."""
        while not self._unread:
            data = await self._inbox.receive()
            await self._stream.handle(events.Data(0, data) if data else events.StreamClosed(0))
            if self._stream.closed and not self._unread:
                return {"type": "websocket.disconnect", "code": 1006}
        return self._unread.popleft()

    async def _send(self, event: events.Event) -> None:
        if not self._receiver:
            return
        if isinstance(event, events.Data):
            self._receiver.take(Data(0, event.data))
            if event.data == TOO_BIG:
                self.close()
        elif isinstance(event, events.Response):
            self._begin(event.status_code, event.headers)
        elif isinstance(event, events.Body):
            self._continue(event.data)
        elif isinstance(event, events.EndBody):
            self._end()
        elif isinstance(event, events.StreamClosed):
            self.close()
