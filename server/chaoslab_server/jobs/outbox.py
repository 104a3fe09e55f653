"""The transactional outbox, where jobs wait for a back end in another process until they end.

The outbox is the unfinished jobs themselves, so a job is in it by the commit that accepts it.
Nothing is ever marked as sent. The relay offers a job again after any doubt, and the back end,
which knows it by the job's own ID, takes it once.
"""

from dataclasses import dataclass, field

import trio

from chaoslab_server.backends.protocol import PAGE_SIZE, OutboxCursor, OutboxPage
from chaoslab_server.jobs.runner import SagaFor
from chaoslab_server.model import Job
from chaoslab_server.settings import Settings
from chaoslab_server.store.store import Store

HOLD_SECONDS = 2


@dataclass
class JobOutbox:
    """Answers a relay's questions about the jobs that it is to carry."""

    store: Store
    settings: Settings
    saga_for: SagaFor
    _added: trio.lowlevel.ParkingLot = field(default_factory=trio.lowlevel.ParkingLot, init=False)

    def take(self, job: Job) -> None:
        self._added.unpark_all()

    def has_ended(self, job_id: str) -> bool:
        """Whether its end is stored. An unknown job's is not: its compensation may yet be due."""
        return self.store.job(job_id) is not None and self.store.newest_event(job_id).is_end

    async def page(self, cursor: OutboxCursor) -> OutboxPage:
        """The jobs after the cursor. It waits a moment if there is none yet."""
        # A relay whose last job is not at its position knew another database, and starts over.
        after = cursor.after if cursor.job in (None, self.store.id_at(cursor.after)) else 0
        with trio.move_on_after(HOLD_SECONDS):
            while not (jobs := self.store.outbox(after=after, limit=PAGE_SIZE)):
                await self._added.park()
        sagas = [self.saga_for(job, self.settings) for job in jobs.values()]
        return OutboxPage(sagas, max(jobs, default=after))
