"""The routes for jobs: submitting, following by each transport, looking up, and dead letters.

Heartbeats are ordinary messages, because a web page sees neither SSE comments nor WebSocket pings.
A stream's first read does not wait, so that a subscriber learns at once that it gets through.
"""

from collections.abc import AsyncIterator

import trio
from quart import Quart, Response, current_app, request, websocket
from werkzeug.exceptions import BadRequest, NotFound

from chaoslab_server.http.access import Access
from chaoslab_server.http.documents import (
    empty_response,
    encode,
    event_document,
    json_response,
    read_body,
    read_cursor,
)
from chaoslab_server.http.submit import Dispatcher
from chaoslab_server.jobs.event_log import EventLog, LogReader
from chaoslab_server.model import Job, JobEvent
from chaoslab_server.settings import Settings
from chaoslab_server.store.store import Store

PAGE_SIZE = 100
EVENT_STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",
}


def add_job_routes(
    app: Quart, log: EventLog, settings: Settings, access: Access, dispatcher: Dispatcher
) -> None:
    """Add `/jobs` and `/dead-letters`."""
    store = log.store

    async def submitted_job() -> Job:
        submitter = access.submitter(request)
        return dispatcher.submit(request.headers, await read_body(), submitter)

    @app.post("/jobs")
    async def submit() -> Response:
        return _accepted(await submitted_job())

    @app.post("/jobs/sync")
    async def submit_and_wait() -> Response:
        job = await submitted_job()
        end = await log.wait_for_end(job.id)
        document = event_document(job.id, end) | _token_of(job)
        return json_response(document, location=f"/jobs/{job.id}")

    @app.get("/jobs/<job_id>")
    async def status(job_id: str) -> Response:
        job = access.job(job_id, request)
        return json_response(event_document(job.id, store.newest_event(job.id)))

    @app.get("/jobs/<job_id>/events")
    async def events(job_id: str) -> Response:
        # The header comes first: on a reconnect, the URL still holds the cursor it began with.
        # An empty ID is how SSE says "none".
        after = read_cursor("Last-Event-ID", request.headers.get("Last-Event-ID") or None)
        if after is None:
            after = read_cursor("lastEventId", request.args.get("lastEventId") or None)
        reader = LogReader(log, access.job(job_id, request), after or 0)
        newest = store.newest_event(job_id)
        if newest.is_end and after == newest.id:
            # EventSource reconnects whenever a stream closes. A 204 is what stops it.
            return empty_response(204, {"Cache-Control": "no-store"})
        if request.method == "HEAD":
            return empty_response(200, EVENT_STREAM_HEADERS)
        stream = _server_sent_events(reader, settings.heartbeat)
        return current_app.response_class(stream, 200, EVENT_STREAM_HEADERS)

    @app.get("/jobs/<job_id>/poll")
    async def poll(job_id: str) -> Response:
        after = read_cursor("after", request.args.get("after"))
        reader = LogReader(log, access.job(job_id, request), after)
        events = await reader.read(settings.long_poll_hold)
        return json_response({"events": [event_document(job_id, event) for event in events]})

    @app.websocket("/jobs/<job_id>/socket")
    async def socket(job_id: str) -> None:
        after = read_cursor("after", websocket.args.get("after"))
        reader = LogReader(log, access.job(job_id, websocket), after or 0)
        wait = 0.0
        while not reader.ended:
            events = await reader.read(wait)
            wait = settings.heartbeat
            if not events:
                await websocket.send(encode({"heartbeat": True}))
            for event in events:
                await websocket.send(encode(event_document(job_id, event)))
        await websocket.close(1000)

    @app.get("/jobs")
    async def look_up() -> Response:
        owner = access.required_owner(request)
        if (reference := request.args.get("reference")) is None:
            raise BadRequest("Name the reference that the job was sent with: /jobs?reference=R.")
        jobs = store.jobs_with_reference(owner, reference, limit=PAGE_SIZE)
        return json_response({"jobs": [_entry(store, job) for job in jobs]})

    @app.get("/dead-letters")
    async def dead_letters() -> Response:
        owner = access.required_owner(request)
        if (after := request.args.get("after")) is not None:
            job = store.job(after)
            if job is None or job.owner != owner or not store.failures.is_dead_letter(after):
                raise BadRequest(
                    f"after must be the ID of one of your dead letters, not {after[:40]!r}. "
                    "Use the last page's next, or leave it out."
                )
        jobs = store.dead_letters(owner, after=after, limit=PAGE_SIZE + 1)
        page = jobs[:PAGE_SIZE]
        return json_response(
            {
                "deadLetters": [_dead_letter(store, job) for job in page],
                "next": page[-1].id if len(jobs) > PAGE_SIZE else None,
            }
        )

    @app.post("/dead-letters/<job_id>/retry")
    async def retry(job_id: str) -> Response:
        # A server that is going down must not take a job on.
        await trio.lowlevel.checkpoint_if_cancelled()
        access.submitter(request)
        # A token travels in URLs and ends up in logs, so it cannot have work done again.
        dead = access.job(job_id, request, by_token=False)
        if not store.failures.is_dead_letter(dead.id):
            raise NotFound("This job is not a dead letter. GET /dead-letters lists those that are.")
        return _accepted(dispatcher.retry(dead))


def _token_of(job: Job) -> dict[str, object]:
    """What to add to an answer that only the job's owner gets."""
    return {} if job.token is None else {"token": job.token}


def _accepted(job: Job) -> Response:
    return json_response({"jobId": job.id} | _token_of(job), 202, location=f"/jobs/{job.id}")


def _entry(store: Store, job: Job) -> dict[str, object]:
    status = event_document(job.id, store.newest_event(job.id))
    return status | _token_of(job) | {"reference": job.reference}


def _dead_letter(store: Store, job: Job) -> dict[str, object]:
    failure, retry = store.failures.newest(job.id), store.retry_of(job.id)
    assert failure is not None, "it is committed with the dead letter"
    return _entry(store, job) | {
        "reason": failure.reason,
        "attempts": failure.attempt,
        "retriedAs": None if retry is None else retry.id,
    }


async def _server_sent_events(reader: LogReader, heartbeat: float) -> AsyncIterator[bytes]:
    """A log as an event stream. Quart closes the generator when its subscriber leaves."""
    wait = 0.0
    while not reader.ended:
        yield _in_event_stream(reader.job_id, await reader.read(wait))
        wait = heartbeat


def _in_event_stream(job_id: str, events: list[JobEvent]) -> bytes:
    texts = [f"id: {each.id}\ndata: {encode(event_document(job_id, each))}\n\n" for each in events]
    return "".join(texts).encode() or b"event: heartbeat\ndata: {}\n\n"
