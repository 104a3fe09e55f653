"""Jobs' event logs: appending to them, and reading them as they grow."""

from collections import defaultdict
from collections.abc import Callable

import trio

from chaoslab_server.model import QUEUED, STARTED, Job, JobEvent
from chaoslab_server.saga import StepFailure
from chaoslab_server.store.store import Store
from chaoslab_server.store.tables import FailedAttempt
from chaoslab_server.timers import Timers, Waiter


class EventLog:
    """Appends to jobs' logs, and wakes whoever waits for them.

    A waiter then reads at its own pace, so it needs no queue, and a slow one holds up nobody.
    """

    def __init__(
        self, store: Store, now: Callable[[], float], batch_size: int, timers: Timers
    ) -> None:
        self.store = store
        self.batch_size = batch_size
        self.appended = 0  # events of any job, since the server started
        self._now = now
        self._timers = timers
        # Made by the first waiter and removed when woken, so an ended job leaves nothing here.
        self._next_event: defaultdict[str, list[Waiter]] = defaultdict(list)
        self._end: defaultdict[str, trio.Event] = defaultdict(trio.Event)

    def append(self, job: Job, event: JobEvent, last_failure: FailedAttempt | None = None) -> None:
        self.store.add_event(job, event, now=self._now(), last_failure=last_failure)
        self.appended += 1
        for waiter in self._next_event.pop(job.id, ()):
            waiter.wake()
        if event.is_end and job.id in self._end:
            self._end.pop(job.id).set()

    def advance(self, job: Job, progress: float) -> None:
        """Log progress, unless it is a repeat or comes late, as a worker's report may."""
        if event := self._newest_once_started(job).followed_by("processing", progress):
            self.append(job, event)

    def end(self, job: Job, failure: StepFailure | None) -> None:
        """Log the job's end, once. Any failure but a refusal makes the job a dead letter."""
        newest = self._newest_once_started(job)
        if end := newest.followed_by("failed" if failure else "completed"):
            last = None
            if failure and failure.cause != "refused":
                last = FailedAttempt(failure.attempts, failure.cause, self._now(), newest.id)
            self.append(job, end, last)

    def _newest_once_started(self, job: Job) -> JobEvent:
        newest = self.store.newest_event(job.id)
        if newest == QUEUED:
            self.append(job, newest := STARTED)
        return newest

    async def wait_for_event(self, job_id: str, seconds: float) -> bool:
        """Wait at most that long for an unfinished job's next event, and say whether it came."""
        waiters = self._next_event[job_id]
        waiters.append(waiter := self._timers.waiter())
        try:
            await waiter.wait_until(self._timers.now() + seconds)
        finally:
            if not (came := self._next_event.get(job_id) is not waiters):
                waiters.remove(waiter)
        return came

    async def wait_for_end(self, job_id: str) -> JobEvent:
        if not self.store.newest_event(job_id).is_end:
            await self._end[job_id].wait()
        return self.store.newest_event(job_id)


class LogReader:
    """One subscriber's place in a job's log. SSE, long polling and WebSocket all read through it.

    It starts after the event `after`, or from now on for None. It always reaches the end event,
    however far ahead `after` is.
    """

    __slots__ = ("_caught_up_at", "_cursor", "_log", "ended", "job_id")

    def __init__(self, log: EventLog, job: Job, after: int | None) -> None:
        self.job_id = job.id
        self.ended = False
        self._log = log
        self._caught_up_at: int | None = None  # the log's `appended` when nothing was left to read
        newest = log.store.newest_event(job.id)
        furthest = newest.id - 1 if newest.is_end else newest.id
        self._cursor = furthest if after is None else min(after, furthest)

    async def read(self, wait: float) -> list[JobEvent]:
        """The next batch, or an empty one if nothing happens for `wait` seconds."""
        events = [] if self._caught_up_at == self._log.appended else self._unread()
        if not events and wait > 0:
            if await self._log.wait_for_event(self.job_id, wait):
                events = self._unread()
            else:
                self._caught_up_at = self._log.appended
        if events:
            self._cursor = events[-1].id
            self.ended = events[-1].is_end
        return events

    def _unread(self) -> list[JobEvent]:
        log = self._log
        events = log.store.events(self.job_id, after=self._cursor, limit=log.batch_size)
        self._caught_up_at = log.appended if len(events) < log.batch_size else None
        return events
