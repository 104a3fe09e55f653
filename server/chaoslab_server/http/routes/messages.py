"""The routes for messages from a client to its job, by POST or over the two-way WebSocket.

What a sender has sent is known only to the store. So two sockets of one sender, as after a
handover, need not know of each other: whichever brings a message second brings a repeat.
"""

import logging
import re
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field

import trio
from pydantic import Field
from quart import Quart, Response, request, websocket
from werkzeug.exceptions import BadRequest, UnprocessableEntity

from chaoslab_server.http.access import Access
from chaoslab_server.http.documents import (
    StrictModel,
    encode,
    event_document,
    json_response,
    read_body,
    read_cursor,
    read_model,
    read_object,
)
from chaoslab_server.jobs.event_log import EventLog, LogReader
from chaoslab_server.model import Job
from chaoslab_server.settings import Settings
from chaoslab_server.store.tables import MessageRefused, MessageTable

logger = logging.getLogger(__name__)

MAX_DATA_LENGTH = 2000
# How long a silent client keeps its socket once it has been sent the end.
IDLE_SECONDS = 60

_EXAMPLE = '{"seq": 1, "data": "text"}'
_MALFORMED = f"Send text like {_EXAMPLE}, with at most {MAX_DATA_LENGTH} characters of data."
_SENDER = re.compile(r"[A-Za-z0-9._~-]{1,64}")
_BATCH_EXAMPLE = '{"sender": "k3Zp", "messages": [{"seq": 1, "data": "text"}]}'


class _Incoming(StrictModel):
    seq: int = Field(ge=1, lt=10**18)
    data: str = Field(max_length=MAX_DATA_LENGTH)


class _Batch(StrictModel):
    sender: str
    messages: list[_Incoming]


def add_message_routes(app: Quart, log: EventLog, settings: Settings, access: Access) -> None:
    """Add `/jobs/{id}/messages` and `/jobs/{id}/channel`."""
    messages = log.store.messages

    @app.post("/jobs/<job_id>/messages")
    async def add_messages(job_id: str) -> Response:
        job = access.job(job_id, request)
        batch = read_model(_Batch, read_object(await read_body(), _BATCH_EXAMPLE))
        _check_sender("sender", batch.sender)
        sent = [(message.seq, message.data) for message in batch.messages]
        try:
            seq = messages.add(job, batch.sender, sent, most=settings.max_messages)
        except MessageRefused as refusal:
            raise UnprocessableEntity(str(refusal)) from None
        return json_response({"received": seq})

    @app.get("/jobs/<job_id>/messages")
    async def list_messages(job_id: str) -> Response:
        after = read_cursor("after", request.args.get("after"), "a messageId")
        job = access.job(job_id, request)
        stored = messages.read(job.id, after=after or 0, limit=settings.batch_size)
        documents = [
            {"messageId": each.id, "sender": each.sender, "seq": each.seq, "data": each.data}
            for each in stored
        ]
        return json_response({"messages": documents})

    @app.websocket("/jobs/<job_id>/channel")
    async def channel(job_id: str) -> None:
        after = read_cursor("after", websocket.args.get("after"))
        if (sender := websocket.args.get("resume")) is not None:
            _check_sender("resume", sender)
        job = access.job(job_id, websocket)
        await _TwoWaySocket(job, sender, LogReader(log, job, after), messages, settings).run()


def _check_sender(name: str, sender: str) -> None:
    if not _SENDER.fullmatch(sender):
        raise BadRequest(
            f"{name} must be 1 to 64 of A-Z, a-z, 0-9 and -._~, not {sender[:70]!r}. "
            "Pick it at random, and keep it across connections."
        )


@dataclass
class _TwoWaySocket:
    """One WebSocket on `/channel`: a job's events go down, and numbered messages come up."""

    job: Job
    sender: str | None
    reader: LogReader
    messages: MessageTable
    settings: Settings
    _heartbeat_due: float = 0.0
    _idle: trio.CancelScope = field(default_factory=trio.CancelScope)

    async def run(self) -> None:
        received = self.messages.received(self.job.id, self.sender) if self.sender else 0
        await self._send({"received": received})
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._send_events)
            code, reason = await self._take_messages()
            nursery.cancel_scope.cancel()
        async with trio.open_nursery() as nursery:
            # The client's answer to the close may be queued behind more messages.
            nursery.start_soon(self._drop_messages)
            await websocket.close(code, reason)
            nursery.cancel_scope.cancel()

    async def _send_events(self) -> None:
        while True:
            due, events = self._heartbeat_due, []
            if self.reader.ended:
                await trio.sleep_until(due)
            else:
                events = await self.reader.read(due - trio.current_time())
            for event in events:
                await self._send(event_document(self.job.id, event))
            if events:
                self._put_off_closing()
            elif self._heartbeat_due == due:  # or else an acknowledgement broke the silence
                await self._send({"heartbeat": True})

    async def _take_messages(self) -> tuple[int, str]:
        """Store messages one by one, so a flood waits in the client. Gives the close frame."""
        with self._idle:
            while True:
                text = await websocket.receive()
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
        message = read_model(_Incoming, read_object(text, _EXAMPLE))
        if self.sender is None:
            # Named after its first message. The colon keeps any client from picking the name.
            self.sender = f"anonymous:{self.messages.newest_id(self.job.id) + 1}"
        return self.messages.add(
            self.job, self.sender, [(message.seq, message.data)], most=self.settings.max_messages
        )

    async def _drop_messages(self) -> None:
        while True:
            await websocket.receive()

    def _put_off_closing(self) -> None:
        if self.reader.ended:
            self._idle.deadline = trio.current_time() + IDLE_SECONDS

    async def _send(self, document: Mapping[str, object]) -> None:
        self._heartbeat_due = trio.current_time() + self.settings.heartbeat
        await websocket.send(encode(document))
