"""A job, its events, and the timetable that the demonstration job follows."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec

from chaoslab_server.default_backend import POOL

JobStatus = Literal["queued", "processing", "completed", "failed"]
Poison = Literal["crash", "hang"]
StepName = Literal["reserve", "charge", "ship"]


class JobEvent(msgspec.Struct, frozen=True, gc=False):
    """One entry in a job's log. IDs count from 1, without gaps."""

    id: int
    status: JobStatus
    progress: float

    @property
    def is_end(self) -> bool:
        return self.status in ("completed", "failed")

    def followed_by(self, status: JobStatus, progress: float = 0) -> "JobEvent | None":
        """The event that a report makes after this one, or None if it is a repeat or too late."""
        if self.is_end or (status == "processing" and progress <= self.progress):
            return None
        if status in ("completed", "failed"):
            progress = 1 if status == "completed" else self.progress
        return JobEvent(self.id + 1, status, progress)


QUEUED = JobEvent(1, "queued", 0)
STARTED = JobEvent(2, "processing", 0)


@dataclass(frozen=True, slots=True)
class Job:
    """An accepted job, as the store keeps it."""

    id: str
    reference: str | None
    duration: float
    progress_events: int
    fail: bool
    poison: Poison | None = None
    fail_attempts: int = 0
    # An external job takes no worker: a provider does the work, and reports by webhook.
    external: bool = False
    provider_id: str | None = None
    # A hash of the account's name. A job has both an owner and a token, or neither.
    owner: str | None = None
    token: str | None = field(default=None, repr=False)
    # The dead letter that this job tries again.
    retry_of: str | None = None
    multi_step: bool = False
    # Where `fail`, `poison` and `fail_attempts` strike. None is the last step.
    fail_step: StepName | None = None
    # Fixed at acceptance, so that no second back end can start the job too.
    backend: str = POOL

    def event_after(self, event: JobEvent) -> JobEvent:
        event_id = event.id + 1
        share = self._share_done(event_id)
        if share < 1:
            return JobEvent(event_id, "processing", round(share, 6))
        if self.fail:
            return JobEvent(event_id, "failed", event.progress)
        return JobEvent(event_id, "completed", 1)

    def seconds_until(self, event: JobEvent) -> float:
        """How much work lies between the start of the job and `event`."""
        return self.duration * self._share_done(event.id)

    def _share_done(self, event_id: int) -> float:
        # Events 1 and 2, queued and started, both come before any work.
        return max(event_id - 2, 0) / (self.progress_events + 1)
