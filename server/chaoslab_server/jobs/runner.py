"""What stands between accepting a job and doing it: who takes it, and the steps that it becomes."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Protocol

from chaoslab_server.model import Job, StepName
from chaoslab_server.saga import ENDLESS_ATTEMPTS, ENDLESS_SECONDS, Saga, SagaStep
from chaoslab_server.settings import Settings

# What an attempt gets beyond its step's duration, unless `attempt_timeout` is set.
GRACE_SECONDS = 60
UNDONE_BY: dict[StepName, str] = {"reserve": "release", "charge": "refund", "ship": "recall"}

SagaFor = Callable[[Job, Settings], Saga]
# Starts a task that lives as long as the server does, whatever becomes of the request.
Spawn = Callable[[Callable[[], Awaitable[None]]], None]


class JobRunner(Protocol):
    """Whatever gets jobs done: `EmbeddedPool`, `JobOutbox` or `ExternalJobs`."""

    def take(self, job: Job) -> None:
        """See a stored job through to an end event in the `EventLog`, without blocking here.

        Called when the job is made, and again at every start-up until it has ended.
        """


def saga_for(job: Job, settings: Settings) -> Saga:
    """The steps of the demonstration job."""
    names = list(UNDONE_BY) if job.multi_step else ["work"]
    seconds = job.duration / len(names)
    attempts = min(settings.attempts, ENDLESS_ATTEMPTS)
    timeout = min(settings.attempt_timeout or seconds + GRACE_SECONDS, ENDLESS_SECONDS)
    steps = [
        SagaStep(
            job.id, name, seconds, attempts, timeout, None, at, len(names), job.progress_events
        )
        for at, name in enumerate(names)
    ]
    weak = names.index(job.fail_step) if job.fail_step else -1
    steps[weak] = replace(
        steps[weak], refused=job.fail, poison=job.poison, fail_attempts=job.fail_attempts
    )
    # A compensation that gave up would leave a charge standing, so none does. Nor does it take
    # `attempt_timeout`, which may be just what the step could not meet.
    undo = [
        SagaStep(job.id, name, seconds, ENDLESS_ATTEMPTS, seconds + GRACE_SECONDS, undoes)
        for undoes, name in (UNDONE_BY.items() if job.multi_step else ())
    ]
    return Saga(job.id, steps, undo)
