"""Submitting a job: reading the request, honouring its idempotency key, and making the job."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from pydantic import Field
from werkzeug.datastructures import Headers
from werkzeug.exceptions import BadRequest, Forbidden, UnprocessableEntity

from chaoslab_server.default_backend import POOL
from chaoslab_server.http.access import Submitter, digest
from chaoslab_server.http.documents import StrictModel, read_model, read_object
from chaoslab_server.http.random_keys import looks_random
from chaoslab_server.jobs.runners import JobRunner
from chaoslab_server.model import Job, Poison, StepName
from chaoslab_server.settings import Settings
from chaoslab_server.store.store import IdempotencyKey, Store

MAX_DURATION = 7 * 86400
MAX_PROGRESS_EVENTS = 10_000
MAX_FAIL_ATTEMPTS = 1_000_000
MAX_KEY_LENGTH = 255

# A string as RFC 8941 writes it, which is how the IETF draft sends the key.
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')
# Callers with no account share their keys under this.
_NOBODY = digest("")


class JobOptions(StrictModel):
    """The keys of the body that the demonstration job reads. The rest is the caller's own."""

    duration: float = Field(default=5, ge=0, le=MAX_DURATION)
    reference: str | None = None
    fail: bool = False
    progress_events: int = Field(default=10, ge=0, le=MAX_PROGRESS_EVENTS, alias="progressEvents")
    poison: Poison | None = None
    fail_attempts: int = Field(default=0, ge=0, le=MAX_FAIL_ATTEMPTS, alias="failAttempts")
    external: bool | None = None
    provider_id: str | None = Field(default=None, min_length=1, max_length=255, alias="providerId")
    multi_step: bool = Field(default=False, alias="multiStep")
    fail_step: StepName | None = Field(default=None, alias="failStep")


def _read_options(body: bytes) -> tuple[JobOptions, str]:
    """What the body asks for, and a hash that tells it from another body."""
    document = read_object(body, '{} or {"duration": 5}')
    try:
        # Spacing and key order make no difference. This also refuses 1e999, read as infinity.
        canonical = json.dumps(document, sort_keys=True, allow_nan=False)
    except ValueError as error:
        raise BadRequest(f"The body must be a JSON object in UTF-8: {error}.") from None
    options = read_model(JobOptions, document)
    if options.external is False and options.provider_id is not None:
        raise BadRequest('providerId makes a job external. Send it or "external": false, not both.')
    if options.multi_step and (options.external or options.provider_id):
        raise BadRequest("A provider does an external job its own way. Leave out multiStep.")
    if options.fail_step and not options.multi_step:
        raise BadRequest('failStep names one of many steps. Send "multiStep": true with it.')
    return options, digest(canonical)


def _read_key(headers: Headers) -> str | None:
    values = headers.getlist("Idempotency-Key")
    if not values:
        return None
    if len(values) > 1:
        raise BadRequest(f"Send one Idempotency-Key header, not {len(values)}.")
    key = values[0]
    if quoted := _QUOTED.fullmatch(key):
        key = re.sub(r"\\(.)", r"\1", quoted[1])
    if not 1 <= len(key) <= MAX_KEY_LENGTH:
        raise BadRequest(
            f"Idempotency-Key must have 1 to {MAX_KEY_LENGTH} characters, not {len(key)}."
        )
    return key


@dataclass(frozen=True)
class Dispatcher:
    """Makes jobs and hands each to its runner. Nothing here awaits, so a race makes one job."""

    store: Store
    settings: Settings
    now: Callable[[], float]
    new_id: Callable[[], str]
    backends: Mapping[str, JobRunner]
    external: JobRunner

    def submit(self, headers: Headers, body: bytes, submitter: Submitter) -> Job:
        """The job of the request's idempotency key, or a new one."""
        options, body_hash = _read_options(body)
        if (value := _read_key(headers)) is None:
            return self._start(self._new_job(options, submitter))
        now, credential = self.now(), submitter.owner or _NOBODY
        if known := self.store.key(credential, value, now=now):
            if known.body_hash != body_hash:
                raise UnprocessableEntity(
                    "This Idempotency-Key was used with another body. "
                    "Send the same body to retry, or a new key for a new job."
                )
            job = self.store.job(known.job_id)
            assert job is not None, "a job is never deleted"
            return job
        self._refuse_key_of_earlier_credential(value, submitter, now)
        job, expires_at = self._new_job(options, submitter), now + self.settings.key_lifetime
        key = IdempotencyKey(credential, value, body_hash, job.id, expires_at, submitter.stable)
        return self._start(job, key)

    def retry(self, dead: Job) -> Job:
        """The one job that tries a dead letter again."""
        if job := self.store.retry_of(dead.id):
            return job
        backend = POOL if dead.external else self.settings.backend
        job_id, token = self.new_id(), self._token(dead.owner)
        return self._start(replace(dead, id=job_id, token=token, retry_of=dead.id, backend=backend))

    def _start(self, job: Job, key: IdempotencyKey | None = None) -> Job:
        self.store.add_job(job, key)
        self.hand_over(job)
        return job

    def hand_over(self, job: Job) -> None:
        (self.external if job.external else self.backends[job.backend]).take(job)

    def _refuse_key_of_earlier_credential(self, key: str, submitter: Submitter, now: float) -> None:
        """Refuse a retry under a new credential: two callers may pick "1", but no random key."""
        in_use = self.store.key_may_be_ones_own(key, stable=submitter.stable, now=now)
        if in_use and looks_random(key, now):
            # Not the job itself: a key is no secret, and this may be one who has read it in a log.
            raise UnprocessableEntity(
                "This Idempotency-Key already made a job, under another Authorization, so no "
                "second one was made. To get that job, send the key with the Authorization that "
                "you sent first. A new key would do the work again."
            )

    def _new_job(self, options: JobOptions, submitter: Submitter) -> Job:
        external = bool(options.external or options.provider_id)
        if external and self.settings.webhook_secret is None:
            raise Forbidden(
                "An external job ends by webhook, and this server has no webhook secret. "
                "Start it with CHAOSLAB_WEBHOOK_SECRET set, or leave out external and providerId."
            )
        # A callback names no caller, so whoever may set this may take anyone's callbacks.
        if options.provider_id and not submitter.trusted:
            raise Forbidden(
                "providerId needs the header Operator-Token, with the server's "
                'CHAOSLAB_OPERATOR_TOKEN. Without it, send "external": true, and have the '
                "provider name the job by its jobId."
            )
        if options.provider_id and self.store.job_of_provider(options.provider_id):
            # Not 409, which clients of an Idempotency-Key take to mean "try again".
            raise UnprocessableEntity(
                "Another job has this providerId. To get that job, send its Idempotency-Key "
                "again or look it up by its reference."
            )
        return Job(
            self.new_id(),
            **options.model_dump(exclude={"external"}),
            external=external,
            owner=submitter.owner,
            token=self._token(submitter.owner),
            backend=POOL if external else self.settings.backend,
        )

    def _token(self, owner: str | None) -> str | None:
        return None if owner is None else self.new_id()
