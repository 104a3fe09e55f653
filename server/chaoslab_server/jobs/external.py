"""External jobs: a provider does the work, and its callbacks or its silence become the events."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

import trio

from chaoslab_server.jobs.event_log import EventLog
from chaoslab_server.jobs.runner import Spawn
from chaoslab_server.model import QUEUED, STARTED, Job, JobEvent
from chaoslab_server.saga import StepFailure, retry_delay
from chaoslab_server.settings import Settings
from chaoslab_server.store.database import keep_trying
from chaoslab_server.store.store import Store
from chaoslab_server.store.tables import Callback

logger = logging.getLogger(__name__)

Fulfil = Callable[[Job, JobEvent], Awaitable[None]]

# A provider that does not read its acknowledgement holds its own callback up no longer than this.
_ANSWER_SECONDS = 5
# Silence is measured on the wall clock, which can jump while we sleep.
_LOOK_SECONDS = 3600


@dataclass
class ExternalJobs:
    """Applies providers' stored callbacks to their jobs' logs.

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
