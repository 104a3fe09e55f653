"""The worker pool: a queue, bounded attempts, timeouts and dead letters."""

import logging
import math
import sqlite3
from collections import deque
from collections.abc import Callable
from functools import partial

import trio

from chaoslab_server.database import keep_trying
from chaoslab_server.event_log import EventLog
from chaoslab_server.jobs import Job, JobEvent
from chaoslab_server.settings import Settings
from chaoslab_server.store import Store
from chaoslab_server.tables.failures import Failure, Reason
from chaoslab_server.work import RequestedCrash, work
from chaoslab_server.workers import Spawn

logger = logging.getLogger(__name__)

# What an attempt gets beyond its job's duration, unless `attempt_timeout` is set.
GRACE_SECONDS = 60


class Pool:
    """A worker is a task that lasts while there is work for it, so an idle pool costs nothing."""

    def __init__(
        self,
        store: Store,
        log: EventLog,
        settings: Settings,
        now: Callable[[], float],
        spawn: Spawn,
    ) -> None:
        self._store = store
        self._log = log
        self._settings = settings
        self._now = now
        self._spawn = spawn
        self._queue: deque[Job] = deque()
        self._workers = 0

    def take(self, job: Job) -> None:
        if (failure := self._store.failures.newest(job.id)) is None:
            self._enqueue(job)
        else:
            self._spawn(partial(self._rejoin, job, failure))

    def _enqueue(self, job: Job) -> None:
        if self._workers < self._settings.concurrency:
            self._workers += 1
            self._spawn(partial(self._worker, job))
        else:
            self._queue.append(job)

    async def _rejoin(self, job: Job, failure: Failure) -> None:
        # A restart does not start the delay again, and a clock set back does not stretch it.
        waited = max(self._now() - failure.at, 0)
        await trio.sleep(max(self._settings.delay_after(failure.attempt) - waited, 0))
        self._enqueue(job)

    async def _worker(self, job: Job) -> None:
        await self._run(job)
        while self._queue:
            await self._run(self._queue.popleft())
        self._workers -= 1

    async def _run(self, job: Job) -> None:
        previous = self._store.failures.newest(job.id)
        attempt = 1 if previous is None else previous.attempt + 1
        newest = self._store.newest_event(job.id)
        # A failed attempt's work is void. One that a restart cut short goes on from its last event.
        void = previous is not None and previous.newest_event == newest.id
        reason = await self._attempt(job, attempt, newest, 0 if void else job.seconds_until(newest))
        newest = self._store.newest_event(job.id)
        # The log decides. An end that subscribers have seen stands, whatever the work did next.
        if newest.is_end:
            return
        if reason is None:
            logger.error("Attempt %d of job %s returned without an end event", attempt, job.id)
            reason = "crash"

        failure = Failure(attempt, reason, self._now(), newest.id)
        if attempt < self._settings.attempts:
            await keep_trying(partial(self._store.failures.add, job, failure))
            self._spawn(partial(self._rejoin, job, failure))
        else:
            end = JobEvent(newest.id + 1, "failed", newest.progress)
            await keep_trying(partial(self._log.append, job, end, failure))

    async def _attempt(
        self, job: Job, attempt: int, newest: JobEvent, seconds_done: float
    ) -> Reason | None:
        timeout = self._settings.attempt_timeout or job.duration + GRACE_SECONDS
        with trio.move_on_after(timeout) as limit:
            try:
                await work(job, attempt, newest, seconds_done, partial(self._report, job, limit))
            except RequestedCrash:
                return "crash"
            except Exception:
                logger.exception("Attempt %d of job %s crashed", attempt, job.id)
                return "crash"
        return "timeout" if limit.cancelled_caught else None

    async def _report(self, job: Job, limit: trio.CancelScope, event: JobEvent) -> None:
        try:
            self._log.append(job, event)
        except sqlite3.OperationalError:
            # A full disk is not the job's fault, so the attempt's clock stops meanwhile.
            left, limit.deadline = limit.deadline - trio.current_time(), math.inf
            await keep_trying(partial(self._log.append, job, event))
            limit.deadline = trio.current_time() + left
