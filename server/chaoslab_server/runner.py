"""Runs jobs, and wakes whoever waits for them."""

import contextvars
import logging
import sqlite3
from collections import defaultdict

import trio

from chaoslab_server.jobs import Job, JobEvent
from chaoslab_server.store import Store

logger = logging.getLogger(__name__)

_WRITE_RETRY_SECONDS = 1


class Runner:
    """A waiter is told only that the log has grown, and reads it at its own pace.

    So there is no queue per subscriber, and a slow one holds up nobody.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        # Made by the first waiter and removed when set, so an ended job leaves nothing here.
        self._next_event: defaultdict[str, trio.Event] = defaultdict(trio.Event)
        self._end: defaultdict[str, trio.Event] = defaultdict(trio.Event)

    def start(self, nursery: trio.Nursery, job: Job) -> None:
        # An empty context, or the job would keep the request that made it in memory.
        contextvars.Context().run(nursery.start_soon, self._run, job)

    async def wait_for_event(self, job_id: str) -> None:
        """Wait for the next event of a job that has not ended."""
        await self._next_event[job_id].wait()

    async def wait_for_end(self, job_id: str) -> JobEvent:
        if not self._store.newest_event(job_id).is_end:
            await self._end[job_id].wait()
        return self._store.newest_event(job_id)

    async def _run(self, job: Job) -> None:
        event = self._store.newest_event(job.id)
        # Every deadline counts from one instant, so lateness does not add up. After a restart,
        # that instant lies as far back as the work already stored.
        started = trio.current_time() - job.seconds_until(event)
        while not event.is_end:
            event = job.event_after(event)
            await trio.sleep_until(started + job.seconds_until(event))
            await self._write(job, event)
            _wake(self._next_event, job.id)
        _wake(self._end, job.id)

    async def _write(self, job: Job, event: JobEvent) -> None:
        while True:
            try:
                return self._store.add_event(job, event)
            except sqlite3.OperationalError as error:
                # A full disk should delay jobs, not end every one of them.
                logger.error("Cannot store event %d of job %s yet: %s", event.id, job.id, error)
                await trio.sleep(_WRITE_RETRY_SECONDS)


def _wake(waiters: dict[str, trio.Event], job_id: str) -> None:
    if (signal := waiters.pop(job_id, None)) is not None:
        signal.set()
