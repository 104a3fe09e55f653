"""Carries jobs from the server's outbox into a back end, at least once."""

import asyncio
import time
from typing import Literal, Protocol

from chaoslab_server.backends.caller import Caller
from chaoslab_server.backends.retrying import complain
from chaoslab_server.outbox import PAGE_SIZE
from chaoslab_server.recipe import Recipe, Setback

# Every unfinished job is offered again this often, in case the back end has lost one.
_RECHECK_SECONDS = 15
_PAGE_SECONDS = 30
_PAUSE_SECONDS = 0.5

Standing = Literal["under way", "completed", "failed"]


class Queue(Protocol):
    """All that the relay asks of a back end."""

    async def offer(self, recipe: Recipe) -> Standing:
        """Start the job under its own ID, unless the back end knows that ID."""

    async def work(self) -> None:
        """Run jobs for ever. None may finish there before the server has stored its end."""


async def relay(caller: Caller, queue: Queue) -> None:
    after, recheck_at = 0, None
    while True:
        try:
            async with asyncio.timeout(_PAGE_SECONDS):
                page = await caller.outbox(after)
                async with asyncio.TaskGroup() as offers:
                    for recipe in page.recipes:
                        offers.create_task(_hand_over(recipe, caller, queue))
        except Exception as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            complain("Cannot hand jobs over yet, and will keep trying", cause)
            after, recheck_at = 0, None
            await asyncio.sleep(_PAUSE_SECONDS)
            continue
        after = page.next
        # Only once caught up, or a long backlog would keep its newest jobs out.
        if len(page.recipes) < PAGE_SIZE:
            recheck_at = recheck_at or time.monotonic() + _RECHECK_SECONDS
            if time.monotonic() >= recheck_at:
                after, recheck_at = 0, None


async def _hand_over(recipe: Recipe, caller: Caller, queue: Queue) -> None:
    standing = await queue.offer(recipe)
    if standing != "under way":
        # Mostly no news. But an operator may have ended it there, and its person still waits.
        setback = Setback(0, "crash", 1) if standing == "failed" else None
        await caller.report_end(recipe.job, setback)
