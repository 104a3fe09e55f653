"""Carries jobs from the server's outbox into a back end, at least once."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, Protocol

from chaoslab_server.backends.caller import Caller, Cursor, Page
from chaoslab_server.backends.retrying import until_it_works
from chaoslab_server.jobs.outbox import PAGE_SIZE
from chaoslab_server.jobs.recipe import Recipe, Setback

# Every unfinished job is offered again this often, in case the back end has lost one.
_RECHECK_SECONDS = 15
_PAGE_SECONDS = 30

Standing = Literal["under way", "completed", "failed"]


class Queue(Protocol):
    """All that the relay asks of a back end."""

    async def offer(self, recipe: Recipe) -> Standing:
        """Start the job under its own ID, unless the back end knows that ID."""

    async def work(self) -> None:
        """Run jobs for ever. None may finish there before the server has stored its end."""


@dataclass(frozen=True)
class Relay:
    caller: Caller
    queue: Queue
    _offering: set[str] = field(default_factory=set, init=False)

    async def run(self) -> None:
        # Apart, so that going over a long backlog holds up no new job.
        await asyncio.gather(self._follow(), self._recheck())

    async def _follow(self) -> None:
        cursor = Cursor()
        while True:
            cursor = (await self._carry(cursor)).cursor_after(cursor)

    async def _recheck(self) -> None:
        while True:
            await asyncio.sleep(_RECHECK_SECONDS)
            cursor = Cursor()
            while len((page := await self._carry(cursor)).recipes) == PAGE_SIZE:
                cursor = page.cursor_after(cursor)

    async def _carry(self, cursor: Cursor) -> Page:
        return await until_it_works("hand jobs over", partial(self._offer_page, cursor))

    async def _offer_page(self, cursor: Cursor) -> Page:
        async with asyncio.timeout(_PAGE_SECONDS):
            page = await self.caller.outbox(cursor)
            offers = await asyncio.gather(*map(self._offer, page.recipes), return_exceptions=True)
        for error in filter(None, offers):
            raise error
        return page

    async def _offer(self, recipe: Recipe) -> None:
        if recipe.job in self._offering:
            return
        self._offering.add(recipe.job)
        try:
            standing = await self.queue.offer(recipe)
        finally:
            self._offering.remove(recipe.job)
        if standing != "under way":
            # Mostly no news. But an operator may have ended it there, and its person still waits.
            setback = Setback(0, "crash", 1) if standing == "failed" else None
            await self.caller.report_end(recipe.job, setback)
