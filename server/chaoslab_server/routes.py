"""The API's routes. Each is async, or Quart would run it in a thread."""

from collections.abc import Callable
from dataclasses import dataclass

import trio
from quart import Response, request, websocket
from quart_trio import QuartTrio
from werkzeug.exceptions import NotFound, RequestEntityTooLarge, UnprocessableEntity

from chaoslab_server.documents import event_document, json_response
from chaoslab_server.inputs import Submission, read_cursor, read_submission
from chaoslab_server.jobs import Job
from chaoslab_server.runner import Runner
from chaoslab_server.settings import Settings
from chaoslab_server.store import Key, Store
from chaoslab_server.streams import EVENT_STREAM_HEADERS, EventStream, send_messages
from chaoslab_server.subscription import Subscription


@dataclass(frozen=True)
class Routes:
    app: QuartTrio
    store: Store
    runner: Runner
    settings: Settings
    now: Callable[[], float]
    new_id: Callable[[], str]

    def register(self) -> None:
        self.app.post("/jobs")(self.submit)
        self.app.post("/jobs/sync")(self.submit_and_wait)
        self.app.get("/jobs/<job_id>")(self.status)
        self.app.get("/jobs/<job_id>/events")(self.events)
        self.app.get("/jobs/<job_id>/poll")(self.poll)
        self.app.websocket("/jobs/<job_id>/socket")(self.socket)

    async def submit(self) -> Response:
        job_id = self._job_for(await self._submission())
        return json_response({"jobId": job_id}, 202, location=f"/jobs/{job_id}")

    async def submit_and_wait(self) -> Response:
        job_id = self._job_for(await self._submission())
        end = await self.runner.wait_for_end(job_id)
        return json_response(event_document(job_id, end), location=f"/jobs/{job_id}")

    async def status(self, job_id: str) -> Response:
        self._require(job_id)
        return json_response(event_document(job_id, self.store.newest_event(job_id)))

    async def events(self, job_id: str) -> Response:
        # The header comes first: on a reconnect, the URL still holds the cursor it began with.
        # An empty ID is how SSE says "none".
        after = read_cursor("Last-Event-ID", request.headers.get("Last-Event-ID") or None)
        if after is None:
            after = read_cursor("lastEventId", request.args.get("lastEventId") or None)
        subscription = self._subscribe(job_id, after or 0)
        newest = self.store.newest_event(job_id)
        if newest.is_end and after == newest.id:
            # EventSource reconnects whenever a stream closes. A 204 is what stops it.
            return self._without_body(204, {"Cache-Control": "no-store"})
        if request.method == "HEAD":
            return self._without_body(200, EVENT_STREAM_HEADERS)
        stream = EventStream(subscription, self.settings.heartbeat)
        return self.app.response_class(stream, 200, EVENT_STREAM_HEADERS)

    async def poll(self, job_id: str) -> Response:
        subscription = self._subscribe(job_id, read_cursor("after", request.args.get("after")))
        events = await subscription.read(self.settings.long_poll_hold)
        return json_response({"events": [event_document(job_id, event) for event in events]})

    async def socket(self, job_id: str) -> None:
        after = read_cursor("after", websocket.args.get("after"))
        await send_messages(websocket, self._subscribe(job_id, after or 0), self.settings.heartbeat)

    async def _submission(self) -> Submission:
        try:
            body = await request.get_data(cache=False, as_text=False, parse_form_data=False)
        except RequestEntityTooLarge:
            limit = self.settings.max_body_bytes
            raise RequestEntityTooLarge(f"The body may have at most {limit} bytes.") from None
        # The last chance to stop: a server that is going down must not take a job on.
        await trio.lowlevel.checkpoint_if_cancelled()
        return read_submission(request.headers, body)

    def _job_for(self, submission: Submission) -> str:
        """Find the key's job, or make one. With no await in between, a race makes one job."""
        now = self.now()
        credential, value = submission.credential_hash, submission.key
        if value is not None and (known := self.store.key(credential, value, now=now)):
            if known.body_hash != submission.body_hash:
                raise UnprocessableEntity(
                    "This Idempotency-Key was used with another body. "
                    "Send the same body to retry, or a new key for a new job."
                )
            return known.job_id

        options = submission.options
        job = Job(
            self.new_id(),
            reference=options.reference,
            duration=options.duration,
            progress_events=options.progress_events,
            fail=options.fail,
        )
        key = None
        if value is not None:
            expires_at = now + self.settings.key_lifetime
            key = Key(credential, value, submission.body_hash, job.id, expires_at)
        self.store.add_job(job, key, now=now)
        self.runner.start(self.app.nursery, job)
        return job.id

    def _require(self, job_id: str) -> None:
        if self.store.job(job_id) is None:
            raise NotFound("No job has this ID. Use the jobId that POST /jobs answered with.")

    def _subscribe(self, job_id: str, after: int | None) -> Subscription:
        self._require(job_id)
        return Subscription(self.store, self.runner, job_id, after, self.settings.batch_size)

    def _without_body(self, status: int, headers: dict[str, str]) -> Response:
        response = self.app.response_class(b"", status, headers)
        del response.headers["Content-Length"]
        return response
