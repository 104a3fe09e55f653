"""What a job asks of a worker, as plain data that reads the same on every back end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from chaoslab_server.jobs.model import Job, Poison, StepName
from chaoslab_server.settings import Settings

# What an attempt gets beyond its step's duration, unless `attempt_timeout` is set.
GRACE_SECONDS = 60
# The nearest to "for ever" that every back end can store.
ENDLESS_ATTEMPTS = 2**31 - 1
ENDLESS_SECONDS = 100 * 365 * 86400.0

UNDONE_BY: dict[StepName, str] = {"reserve": "release", "charge": "refund", "ship": "recall"}

Cause = Literal["refused", "crash", "timeout"]


@dataclass(frozen=True)
class Step:
    job: str
    name: str
    seconds: float
    attempts: int
    timeout: float
    undoes: str | None = None
    # It is part `position` of `parts`, and reports its part of the job's progress events.
    position: int = 0
    parts: int = 1
    progress_events: int = 0
    # How the job's body asked it to go wrong.
    refused: bool = False
    poison: Poison | None = None
    fail_attempts: int = 0

    def timetable(self) -> Iterator[tuple[float, float]]:
        """Seconds into the step, and the job's progress by then."""
        if self.undoes is not None:
            return
        if self.position == 0:
            yield 0.0, 0.0
        slices = self.progress_events + 1
        first, last = (slices * part // self.parts for part in (self.position, self.position + 1))
        for event in range(first + 1, min(last, self.progress_events) + 1):
            share = event / slices
            yield self.seconds * (share * self.parts - self.position), round(share, 6)


@dataclass(frozen=True)
class Setback:
    """The step at which a job failed for good."""

    position: int
    cause: Cause
    attempts: int


@dataclass(frozen=True)
class Recipe:
    job: str
    steps: list[Step]
    undo: list[Step]  # one for each step, or none at all

    def compensations(self, setback: Setback) -> list[Step]:
        # Only a refusal proves that the step itself changed nothing.
        return self.undo[: setback.position + (setback.cause != "refused")][::-1]


RecipeFor = Callable[[Job, Settings], Recipe]


def recipe_for(job: Job, settings: Settings) -> Recipe:
    names = list(UNDONE_BY) if job.multi_step else ["work"]
    seconds = job.duration / len(names)
    attempts = min(settings.attempts, ENDLESS_ATTEMPTS)
    timeout = min(settings.attempt_timeout or seconds + GRACE_SECONDS, ENDLESS_SECONDS)
    steps = [
        Step(job.id, name, seconds, attempts, timeout, None, at, len(names), job.progress_events)
        for at, name in enumerate(names)
    ]
    weak = names.index(job.fail_step) if job.fail_step else -1
    steps[weak] = replace(
        steps[weak], refused=job.fail, poison=job.poison, fail_attempts=job.fail_attempts
    )
    # A compensation that gave up would leave a charge standing, so none does. Nor does it take
    # `attempt_timeout`, which may be just what the step could not meet.
    undo = [
        Step(job.id, name, seconds, ENDLESS_ATTEMPTS, seconds + GRACE_SECONDS, undoes)
        for undoes, name in (UNDONE_BY.items() if job.multi_step else ())
    ]
    return Recipe(job.id, steps, undo)
