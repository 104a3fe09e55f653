"""Callbacks are verified, stored and acknowledged. A provider's are bridged only after that.

Providers and workers have a secret each, and neither can speak for the other's jobs.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import msgspec
from pydantic import Field
from quart import Quart, Response, request
from werkzeug.exceptions import BadRequest, Forbidden, Unauthorized

from chaoslab_server.http.documents import empty_response
from chaoslab_server.http.inputs import Strict, read_body, read_model, read_object
from chaoslab_server.http.middleware import when_answered
from chaoslab_server.jobs.bridge import Bridge
from chaoslab_server.jobs.event_log import EventLog
from chaoslab_server.jobs.model import Job
from chaoslab_server.jobs.recipe import Setback
from chaoslab_server.settings import Settings
from chaoslab_server.signatures import verify_webhook
from chaoslab_server.store.store import Store
from chaoslab_server.store.tables.inbox import Callback

logger = logging.getLogger(__name__)

_EXAMPLE = '{"type": "job.updated", "data": {"jobId": "...", "status": "completed"}}'


class _Update(Strict):
    job_id: str | None = Field(default=None, min_length=1, max_length=255, alias="jobId")
    provider_id: str | None = Field(default=None, min_length=1, max_length=255, alias="providerId")
    status: Literal["processing", "completed", "failed"]
    progress: float | None = Field(default=None, ge=0, le=1)


class _Payload(Strict):
    data: _Update


class WorkerUpdate(msgspec.Struct, rename="camel"):
    job_id: str
    status: Literal["processing", "completed", "failed"]
    progress: float = 0
    setback: Setback | None = None  # of a job that failed


class WorkerPayload(msgspec.Struct, tag="job.updated"):
    data: WorkerUpdate


@dataclass(frozen=True)
class WebhookRoutes:
    store: Store
    settings: Settings
    now: Callable[[], float]
    bridge: Bridge
    log: EventLog

    def register(self, app: Quart) -> None:
        app.post("/webhooks")(self.receive)

    async def receive(self) -> Response:
        body = await read_body()
        if self._is_from_worker(body):
            self._apply(msgspec.json.decode(body, type=WorkerPayload).data)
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
        """Straight to the log: no slow work hangs on it, and a repeat is no news."""
        job = self.store.job(update.job_id)
        if job is None or job.backend == "pool":
            return
        if update.status == "processing":
            self.log.advance(job, update.progress)
        else:
            self.log.end(job, update.setback)

    def _keep(self, webhook_id: str, update: _Update) -> None:
        if update.job_id is None and update.provider_id is None:
            raise BadRequest("data must name its job by jobId or providerId, and has neither.")
        callback = Callback(webhook_id, update.status, round(update.progress or 0, 6))
        job = self._job_for(update)
        if job is None:
            self.store.inbox.add(callback, now=self.now(), for_provider=update.provider_id)
        elif job.external and not self.store.newest_event(job.id).is_end:
            self.store.inbox.add(callback, now=self.now(), for_job=job.id)
            self.bridge.take_after(when_answered(request.scope), job)
        elif job.external and self.store.failures.is_dead_letter(job.id):
            self.store.inbox.add(callback, now=self.now(), for_job=job.id)
            if update.status != "processing":
                logger.warning(
                    "Job %s timed out, and its provider now says %s. Retry the dead letter.",
                    *(job.id, update.status),
                )
        else:
            self.store.inbox.add(callback, now=self.now())

    def _job_for(self, update: _Update) -> Job | None:
        job = None if update.job_id is None else self.store.job(update.job_id)
        if job is None and update.provider_id is not None:
            return self.store.job_of_provider(update.provider_id)
        # The provider knows a job only by its first ID.
        while job is not None and (retry := self.store.retry_of(job.id)) is not None:
            job = retry
        return job
