"""Appends to jobs' logs, and wakes whoever waits for them."""

from collections import defaultdict
from collections.abc import Callable

import trio

from chaoslab_server.jobs.model import QUEUED, STARTED, Job, JobEvent
from chaoslab_server.jobs.recipe import Setback
from chaoslab_server.store.store import Store
from chaoslab_server.store.tables.failures import Failure


class EventLog:
    """A waiter is told only that the log has grown, and reads it at its own pace.

    So there is no queue per subscriber, and a slow one holds up nobody.
    """

    def __init__(self, store: Store, now: Callable[[], float]) -> None:
        self._store = store
        self._now = now
        # Made by the first waiter and removed when set, so an ended job leaves nothing here.
        self._next_event: defaultdict[str, trio.Event] = defaultdict(trio.Event)
        self._end: defaultdict[str, trio.Event] = defaultdict(trio.Event)

    def append(self, job: Job, event: JobEvent, last_failure: Failure | None = None) -> None:
        self._store.add_event(job, event, now=self._now(), last_failure=last_failure)
        _wake(self._next_event, job.id)
        if event.is_end:
            _wake(self._end, job.id)

    def advance(self, job: Job, progress: float) -> None:
        """A worker may say a thing twice or late, so only news is logged. So it is with `end`."""
        newest = self._newest_once_started(job)
        if not newest.is_end and progress > newest.progress:
            self.append(job, JobEvent(newest.id + 1, "processing", progress))

    def end(self, job: Job, setback: Setback | None) -> None:
        """Any setback but a refusal makes the job a dead letter."""
        newest = self._newest_once_started(job)
        if newest.is_end:
            return
        end, failure = JobEvent(newest.id + 1, "completed", 1), None
        if setback is not None:
            end = JobEvent(end.id, "failed", newest.progress)
            if setback.cause != "refused":
                failure = Failure(setback.attempts, setback.cause, self._now(), newest.id)
        self.append(job, end, failure)

    def _newest_once_started(self, job: Job) -> JobEvent:
        newest = self._store.newest_event(job.id)
        if newest == QUEUED:
            self.append(job, newest := STARTED)
        return newest

    async def wait_for_event(self, job_id: str) -> None:
        """Wait for the next event of a job that has not ended."""
        await self._next_event[job_id].wait()

    async def wait_for_end(self, job_id: str) -> JobEvent:
        if not self._store.newest_event(job_id).is_end:
            await self._end[job_id].wait()
        return self._store.newest_event(job_id)


def _wake(waiters: dict[str, trio.Event], job_id: str) -> None:
    if (signal := waiters.pop(job_id, None)) is not None:
        signal.set()
