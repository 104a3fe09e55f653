"""The runners that get accepted jobs done: the pool, the outbox, and outside providers."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import trio

from chaoslab_server.backends.protocol import (
    PAGE_SIZE,
    OutboxCursor,
    OutboxPage,
    PlaceUpdate,
    StoredJob,
)
from chaoslab_server.default_backend import POOL
from chaoslab_server.jobs.event_log import EventLog
from chaoslab_server.ledger import Ledger
from chaoslab_server.model import QUEUED, STARTED, Job, JobEvent, StepName
from chaoslab_server.saga import (
    ENDLESS_ATTEMPTS,
    ENDLESS_SECONDS,
    FailureCause,
    Saga,
    SagaStep,
    StepFailure,
    retry_delay,
)
from chaoslab_server.settings import Settings
from chaoslab_server.store.database import keep_trying
from chaoslab_server.store.store import Store
from chaoslab_server.store.tables import Callback, FailedAttempt
from chaoslab_server.timers import Timers
from chaoslab_server.work import Bench, try_work

logger = logging.getLogger(__name__)

# What an attempt gets beyond its step's duration, unless `attempt_timeout` is set.
GRACE_SECONDS = 60
UNDONE_BY: dict[StepName, str] = {"reserve": "release", "charge": "refund", "ship": "recall"}
# How long a relay's request for jobs is held while there are none.
HOLD_SECONDS = 2
# A provider that does not read its acknowledgement holds its own callback up no longer than this.
_ANSWER_SECONDS = 5
# Silence is measured on the wall clock, which can jump while we sleep.
_LOOK_SECONDS = 3600

SagaFor = Callable[[Job, Settings], Saga]
Fulfil = Callable[[Job, JobEvent], Awaitable[None]]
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


@dataclass
class EmbeddedPool:
    """Runs jobs inside the server: a queue, and for each step bounded attempts and a timeout.

    A worker is a task that lasts only while there is work.
    """

    store: Store
    log: EventLog
    settings: Settings
    now: Callable[[], float]
    spawn: Spawn
    saga_for: SagaFor
    ledger: Ledger
    timers: Timers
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
        done = 0 if void else job.seconds_until(newest)
        sleep_until = self.timers.waiter().wait_until
        bench = Bench(self.timers.now, sleep_until, partial(self._report, job), self.ledger)
        with self.timers.time_limit() as limit:
            return await try_work(step, attempt, bench, partial(setattr, limit, "deadline"), done)
        return "timeout"

    async def _report(self, job: Job, progress: float) -> None:
        await keep_trying(partial(self.log.advance, job, progress))


@dataclass
class JobOutbox:
    """The transactional outbox, where jobs wait for a back end in another process until they end.

    It is the unfinished jobs themselves, so a job is in it by the commit that accepts it. Nothing
    is ever marked as sent. The relay offers a job again after any doubt, and the back end's queue
    takes it once: it knows the job by its ID, or else by the place that it has stored here.
    """

    store: Store
    settings: Settings
    saga_for: SagaFor
    _added: trio.lowlevel.ParkingLot = field(default_factory=trio.lowlevel.ParkingLot, init=False)

    def take(self, job: Job) -> None:
        self._added.unpark_all()

    def has_ended(self, job_id: str) -> bool:
        """Whether its end is stored. An unknown job's is not: its compensation may yet be due."""
        return self.store.job(job_id) is not None and self.store.newest_event(job_id).is_end

    def stored(self, job_id: str) -> StoredJob:
        if (job := self._unfinished(job_id)) is None:
            return StoredJob()
        return StoredJob(self.saga_for(job, self.settings), self.store.checkpoints.place_of(job))

    def keep(self, update: PlaceUpdate) -> None:
        if job := self._unfinished(update.job):
            self.store.checkpoints.save_place(job, update.place)

    def _unfinished(self, job_id: str) -> Job | None:
        job = self.store.job(job_id)
        is_ours = job is not None and job.backend != POOL
        return job if is_ours and not self.store.newest_event(job_id).is_end else None

    async def page(self, cursor: OutboxCursor) -> OutboxPage:
        """The jobs after the cursor. It waits a moment if there is none yet."""
        # A relay whose last job is not at its position knew another database, and starts over.
        after = cursor.after if cursor.job in (None, self.store.id_at(cursor.after)) else 0
        with trio.move_on_after(HOLD_SECONDS):
            while not (jobs := self.store.outbox(after=after, limit=PAGE_SIZE)):
                await self._added.park()
        sagas = [self.saga_for(job, self.settings) for job in jobs.values()]
        return OutboxPage(sagas, max(jobs, default=after))


@dataclass
class ExternalJobs:
    """Jobs that a provider does. Its stored callbacks, or its silence, become their events.

    At most one task works on a job, so its callbacks go in order and hold up no other job's.
    """

    store: Store
    log: EventLog
    settings: Settings
    fulfil: Fulfil | None
    spawn: Spawn
    _busy: set[str] = field(default_factory=set, init=False)

    def take(self, job: Job) -> None:
        self.spawn(partial(self._catch_up, job))

    def take_after(self, answered: trio.Event, job: Job) -> None:
        async def wait_and_catch_up() -> None:
            with trio.move_on_after(_ANSWER_SECONDS):
                await answered.wait()
            await self._catch_up(job)

        self.spawn(wait_and_catch_up)

    async def time_out_silent_jobs(self, now: Callable[[], float]) -> None:
        """Keep ending jobs whose provider is silent. It may yet act, so each is a dead letter."""
        callbacks, timeout = self.store.callbacks, self.settings.provider_timeout
        await keep_trying(partial(callbacks.start_clocks, now()))

        def end_one_or_say_how_long() -> float:
            if (silent := callbacks.longest_silent()) is None:
                return timeout
            job_id, since = silent
            if (left := since + timeout - now()) > 0:
                return left
            job = self.store.job(job_id)
            assert job is not None, "a job is never deleted"
            self.log.end(job, StepFailure(0, "timeout", 1))
            return 0

        while True:
            seconds = await keep_trying(end_one_or_say_how_long)
            await trio.sleep(min(seconds, _LOOK_SECONDS))

    async def _catch_up(self, job: Job) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        if job.id in self._busy:
            return
        self._busy.add(job.id)
        if self.store.newest_event(job.id) == QUEUED:
            await keep_trying(partial(self.log.append, job, STARTED))
        while (callback := self.store.callbacks.next_for(job)) is not None:
            await self._apply(job, callback)
            await trio.lowlevel.checkpoint()
        self._busy.remove(job.id)

    async def _apply(self, job: Job, callback: Callback) -> None:
        event = self.store.newest_event(job.id).followed_by(callback.status, callback.progress)
        if event is not None:
            if event.is_end and self.fulfil is not None:
                await self._fulfil_until_done(self.fulfil, job, event)
            await keep_trying(partial(self.log.append, job, event))
        # A crash just before this is harmless: the second time, the callback is stale.
        await keep_trying(partial(self.store.callbacks.mark_applied, callback))

    async def _fulfil_until_done(self, fulfil: Fulfil, job: Job, end: JobEvent) -> None:
        failures = 0
        while True:
            try:
                return await fulfil(job, end)
            except Exception:
                logger.exception("fulfil failed for job %s, and will be tried again", job.id)
            failures += 1
            await trio.sleep(retry_delay(failures, self.settings.retry_delay))
