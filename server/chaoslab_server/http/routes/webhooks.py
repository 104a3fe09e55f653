"""The signed routes: webhooks from providers and workers, and the outbox that a relay reads.

Providers and workers have a secret each, and neither can speak for the other's jobs.
"""

import logging
from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

import msgspec
from pydantic import Field
from quart import Quart, Response, request
from werkzeug.exceptions import BadRequest, Forbidden, Unauthorized

from chaoslab_server.backends.protocol import (
    JobQuery,
    OutboxCursor,
    PlaceUpdate,
    WorkerPayload,
    WorkerUpdate,
)
from chaoslab_server.default_backend import POOL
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
from chaoslab_server.jobs.runners import ExternalJobs, JobOutbox
from chaoslab_server.model import Job
from chaoslab_server.settings import Settings
from chaoslab_server.signatures import verify_webhook
from chaoslab_server.store.store import Store
from chaoslab_server.store.tables import Callback

logger = logging.getLogger(__name__)

_EXAMPLE = '{"type": "job.updated", "data": {"jobId": "...", "status": "completed"}}'

FromWorker = TypeVar("FromWorker")


class _Update(StrictModel):
    job_id: str | None = Field(default=None, min_length=1, max_length=255, alias="jobId")
    provider_id: str | None = Field(default=None, min_length=1, max_length=255, alias="providerId")
    status: Literal["processing", "completed", "failed"]
    progress: float | None = Field(default=None, ge=0, le=1)


class _Payload(StrictModel):
    data: _Update


def add_webhook_route(
    app: Quart, log: EventLog, settings: Settings, now: Callable[[], float], external: ExternalJobs
) -> None:
    """Add `/webhooks`. A provider's callback is verified, stored, acknowledged, then applied."""

    @app.post("/webhooks")
    async def receive() -> Response:
        body = await read_body()
        if _is_signed_with(settings.worker_secret, body, now()):
            _log_report(log, _decode(body, WorkerPayload).data)
            return empty_response(204, {})
        if settings.webhook_secret is None:
            raise Forbidden(
                "This server has no webhook secret, so it takes no webhooks. "
                "Start it with CHAOSLAB_WEBHOOK_SECRET set."
            )
        webhook_id = verify_webhook(settings.webhook_secret, request.headers, body, now())
        document = read_object(body, _EXAMPLE)
        if document.get("type") == "job.updated":
            _keep_callback(external, webhook_id, read_model(_Payload, document).data, now())
        return empty_response(204, {})


def _is_signed_with(secret: str | None, body: bytes, now: float) -> bool:
    if secret is None:
        return False
    try:
        verify_webhook(secret, request.headers, body, now)
    except (BadRequest, Unauthorized):
        return False
    return True


def _log_report(log: EventLog, update: WorkerUpdate) -> None:
    """Log a worker's report at once: no slow work hangs on it, and a repeat does no harm."""
    job = log.store.job(update.job_id)
    if job is None or job.backend == POOL:
        return
    if update.status == "processing":
        log.advance(job, update.progress)
    else:
        log.end(job, update.failure)


def _keep_callback(external: ExternalJobs, webhook_id: str, update: _Update, now: float) -> None:
    if update.job_id is None and update.provider_id is None:
        raise BadRequest("data must name its job by jobId or providerId, and has neither.")
    store = external.store
    callback = Callback(webhook_id, update.status, round(update.progress or 0, 6))
    job = _job_for(store, update)
    add = partial(store.callbacks.add, callback, now=now)
    if job is None:
        add(for_provider=update.provider_id)
    elif job.external and not store.newest_event(job.id).is_end:
        add(for_job=job.id)
        external.take_after(when_answered(request.scope), job)
    elif job.external and store.failures.is_dead_letter(job.id):
        add(for_job=job.id)
        if update.status != "processing":
            said = "Job %s timed out, and its provider now says %s. Retry the dead letter."
            logger.warning(said, job.id, update.status)
    else:
        add()


def _job_for(store: Store, update: _Update) -> Job | None:
    job = None if update.job_id is None else store.job(update.job_id)
    if job is None and update.provider_id is not None:
        return store.job_of_provider(update.provider_id)
    # The provider knows a job only by its first ID.
    while job is not None and (retry := store.retry_of(job.id)) is not None:
        job = retry
    return job


def add_outbox_routes(app: Quart, outbox: JobOutbox, secret: str, now: Callable[[], float]) -> None:
    """Add `/outbox`, where a back end's relay asks for jobs. It signs as it does a webhook."""

    async def read(kind: type[FromWorker]) -> FromWorker:
        body = await read_body()
        verify_webhook(secret, request.headers, body, now())
        return _decode(body, kind)

    @app.post("/outbox")
    async def offer() -> Response:
        page = await outbox.page(await read(OutboxCursor))
        return json_response(msgspec.to_builtins(page))

    @app.post("/outbox/ended")
    async def ended() -> Response:
        return json_response({"ended": outbox.has_ended((await read(JobQuery)).job)})

    @app.post("/outbox/job")
    async def stored() -> Response:
        return json_response(msgspec.to_builtins(outbox.stored((await read(JobQuery)).job)))

    @app.post("/outbox/place")
    async def keep_place() -> Response:
        outbox.keep(await read(PlaceUpdate))
        return empty_response(204, {})


def _decode(body: bytes, kind: type[FromWorker]) -> FromWorker:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.DecodeError as error:
        raise BadRequest(f"That is not what a worker sends: {error}.") from None
