"""A job as a saga: its steps, and the compensations that undo them.

It is plain data that reads the same on every back end. Back ends store it, field names and all.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from chaoslab_server.model import Poison

# The nearest to "for ever" that every back end can store.
ENDLESS_ATTEMPTS = 2**31 - 1
ENDLESS_SECONDS = 100 * 365 * 86400.0

FIRST_RETRY_DELAY, MAX_RETRY_DELAY = 1.0, 60.0

FailureCause = Literal["refused", "crash", "timeout"]


@dataclass(frozen=True, slots=True)
class SagaStep:
    """One step or one compensation, with all that a worker needs to attempt it."""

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
        first = slices * self.position // self.parts
        last = slices * (self.position + 1) // self.parts
        for event in range(first + 1, min(last, self.progress_events) + 1):
            share = event / slices
            yield self.seconds * (share * self.parts - self.position), round(share, 6)


@dataclass(frozen=True, slots=True)
class StepFailure:
    """The step at which a job failed for good."""

    position: int
    cause: FailureCause
    attempts: int


@dataclass(frozen=True, slots=True)
class Saga:
    """All that one job asks of a worker."""

    job: str
    steps: list[SagaStep]
    undo: list[SagaStep]  # one for each step, or none at all

    def compensations(self, failure: StepFailure) -> list[SagaStep]:
        # Only a refusal proves that the step itself changed nothing.
        return self.undo[: failure.position + (failure.cause != "refused")][::-1]


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """How far a saga has come."""

    done: int = 0  # steps; after a failure, compensations
    failure: StepFailure | None = None

    def next_step(self, saga: Saga) -> SagaStep | None:
        steps = saga.compensations(self.failure) if self.failure else saga.steps
        return steps[self.done] if self.done < len(steps) else None

    def after(self, failed_by: FailureCause | None, attempts: int) -> "Checkpoint":
        if failed_by is None:
            return Checkpoint(self.done + 1, self.failure)
        return Checkpoint(0, StepFailure(self.done, failed_by, attempts))


@dataclass(frozen=True)
class LastAttempt:
    """A step's newest attempt, as a worker in another process counts them.

    A back end's own count will not do: it takes a restart of the server for a failure of the step.
    """

    attempt: int
    # In seconds since 1970. None once the attempt has failed by itself, and not by being cut short.
    running_since: float | None = None


@dataclass(frozen=True)
class Place:
    """All that another worker needs to go on with a saga."""

    checkpoint: Checkpoint = Checkpoint()
    last: LastAttempt = LastAttempt(0)  # at its next step


def retry_delay(failures: int, first: float = FIRST_RETRY_DELAY) -> float:
    """Seconds until the next attempt: doubling, up to the cap. A `first` beyond the cap stays."""
    return max(first, min(first * 2.0 ** min(failures - 1, 64), MAX_RETRY_DELAY))
