"""Messages from a client to its job, by POST or over the two-way WebSocket."""

import re
from dataclasses import dataclass

from quart import Quart, Response, request, websocket
from werkzeug.exceptions import BadRequest, UnprocessableEntity

from chaoslab_server.http.access import Access
from chaoslab_server.http.channel import Channel, Upstream
from chaoslab_server.http.documents import json_response
from chaoslab_server.http.inputs import Strict, read_body, read_cursor, read_model, read_object
from chaoslab_server.jobs.event_log import EventLog
from chaoslab_server.jobs.subscription import Subscription
from chaoslab_server.settings import Settings
from chaoslab_server.store.store import Store
from chaoslab_server.store.tables.messages import MessageRefused

_SENDER = re.compile(r"[A-Za-z0-9._~-]{1,64}")
_EXAMPLE = '{"sender": "k3Zp", "messages": [{"seq": 1, "data": "text"}]}'


class _Batch(Strict):
    sender: str
    messages: list[Upstream]


@dataclass(frozen=True)
class MessageRoutes:
    store: Store
    log: EventLog
    settings: Settings
    access: Access

    def register(self, app: Quart) -> None:
        app.post("/jobs/<job_id>/messages")(self.add_messages)
        app.get("/jobs/<job_id>/messages")(self.list_messages)
        app.websocket("/jobs/<job_id>/channel")(self.channel)

    async def add_messages(self, job_id: str) -> Response:
        job = self.access.job(job_id, request)
        batch = read_model(_Batch, read_object(await read_body(), _EXAMPLE))
        _check_sender("sender", batch.sender)
        sent = [(message.seq, message.data) for message in batch.messages]
        try:
            seq = self.store.messages.add(job, batch.sender, sent, most=self.settings.max_messages)
        except MessageRefused as refusal:
            raise UnprocessableEntity(str(refusal)) from None
        return json_response({"received": seq})

    async def list_messages(self, job_id: str) -> Response:
        after = read_cursor("after", request.args.get("after"), "a messageId")
        job = self.access.job(job_id, request)
        stored = self.store.messages.read(job.id, after=after or 0, limit=self.settings.batch_size)
        documents = [
            {"messageId": each.id, "sender": each.sender, "seq": each.seq, "data": each.data}
            for each in stored
        ]
        return json_response({"messages": documents})

    async def channel(self, job_id: str) -> None:
        after = read_cursor("after", websocket.args.get("after"))
        if (sender := websocket.args.get("resume")) is not None:
            _check_sender("resume", sender)
        job = self.access.job(job_id, websocket)
        events = Subscription(self.store, self.log, job.id, after, self.settings.batch_size)
        await Channel(websocket, job, sender, events, self.store.messages, self.settings).run()


def _check_sender(name: str, sender: str) -> None:
    if not _SENDER.fullmatch(sender):
        raise BadRequest(
            f"{name} must be 1 to 64 of A-Z, a-z, 0-9 and -._~, not {sender[:70]!r}. "
            "Pick it at random, and keep it across connections."
        )
