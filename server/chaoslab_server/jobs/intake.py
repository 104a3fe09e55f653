"""Makes jobs, once, and hands them over. Nothing here awaits, so a race makes one job."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from werkzeug.exceptions import Forbidden, UnprocessableEntity

from chaoslab_server.http.access import Submitter
from chaoslab_server.http.inputs import JobOptions, Submission, digest
from chaoslab_server.jobs.model import Backend, Job
from chaoslab_server.jobs.randomness import looks_random
from chaoslab_server.jobs.workers import Workers
from chaoslab_server.settings import Settings
from chaoslab_server.store.store import Key, Store

# Callers with no account share their keys under this.
_NOBODY = digest("")


@dataclass(frozen=True)
class Intake:
    store: Store
    settings: Settings
    now: Callable[[], float]
    new_id: Callable[[], str]
    backends: Mapping[Backend, Workers]
    provider: Workers

    def submit(self, submission: Submission, submitter: Submitter) -> Job:
        """The key's job, or a new one."""
        now = self.now()
        credential, value = submitter.owner or _NOBODY, submission.key
        if value is not None and (known := self.store.key(credential, value, now=now)):
            if known.body_hash != submission.body_hash:
                raise UnprocessableEntity(
                    "This Idempotency-Key was used with another body. "
                    "Send the same body to retry, or a new key for a new job."
                )
            job = self.store.job(known.job_id)
            assert job is not None, "a job is never deleted"
            return job
        if value is not None:
            self._refuse_key_of_earlier_credential(value, submitter, now)

        job = self._new_job(submission.options, submitter)
        key = None
        if value is not None:
            expires_at = now + self.settings.key_lifetime
            key = Key(credential, value, submission.body_hash, job.id, expires_at, submitter.stable)
        self.store.add_job(job, key)
        self.hand_over(job)
        return job

    def retry(self, dead: Job) -> Job:
        """The one job that tries a dead letter again."""
        job = self.store.retry_of(dead.id)
        if job is None:
            job = replace(
                dead,
                id=self.new_id(),
                token=self._token(dead.owner),
                retry_of=dead.id,
                backend="pool" if dead.external else self.settings.backend,
            )
            self.store.add_job(job, None)
            self.hand_over(job)
        return job

    def hand_over(self, job: Job) -> None:
        (self.provider if job.external else self.backends[job.backend]).take(job)

    def _refuse_key_of_earlier_credential(self, key: str, submitter: Submitter, now: float) -> None:
        """Two callers never draw one random key, so this is a retry. Any two may pick "1"."""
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
            reference=options.reference,
            duration=options.duration,
            progress_events=options.progress_events,
            fail=options.fail,
            poison=options.poison,
            fail_attempts=options.fail_attempts,
            external=external,
            provider_id=options.provider_id,
            owner=submitter.owner,
            token=self._token(submitter.owner),
            multi_step=options.multi_step,
            fail_step=options.fail_step,
            backend="pool" if external else self.settings.backend,
        )

    def _token(self, owner: str | None) -> str | None:
        return None if owner is None else self.new_id()
