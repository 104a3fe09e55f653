"""The embedded back end: a queue, and for each step bounded attempts and a timeout."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import trio

from chaoslab_server.jobs.event_log import EventLog
from chaoslab_server.jobs.runner import SagaFor, Spawn
from chaoslab_server.ledger import Ledger
from chaoslab_server.model import Job
from chaoslab_server.saga import FailureCause, SagaStep, retry_delay
from chaoslab_server.settings import Settings
from chaoslab_server.store.database import keep_trying
from chaoslab_server.store.store import Store
from chaoslab_server.store.tables import FailedAttempt
from chaoslab_server.work import AttemptClock, Bench, try_work


@dataclass
class EmbeddedPool:
    """Runs jobs inside the server. A worker is a task that lasts only while there is work."""

    store: Store
    log: EventLog
    settings: Settings
    now: Callable[[], float]
    spawn: Spawn
    saga_for: SagaFor
    ledger: Ledger
    _queue: deque[Job] = field(default_factory=deque, init=False)
    _workers: int = field(default=0, init=False)

    def take(self, job: Job) -> None:
        if (failure := self.store.failures.newest(job.id)) is None:
            self._enqueue(job)
        else:
            self.spawn(partial(self._rejoin, job, failure))

    def _enqueue(self, job: Job) -> None:
        if self._workers < self.settings.concurrency:
            self._workers += 1
            self.spawn(partial(self._worker, job))
        else:
            self._queue.append(job)

    async def _rejoin(self, job: Job, failure: FailedAttempt) -> None:
        # A restart does not start the delay again, and a clock set back does not stretch it.
        waited = max(self.now() - failure.at, 0)
        await trio.sleep(max(retry_delay(failure.attempt, self.settings.retry_delay) - waited, 0))
        self._enqueue(job)

    async def _worker(self, job: Job) -> None:
        await self._run(job)
        while self._queue:
            await self._run(self._queue.popleft())
        self._workers -= 1

    async def _run(self, job: Job) -> None:
        """Run the job until it ends, or has to wait for another attempt."""
        saga, checkpoint = self.saga_for(job, self.settings), self.store.checkpoints.of(job)
        while (step := checkpoint.next_step(saga)) is not None:
            previous = self.store.failures.newest(job.id)
            attempt = 1 if previous is None else previous.attempt + 1
            cause = await self._attempt(job, step, attempt, previous)
            if (cause == "crash" or cause == "timeout") and attempt < step.attempts:
                newest = self.store.newest_event(job.id)
                failure = FailedAttempt(attempt, cause, self.now(), newest.id)
                await keep_trying(partial(self.store.failures.add, job, failure))
                self.spawn(partial(self._rejoin, job, failure))
                return
            checkpoint = checkpoint.after(cause, attempt)
            if checkpoint.next_step(saga) is not None:
                await keep_trying(partial(self.store.checkpoints.save, job, checkpoint))
        await keep_trying(partial(self.log.end, job, checkpoint.failure))

    async def _attempt(
        self, job: Job, step: SagaStep, attempt: int, previous: FailedAttempt | None
    ) -> FailureCause | None:
        newest = self.store.newest_event(job.id)
        # A failed attempt's work is void. A one-step job that a restart cut short goes on from
        # its last event.
        void = job.multi_step or (previous is not None and previous.newest_event == newest.id)
        bench = Bench(trio.current_time, trio.sleep_until, partial(self._report, job), self.ledger)
        with trio.CancelScope() as limit:
            bench = AttemptClock(bench, step.timeout, partial(setattr, limit, "deadline")).start()
            return await try_work(step, attempt, bench, 0 if void else job.seconds_until(newest))
        return "timeout"

    async def _report(self, job: Job, progress: float) -> None:
        await keep_trying(partial(self.log.advance, job, progress))
