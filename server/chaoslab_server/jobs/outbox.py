"""Holds jobs out to a back end in another process, from their acceptance to their end.

The outbox is the unfinished jobs themselves, so a job is in it by the commit that accepts it.
Nothing is ever marked as sent. The relay offers a job again after any doubt, and the back end,
which knows it by the job's own ID, takes it once.
"""

import trio

from chaoslab_server.jobs.model import Job
from chaoslab_server.jobs.recipe import Recipe, RecipeFor
from chaoslab_server.settings import Settings
from chaoslab_server.store.store import Store

PAGE_SIZE = 100
HOLD_SECONDS = 2


class Outbox:
    def __init__(self, store: Store, settings: Settings, recipe_for: RecipeFor) -> None:
        self._store = store
        self._settings = settings
        self._recipe_for = recipe_for
        self._added = trio.lowlevel.ParkingLot()

    def take(self, job: Job) -> None:
        self._added.unpark_all()

    def has_ended(self, job_id: str) -> bool:
        """Not so for a job that the database never had, whose compensation may yet be due."""
        return self._store.job(job_id) is not None and self._store.newest_event(job_id).is_end

    def position(self, after: int, job_id: str | None) -> int:
        """Where a relay is. If its last job is not there, it knew another database."""
        return after if job_id in (None, self._store.id_at(after)) else 0

    async def page(self, after: int) -> dict[int, Recipe]:
        """By position. It waits a moment if there is none yet."""
        with trio.move_on_after(HOLD_SECONDS):
            while not (jobs := self._store.outbox(after=after, limit=PAGE_SIZE)):
                await self._added.park()
        return {at: self._recipe_for(job, self._settings) for at, job in jobs.items()}
