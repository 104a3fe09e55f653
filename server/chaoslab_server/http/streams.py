"""Sends a subscription as server-sent events or as WebSocket messages.

Heartbeats are ordinary messages, because a web page sees neither SSE comments nor WebSocket pings.
The first read does not wait, so that a subscriber learns at once that the stream gets through.
"""

from typing import Self

from quart import Websocket
from quart.wrappers.response import ResponseBody

from chaoslab_server.http.documents import encode, event_document
from chaoslab_server.jobs.subscription import Subscription

EVENT_STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",
}


class EventStream(ResponseBody):
    """A class, since an abandoned async generator is closed whenever the collector finds it."""

    def __init__(self, subscription: Subscription, heartbeat: float) -> None:
        self._subscription = subscription
        self._heartbeat = heartbeat
        self._wait = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        pass

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if self._subscription.ended:
            raise StopAsyncIteration
        events = await self._subscription.read(self._wait)
        self._wait = self._heartbeat
        if not events:
            return b"event: heartbeat\ndata: {}\n\n"
        job_id = self._subscription.job_id
        return "".join(
            f"id: {event.id}\ndata: {encode(event_document(job_id, event))}\n\n" for event in events
        ).encode()


async def send_messages(socket: Websocket, subscription: Subscription, heartbeat: float) -> None:
    wait = 0.0
    while not subscription.ended:
        events = await subscription.read(wait)
        wait = heartbeat
        if not events:
            await socket.send(encode({"heartbeat": True}))
        for event in events:
            await socket.send(encode(event_document(subscription.job_id, event)))
    await socket.close(1000)
