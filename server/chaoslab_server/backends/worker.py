"""What a back end's queue must do, the `Worker` that it is given, and the relay that feeds it.

All this runs on asyncio, which the back ends' libraries need, and so in a process of its own.
"""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, Protocol, TypeVar

import msgspec

from chaoslab_server.backends.protocol import (
    PAGE_SIZE,
    JobQuery,
    OutboxCursor,
    OutboxPage,
    PlaceUpdate,
    StoredJob,
    WorkerConfig,
    WorkerPayload,
    WorkerUpdate,
)
from chaoslab_server.ledger import Ledger
from chaoslab_server.saga import (
    FailureCause,
    LastAttempt,
    Place,
    Saga,
    SagaStep,
    StepFailure,
    retry_delay,
)
from chaoslab_server.work import Bench, try_work

logger = logging.getLogger(__name__)

# Every unfinished job is offered again this often, in case the back end has lost one.
_RECHECK_SECONDS = 15
_PAGE_SECONDS = 30
_PAUSE_SECONDS = 0.5
_QUIET_SECONDS = 30
_last_complaint: dict[str, float] = {}

Returned = TypeVar("Returned")
QueueState = Literal["under way", "completed", "failed"]


class JobQueue(Protocol):
    """A back end's queue of jobs."""

    async def offer(self, saga: Saga) -> QueueState:
        """Start the job, unless it has been. An unfinished job is offered again and again."""

    async def work(self) -> None:
        """Run jobs for ever. None may finish there before the server has stored its end."""


class Worker:
    """Attempts steps, and reports to the server. `post` sends it a signed document."""

    def __init__(
        self, config: WorkerConfig, post: Callable[[str, object], Awaitable[bytes]], ledger: Ledger
    ) -> None:
        self.config = config
        self._post = post
        self._ledger = ledger
        self._unsent: dict[str, tuple[deque[float], asyncio.Task[None]]] = {}  # progress, by job
        self._unfinished: set[str] = set()  # as far as the server has said
        self._ended_since: dict[object, set[str]] = {}  # by each request for a page that is out

    def attempt_after(self, last: LastAttempt) -> int:
        """The next attempt's number.

        A stop of the server uses no attempt up. A worker's death does: the work may cause it.
        """
        began = last.running_since
        restarted = began is not None and began < self.config.server_started
        return last.attempt if restarted else last.attempt + 1

    async def attempt(self, step: SagaStep, number: int) -> FailureCause | None:
        """Make one attempt, under the step's timeout, and say why it failed, if it did."""
        now = asyncio.get_running_loop().time
        report = partial(self._report_progress, step.job)
        bench = Bench(now, lambda due: asyncio.sleep(due - now()), report, self._ledger)
        try:
            async with asyncio.timeout(None) as limit:
                return await try_work(step, number, bench, partial(_move, limit))
        except TimeoutError:
            return "timeout"

    async def carry_on(
        self, saga: Saga, place: Place, keep: Callable[[Place], Awaitable[None]]
    ) -> tuple[Place, float | None]:
        """Attempt steps from that place, for a back end that has no notion of steps or attempts.

        Gives the new place, and the seconds until the next attempt, or None if the saga is over.
        `keep` stores each place from which a later worker may have to go on.
        """
        while step := (checkpoint := place.checkpoint).next_step(saga):
            number = self.attempt_after(place.last)
            cause: FailureCause | None = "crash"  # if its worker died in the last attempt
            if number <= step.attempts:
                await keep(Place(checkpoint, LastAttempt(number, running_since=time.time())))
                cause = await self.attempt(step, number)
            if cause in ("crash", "timeout") and number < step.attempts:
                await keep(place := Place(checkpoint, LastAttempt(number)))
                return place, retry_delay(number)
            place = Place(checkpoint.after(cause, min(number, step.attempts)))
        await keep(place)
        return place, None

    async def stored(self, job: str) -> StoredJob:
        """What the server has of a job, for a back end that can keep nothing of one."""
        ask = partial(self._post, "/outbox/job", JobQuery(job))
        return msgspec.json.decode(await until_it_works("ask the server", ask), type=StoredJob)

    async def store(self, job: str, place: Place) -> None:
        """Have the server keep the job's place. The first place replaces no other."""
        send = partial(self._post, "/outbox/place", PlaceUpdate(job, place))
        await until_it_works("report to the server", send)

    async def outbox(self, cursor: OutboxCursor) -> OutboxPage:
        """Ask for a page of jobs. One that ends meanwhile can still be on it."""
        ended = self._ended_since[request := object()] = set()
        try:
            page = msgspec.json.decode(await self._post("/outbox", cursor), type=OutboxPage)
        finally:
            del self._ended_since[request]
        self._unfinished |= {saga.job for saga in page.sagas} - ended
        return page

    async def has_ended(self, job: str) -> bool:
        """Whether the server has stored the job's end. It is not asked about one in its outbox."""
        if job in self._unfinished:
            return False
        ask = partial(self._post, "/outbox/ended", JobQuery(job))
        answer = await until_it_works("ask the server", ask)
        return msgspec.json.decode(answer, type=dict[str, bool])["ended"]

    async def _report_progress(self, job: str, progress: float) -> None:
        """Queue a report, so that a server that is down or slow costs no attempt its time."""
        if job not in self._unsent:
            self._unsent[job] = deque(), asyncio.create_task(self._send_progress(job))
        self._unsent[job][0].append(progress)

    async def report_end(self, job: str, failure: StepFailure | None) -> None:
        """Report the job's end, and wait until the server has stored it."""
        if job in self._unsent:
            await asyncio.shield(self._unsent[job][1])
        await self._report(WorkerUpdate(job, "failed" if failure else "completed", failure=failure))
        self._unfinished.discard(job)
        for ended in self._ended_since.values():
            ended.add(job)

    async def _send_progress(self, job: str) -> None:
        waiting = self._unsent[job][0]
        while waiting:
            await self._report(WorkerUpdate(job, "processing", waiting.popleft()))
        del self._unsent[job]

    async def _report(self, update: WorkerUpdate) -> None:
        send = partial(self._post, "/webhooks", WorkerPayload(update))
        await until_it_works("report to the server", send)


def _move(limit: asyncio.Timeout, deadline: float) -> None:
    if not limit.expired():
        limit.reschedule(None if deadline == math.inf else deadline)


async def until_it_works(what: str, action: Callable[[], Awaitable[Returned]]) -> Returned:
    """Keep trying something that may be down."""
    while True:
        try:
            return await action()
        except Exception as error:
            complain(f"Cannot {what} yet, and will keep trying", error)
        await asyncio.sleep(_PAUSE_SECONDS)


def complain(what: str, error: BaseException) -> None:
    """Log an error, unless it has just been logged."""
    now = time.monotonic()
    if what not in _last_complaint or now - _last_complaint[what] >= _QUIET_SECONDS:
        _last_complaint[what] = now
        cause = str(error) or type(error).__name__
        logger.warning("%s: %s", what, cause)


@dataclass(frozen=True)
class OutboxRelay:
    """Carries each job from the server's outbox to the queue, and again until it has ended."""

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
