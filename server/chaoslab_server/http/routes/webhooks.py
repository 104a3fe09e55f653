"""The signed routes: webhooks from providers and workers, and the outbox that a relay reads.

Providers and workers have a secret each, and neither can speak for the other's jobs.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeVar

import msgspec
from pydantic import Field
from quart import Quart, Response, request
from werkzeug.exceptions import BadRequest, Forbidden, Unauthorized

from chaoslab_server.backends.protocol import EndedQuery, OutboxCursor, WorkerPayload, WorkerUpdate
from chaoslab_server.http.documents import (
    StrictModel,
    empty_response,
    json_response,
    read_body,
    read_model,
    read_object,
)
from chaoslab_server.http.middleware import when_answered
from chaoslab_server.jobs.event_log import EventLog
from chaoslab_server.jobs.external import ExternalJobs
from chaoslab_server.jobs.outbox import JobOutbox
from chaoslab_server.model import POOL, Job
from chaoslab_server.settings import Settings
from chaoslab_server.signatures import verify_webhook
from chaoslab_server.store.store import Store
from chaoslab_server.store.tables import Callback

logger = logging.getLogger(__name__)

_EXAMPLE = '{"type": "job.updated", "data": {"jobId": "...", "status": "completed"}}'

Document = TypeVar("Document")


class _Update(StrictModel):
    job_id: str | None = Field(default=None, min_length=1, max_length=255, alias="jobId")
    provider_id: str | None = Field(default=None, min_length=1, max_length=255, alias="providerId")
    status: Literal["processing", "completed", "failed"]
    progress: float | None = Field(default=None, ge=0, le=1)


class _Payload(StrictModel):
    data: _Update


@dataclass(frozen=True)
class WebhookRoutes:
    """`/webhooks`. A provider's callback is verified, stored, acknowledged, and then applied."""

    store: Store
    settings: Settings
    now: Callable[[], float]
    external: ExternalJobs
    log: EventLog

    def register(self, app: Quart) -> None:
        app.post("/webhooks")(self.receive)

    async def receive(self) -> Response:
        body = await read_body()
        if self._is_from_worker(body):
            self._apply(_decode(body, WorkerPayload).data)
            return empty_response(204, {})
        if (secret := self.settings.webhook_secret) is None:
            raise Forbidden(
                "This server has no webhook secret, so it takes no webhooks. "
                "Start it with CHAOSLAB_WEBHOOK_SECRET set."
            )
        webhook_id = verify_webhook(secret, request.headers, body, self.now())
        document = read_object(body, _EXAMPLE)
        if document.get("type") == "job.updated":
            self._keep(webhook_id, read_model(_Payload, document).data)
        return empty_response(204, {})

    def _is_from_worker(self, body: bytes) -> bool:
        if (secret := self.settings.worker_secret) is None:
            return False
        try:
            verify_webhook(secret, request.headers, body, self.now())
        except (BadRequest, Unauthorized):
            return False
        return True

    def _apply(self, update: WorkerUpdate) -> None:
        """Log a worker's report at once: no slow work hangs on it, and a repeat does no harm."""
        job = self.store.job(update.job_id)
        if job is None or job.backend == POOL:
            return
        if update.status == "processing":
            self.log.advance(job, update.progress)
        else:
            self.log.end(job, update.failure)

    def _keep(self, webhook_id: str, update: _Update) -> None:
        if update.job_id is None and update.provider_id is None:
            raise BadRequest("data must name its job by jobId or providerId, and has neither.")
        callback = Callback(webhook_id, update.status, round(update.progress or 0, 6))
        job = self._job_for(update)
        add = partial(self.store.callbacks.add, callback, now=self.now())
        if job is None:
            add(for_provider=update.provider_id)
        elif job.external and not self.store.newest_event(job.id).is_end:
            add(for_job=job.id)
            self.external.take_after(when_answered(request.scope), job)
        elif job.external and self.store.failures.is_dead_letter(job.id):
            add(for_job=job.id)
            if update.status != "processing":
                said = "Job %s timed out, and its provider now says %s. Retry the dead letter."
                logger.warning(said, job.id, update.status)
        else:
            add()

    def _job_for(self, update: _Update) -> Job | None:
        job = None if update.job_id is None else self.store.job(update.job_id)
        if job is None and update.provider_id is not None:
            return self.store.job_of_provider(update.provider_id)
        # The provider knows a job only by its first ID.
        while job is not None and (retry := self.store.retry_of(job.id)) is not None:
            job = retry
        return job


@dataclass(frozen=True)
class OutboxRoutes:
    """`/outbox`, where a back end's relay asks for jobs. It signs as it does a webhook."""

    outbox: JobOutbox
    worker_secret: str
    now: Callable[[], float]

    def register(self, app: Quart) -> None:
        app.post("/outbox")(self.offer)
        app.post("/outbox/ended")(self.ended)

    async def offer(self) -> Response:
        page = await self.outbox.page(await self._read(OutboxCursor))
        return json_response(msgspec.to_builtins(page))

    async def ended(self) -> Response:
        return json_response({"ended": self.outbox.has_ended((await self._read(EndedQuery)).job)})

    async def _read(self, kind: type[Document]) -> Document:
        body = await read_body()
        verify_webhook(self.worker_secret, request.headers, body, self.now())
        return _decode(body, kind)


def _decode(body: bytes, kind: type[Document]) -> Document:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.DecodeError as error:
        raise BadRequest(f"That is not what a worker sends: {error}.") from None
