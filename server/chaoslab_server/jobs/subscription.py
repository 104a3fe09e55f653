"""One reader's place in a job's log. SSE, long polling and WebSocket all read through it."""

import trio

from chaoslab_server.jobs.event_log import EventLog
from chaoslab_server.jobs.model import JobEvent
from chaoslab_server.store.store import Store


class Subscription:
    """Reads the events after the cursor `after`, or from now on for None.

    It always reaches the end event, however far ahead the cursor is.
    """

    def __init__(
        self, store: Store, log: EventLog, job_id: str, after: int | None, batch_size: int
    ) -> None:
        self.job_id = job_id
        self.ended = False
        self._store = store
        self._log = log
        self._batch_size = batch_size
        newest = store.newest_event(job_id)
        furthest = newest.id - 1 if newest.is_end else newest.id
        self._cursor = furthest if after is None else min(after, furthest)

    async def read(self, wait: float) -> list[JobEvent]:
        """The next batch, or an empty one if nothing happens for `wait` seconds."""
        events = self._unread()
        if not events and wait > 0:
            with trio.move_on_after(wait):
                await self._log.wait_for_event(self.job_id)
            events = self._unread()
        if events:
            self._cursor = events[-1].id
            self.ended = events[-1].is_end
        return events

    def _unread(self) -> list[JobEvent]:
        return self._store.events(self.job_id, after=self._cursor, limit=self._batch_size)
