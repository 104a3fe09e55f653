"""The two-way WebSocket: a job's events go down, and a sender's numbered messages come up.

What a sender has sent is known only to the store. So two sockets of one sender, as after a
handover, need not know of each other: whichever brings a message second brings a repeat.
"""

import logging
import sqlite3
from collections.abc import Mapping

import trio
from pydantic import Field
from quart import Websocket
from werkzeug.exceptions import BadRequest

from chaoslab_server.http.documents import encode, event_document
from chaoslab_server.http.inputs import Strict, read_model, read_object
from chaoslab_server.jobs.model import Job
from chaoslab_server.jobs.subscription import Subscription
from chaoslab_server.settings import Settings
from chaoslab_server.store.tables.messages import MessageRefused, Messages

logger = logging.getLogger(__name__)

MAX_DATA_LENGTH = 2000
# How long a silent client keeps its socket once it has been sent the end.
IDLE_SECONDS = 60

_EXAMPLE = '{"seq": 1, "data": "text"}'
_MALFORMED = f"Send text like {_EXAMPLE}, with at most {MAX_DATA_LENGTH} characters of data."


class Upstream(Strict):
    seq: int = Field(ge=1, lt=10**18)
    data: str = Field(max_length=MAX_DATA_LENGTH)


class Channel:
    def __init__(
        self,
        socket: Websocket,
        job: Job,
        sender: str | None,
        subscription: Subscription,
        messages: Messages,
        settings: Settings,
    ) -> None:
        self._socket = socket
        self._job = job
        self._sender = sender
        self._subscription = subscription
        self._messages = messages
        self._settings = settings
        self._heartbeat_due = 0.0
        self._idle = trio.CancelScope()

    async def run(self) -> None:
        received = self._messages.received(self._job.id, self._sender) if self._sender else 0
        await self._send({"received": received})
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._send_events)
            code, reason = await self._take_messages()
            nursery.cancel_scope.cancel()
        async with trio.open_nursery() as nursery:
            # The client's answer to the close may be queued behind more messages.
            nursery.start_soon(self._drop_messages)
            await self._socket.close(code, reason)
            nursery.cancel_scope.cancel()

    async def _send_events(self) -> None:
        while True:
            due, events = self._heartbeat_due, []
            if self._subscription.ended:
                await trio.sleep_until(due)
            else:
                events = await self._subscription.read(due - trio.current_time())
            for event in events:
                await self._send(event_document(self._job.id, event))
            if events:
                self._put_off_closing()
            elif self._heartbeat_due == due:  # or else an acknowledgement broke the silence
                await self._send({"heartbeat": True})

    async def _take_messages(self) -> tuple[int, str]:
        """One at a time, so a flood waits in the client's own buffers. Says how to close."""
        with self._idle:
            while True:
                text = await self._socket.receive()
                self._put_off_closing()
                try:
                    received = self._store(text)
                except BadRequest:
                    return 1008, _MALFORMED
                except MessageRefused as refusal:
                    return 1008, str(refusal)
                except sqlite3.OperationalError as error:
                    logger.error("The job store failed: %s", error)
                    return 1013, "The job store failed. Connect again, and resume."
                await self._send({"received": received})
        return 1000, ""

    def _store(self, text: str | bytes) -> int:
        if not isinstance(text, str):
            raise BadRequest
        message = read_model(Upstream, read_object(text, _EXAMPLE))
        if self._sender is None:
            # Named after its first message. The colon keeps any client from picking the name.
            self._sender = f"anonymous:{self._messages.newest_id(self._job.id) + 1}"
        return self._messages.add(
            self._job, self._sender, [(message.seq, message.data)], most=self._settings.max_messages
        )

    async def _drop_messages(self) -> None:
        while True:
            await self._socket.receive()

    def _put_off_closing(self) -> None:
        if self._subscription.ended:
            self._idle.deadline = trio.current_time() + IDLE_SECONDS

    async def _send(self, document: Mapping[str, object]) -> None:
        self._heartbeat_due = trio.current_time() + self._settings.heartbeat
        await self._socket.send(encode(document))
