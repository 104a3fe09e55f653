"""Submitting a job, and following it."""

from dataclasses import dataclass

from quart import Quart, Response, current_app, request, websocket

from chaoslab_server.http.access import Access
from chaoslab_server.http.documents import (
    accepted_response,
    empty_response,
    event_document,
    json_response,
    token_document,
)
from chaoslab_server.http.inputs import read_body, read_cursor, read_submission
from chaoslab_server.http.streams import EVENT_STREAM_HEADERS, EventStream, send_messages
from chaoslab_server.jobs.event_log import EventLog
from chaoslab_server.jobs.intake import Intake
from chaoslab_server.jobs.model import Job
from chaoslab_server.jobs.subscription import Subscription
from chaoslab_server.settings import Settings
from chaoslab_server.store.store import Store


@dataclass(frozen=True)
class JobRoutes:
    store: Store
    log: EventLog
    settings: Settings
    access: Access
    intake: Intake

    def register(self, app: Quart) -> None:
        app.post("/jobs")(self.submit)
        app.post("/jobs/sync")(self.submit_and_wait)
        app.get("/jobs/<job_id>")(self.status)
        app.get("/jobs/<job_id>/events")(self.events)
        app.get("/jobs/<job_id>/poll")(self.poll)
        app.websocket("/jobs/<job_id>/socket")(self.socket)

    async def submit(self) -> Response:
        return accepted_response(await self._submitted_job())

    async def submit_and_wait(self) -> Response:
        job = await self._submitted_job()
        end = await self.log.wait_for_end(job.id)
        document = event_document(job.id, end) | token_document(job)
        return json_response(document, location=f"/jobs/{job.id}")

    async def status(self, job_id: str) -> Response:
        job = self.access.job(job_id, request)
        return json_response(event_document(job.id, self.store.newest_event(job.id)))

    async def events(self, job_id: str) -> Response:
        # The header comes first: on a reconnect, the URL still holds the cursor it began with.
        # An empty ID is how SSE says "none".
        after = read_cursor("Last-Event-ID", request.headers.get("Last-Event-ID") or None)
        if after is None:
            after = read_cursor("lastEventId", request.args.get("lastEventId") or None)
        subscription = self._subscribe(self.access.job(job_id, request), after or 0)
        newest = self.store.newest_event(job_id)
        if newest.is_end and after == newest.id:
            # EventSource reconnects whenever a stream closes. A 204 is what stops it.
            return empty_response(204, {"Cache-Control": "no-store"})
        if request.method == "HEAD":
            return empty_response(200, EVENT_STREAM_HEADERS)
        stream = EventStream(subscription, self.settings.heartbeat)
        return current_app.response_class(stream, 200, EVENT_STREAM_HEADERS)

    async def poll(self, job_id: str) -> Response:
        after = read_cursor("after", request.args.get("after"))
        subscription = self._subscribe(self.access.job(job_id, request), after)
        events = await subscription.read(self.settings.long_poll_hold)
        return json_response({"events": [event_document(job_id, event) for event in events]})

    async def socket(self, job_id: str) -> None:
        after = read_cursor("after", websocket.args.get("after"))
        subscription = self._subscribe(self.access.job(job_id, websocket), after or 0)
        await send_messages(websocket, subscription, self.settings.heartbeat)

    async def _submitted_job(self) -> Job:
        submitter = self.access.submitter(request)
        return self.intake.submit(read_submission(request.headers, await read_body()), submitter)

    def _subscribe(self, job: Job, after: int | None) -> Subscription:
        return Subscription(self.store, self.log, job.id, after, self.settings.batch_size)
