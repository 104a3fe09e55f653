"""The routes for jobs: submitting, following by each transport, looking up, and dead letters.

Heartbeats are ordinary messages, because a web page sees neither SSE comments nor WebSocket pings.
A stream's first read does not wait, so that a subscriber learns at once that it gets through.
"""

from dataclasses import dataclass
from typing import Self

import trio
from quart import Quart, Response, current_app, request, websocket
from quart.wrappers.response import ResponseBody
from werkzeug.exceptions import BadRequest, NotFound

from chaoslab_server.http.access import Access
from chaoslab_server.http.documents import (
    accepted_response,
    empty_response,
    encode,
    event_document,
    json_response,
    read_body,
    read_cursor,
    token_document,
)
from chaoslab_server.http.submit import Dispatcher, read_submission
from chaoslab_server.jobs.event_log import EventLog, LogReader
from chaoslab_server.model import Job
from chaoslab_server.settings import Settings
from chaoslab_server.store.store import Store

PAGE_SIZE = 100
EVENT_STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",
}


@dataclass(frozen=True)
class JobRoutes:
    """`/jobs` and `/dead-letters`."""

    store: Store
    log: EventLog
    settings: Settings
    access: Access
    dispatcher: Dispatcher

    def register(self, app: Quart) -> None:
        app.post("/jobs")(self.submit)
        app.post("/jobs/sync")(self.submit_and_wait)
        app.get("/jobs/<job_id>")(self.status)
        app.get("/jobs/<job_id>/events")(self.events)
        app.get("/jobs/<job_id>/poll")(self.poll)
        app.websocket("/jobs/<job_id>/socket")(self.socket)
        app.get("/jobs")(self.look_up)
        app.get("/dead-letters")(self.dead_letters)
        app.post("/dead-letters/<job_id>/retry")(self.retry)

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
        reader = self._subscribe(self.access.job(job_id, request), after or 0)
        newest = self.store.newest_event(job_id)
        if newest.is_end and after == newest.id:
            # EventSource reconnects whenever a stream closes. A 204 is what stops it.
            return empty_response(204, {"Cache-Control": "no-store"})
        if request.method == "HEAD":
            return empty_response(200, EVENT_STREAM_HEADERS)
        stream = _SseBody(reader, self.settings.heartbeat)
        return current_app.response_class(stream, 200, EVENT_STREAM_HEADERS)

    async def poll(self, job_id: str) -> Response:
        after = read_cursor("after", request.args.get("after"))
        reader = self._subscribe(self.access.job(job_id, request), after)
        events = await reader.read(self.settings.long_poll_hold)
        return json_response({"events": [event_document(job_id, event) for event in events]})

    async def socket(self, job_id: str) -> None:
        after = read_cursor("after", websocket.args.get("after"))
        reader = self._subscribe(self.access.job(job_id, websocket), after or 0)
        wait = 0.0
        while not reader.ended:
            events = await reader.read(wait)
            wait = self.settings.heartbeat
            if not events:
                await websocket.send(encode({"heartbeat": True}))
            for event in events:
                await websocket.send(encode(event_document(job_id, event)))
        await websocket.close(1000)

    async def look_up(self) -> Response:
        owner = self.access.required_owner(request)
        if (reference := request.args.get("reference")) is None:
            raise BadRequest("Name the reference that the job was sent with: /jobs?reference=R.")
        jobs = self.store.jobs_with_reference(owner, reference, limit=PAGE_SIZE)
        return json_response({"jobs": [self._entry(job) for job in jobs]})

    async def dead_letters(self) -> Response:
        owner = self.access.required_owner(request)
        if (after := request.args.get("after")) is not None:
            job = self.store.job(after)
            if job is None or job.owner != owner or not self.store.failures.is_dead_letter(after):
                raise BadRequest(
                    f"after must be the ID of one of your dead letters, not {after[:40]!r}. "
                    "Use the last page's next, or leave it out."
                )
        jobs = self.store.dead_letters(owner, after=after, limit=PAGE_SIZE + 1)
        page = jobs[:PAGE_SIZE]
        return json_response(
            {
                "deadLetters": [self._dead_letter(job) for job in page],
                "next": page[-1].id if len(jobs) > PAGE_SIZE else None,
            }
        )

    async def retry(self, job_id: str) -> Response:
        # A server that is going down must not take a job on.
        await trio.lowlevel.checkpoint_if_cancelled()
        self.access.submitter(request)
        # A token travels in URLs and ends up in logs, so it cannot have work done again.
        dead = self.access.job(job_id, request, by_token=False)
        if not self.store.failures.is_dead_letter(dead.id):
            raise NotFound("This job is not a dead letter. GET /dead-letters lists those that are.")
        return accepted_response(self.dispatcher.retry(dead))

    async def _submitted_job(self) -> Job:
        submitter = self.access.submitter(request)
        return self.dispatcher.submit(
            read_submission(request.headers, await read_body()), submitter
        )

    def _subscribe(self, job: Job, after: int | None) -> LogReader:
        return LogReader(self.log, job.id, after, self.settings.batch_size)

    def _entry(self, job: Job) -> dict[str, object]:
        status = event_document(job.id, self.store.newest_event(job.id))
        return status | token_document(job) | {"reference": job.reference}

    def _dead_letter(self, job: Job) -> dict[str, object]:
        failure, retry = self.store.failures.newest(job.id), self.store.retry_of(job.id)
        assert failure is not None, "it is committed with the dead letter"
        return self._entry(job) | {
            "reason": failure.reason,
            "attempts": failure.attempt,
            "retriedAs": None if retry is None else retry.id,
        }


class _SseBody(ResponseBody):
    """A log as server-sent events. An abandoned generator would close only when collected."""

    def __init__(self, reader: LogReader, heartbeat: float) -> None:
        self._reader = reader
        self._heartbeat = heartbeat
        self._wait = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        pass

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if self._reader.ended:
            raise StopAsyncIteration
        events = await self._reader.read(self._wait)
        self._wait = self._heartbeat
        if not events:
            return b"event: heartbeat\ndata: {}\n\n"
        job_id = self._reader.job_id
        return "".join(
            f"id: {event.id}\ndata: {encode(event_document(job_id, event))}\n\n" for event in events
        ).encode()
