"""Finding one's own jobs again: by reference, and among the dead letters."""

from dataclasses import dataclass

import trio
from quart import Quart, Response, request
from werkzeug.exceptions import BadRequest, NotFound

from chaoslab_server.http.access import Access
from chaoslab_server.http.documents import (
    accepted_response,
    event_document,
    json_response,
    token_document,
)
from chaoslab_server.jobs.intake import Intake
from chaoslab_server.jobs.model import Job
from chaoslab_server.store.store import Store

PAGE_SIZE = 100


@dataclass(frozen=True)
class OwnerRoutes:
    store: Store
    access: Access
    intake: Intake

    def register(self, app: Quart) -> None:
        app.get("/jobs")(self.look_up)
        app.get("/dead-letters")(self.dead_letters)
        app.post("/dead-letters/<job_id>/retry")(self.retry)

    async def look_up(self) -> Response:
        owner = self.access.known_caller(request)
        if (reference := request.args.get("reference")) is None:
            raise BadRequest("Name the reference that the job was sent with: /jobs?reference=R.")
        jobs = self.store.jobs_with_reference(owner, reference, limit=PAGE_SIZE)
        return json_response({"jobs": [self._entry(job) for job in jobs]})

    async def dead_letters(self) -> Response:
        owner = self.access.known_caller(request)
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
        return accepted_response(self.intake.retry(dead))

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
