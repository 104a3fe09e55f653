"""Carries jobs from the server's outbox into a back end, at least once."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from chaoslab_server.backends.protocol import PAGE_SIZE, OutboxCursor, OutboxPage
from chaoslab_server.backends.worker import JobQueue, Worker, until_it_works
from chaoslab_server.saga import Saga, StepFailure

# Every unfinished job is offered again this often, in case the back end has lost one.
_RECHECK_SECONDS = 15
_PAGE_SECONDS = 30


@dataclass(frozen=True)
class OutboxRelay:
    """Offers each new job to the queue, and every unfinished one again now and then."""

    worker: Worker
    queue: JobQueue
    _offering: set[str] = field(default_factory=set, init=False)

    async def run(self) -> None:
        # Apart, so that going over a long backlog holds up no new job.
        await asyncio.gather(self._follow(), self._recheck())

    async def _follow(self) -> None:
        cursor = OutboxCursor()
        while True:
            cursor = (await self._carry(cursor)).cursor_after(cursor)

    async def _recheck(self) -> None:
        while True:
            await asyncio.sleep(_RECHECK_SECONDS)
            cursor = OutboxCursor()
            while len((page := await self._carry(cursor)).sagas) == PAGE_SIZE:
                cursor = page.cursor_after(cursor)

    async def _carry(self, cursor: OutboxCursor) -> OutboxPage:
        return await until_it_works("hand jobs over", partial(self._offer_page, cursor))

    async def _offer_page(self, cursor: OutboxCursor) -> OutboxPage:
        async with asyncio.timeout(_PAGE_SECONDS):
            page = await self.worker.outbox(cursor)
            offers = await asyncio.gather(*map(self._offer, page.sagas), return_exceptions=True)
        for error in filter(None, offers):
            raise error
        return page

    async def _offer(self, saga: Saga) -> None:
        if saga.job in self._offering:
            return
        self._offering.add(saga.job)
        try:
            state = await self.queue.offer(saga)
        finally:
            self._offering.remove(saga.job)
        if state != "under way":
            # The server mostly knows. But an operator may have ended it there.
            failure = StepFailure(0, "crash", 1) if state == "failed" else None
            await self.worker.report_end(saga.job, failure)
