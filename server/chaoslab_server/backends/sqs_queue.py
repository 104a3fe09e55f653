"""SQS's queue. A message only says that a job is to be run; its place is kept by the server.

A standard queue may deliver a message twice, late or out of order, knows no job by its ID, and
cannot change a message. So what arrives is checked against the jobs that are running here, and
goes on from the place that the server has.
"""

import asyncio
import math
import time
from functools import partial

import msgspec

from chaoslab_server.backends.sqs import NO_CHECK, NO_EXTENSION
from chaoslab_server.backends.sqs_client import BATCH, LONG_POLL_SECONDS, Delivery, SqsClient
from chaoslab_server.backends.worker import QueueState, Worker, complain
from chaoslab_server.saga import Place, Saga

_SENDERS = 8
_DISORDER_SECONDS = 60  # a message that is overtaken by more is taken for lost


class _Message(msgspec.Struct):
    """A message's body. It is a stored format: messages outlast an upgrade."""

    server: str  # its database's queue name
    job: str
    due: float  # when it becomes visible, in seconds since 1970


async def connect(worker: Worker) -> "SqsQueue":
    """Give SQS's queue, once it answers."""
    config = worker.config
    named = config.options["sqs-queue"]
    sqs = SqsClient(named or config.queue, math.ceil(config.timeout), own=not named)
    await sqs.open()
    return SqsQueue(worker, sqs)


class SqsQueue:
    """Sends each job's message once, and again if it is lost. Runs the jobs that arrive."""

    def __init__(self, worker: Worker, sqs: SqsClient) -> None:
        self._worker, self._config, self._sqs = worker, worker.config, sqs
        self._extends = NO_EXTENSION not in worker.config.flaws
        self._checks = self._extends and NO_CHECK not in worker.config.flaws
        self._running: dict[str, Delivery] = {}
        self._runs: set[asyncio.Task[None]] = set()
        self._unsent = asyncio.Queue[tuple[str, bool]]()  # jobs, and whether they were lost
        # For each job that is not running: by when its message should be there to receive.
        self._expected: dict[str, float] = {}
        self._retry_at: dict[str, float] = {}  # for each job that waits for its next attempt
        self._drained_to = 0.0  # every message that was visible by then has been received
        self._worked_at = time.time()  # when a job last began or ended here
        sqs.on_made = self._send_all_again

    async def offer(self, saga: Saga) -> QueueState:
        job = saga.job
        if job in self._running:
            return "under way"
        if job not in self._expected or self._expected[job] < self._drained_to:
            self._send_soon(job)
        return "under way"

    async def work(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            for _ in range(_SENDERS):
                self._tasks.create_task(self._keep_sending())
            if self._extends:
                self._tasks.create_task(self._keep_extending())
            await self._keep_receiving()

    def _send_soon(self, job: str) -> None:
        self._unsent.put_nowait((job, job in self._expected))
        self._expected[job] = math.inf

    def _send_all_again(self) -> None:
        for job in [job for job, by in self._expected.items() if by < math.inf]:
            self._send_soon(job)

    async def _keep_sending(self) -> None:
        while True:
            job, is_lost = await self._unsent.get()
            stored = await self._worker.stored(job)
            if stored.saga is None or job in self._running:
                self._expected.pop(job, None)
            elif stored.place and not is_lost:
                self._expect(job, time.time())  # an earlier worker sent it
            else:
                await self._send(job)
                await self._worker.store(job, Place())

    async def _send(self, job: str, delay: int = 0) -> None:
        body = _Message(self._config.queue, job, time.time() + delay)
        await self._sqs.send(msgspec.json.encode(body).decode(), delay)
        self._expect(job, time.time() + delay)

    def _expect(self, job: str, visible_at: float) -> None:
        if job in self._expected:  # or else it has arrived already
            # A receive that nobody was left to read hides it for one timeout.
            self._expected[job] = visible_at + self._config.timeout + 1

    async def _keep_receiving(self) -> None:
        while True:
            if not (free := self._config.concurrency - len(self._runs)):
                await asyncio.wait(self._runs, return_when=asyncio.FIRST_COMPLETED)
                continue
            asked_at = time.time()
            # Messages that bring no work, such as a stranger's, may leave no poll empty.
            if (quiet_since := asked_at - LONG_POLL_SECONDS) > self._worked_at:
                self._drained_to = max(self._drained_to, quiet_since)
            if not (deliveries := await self._sqs.receive(free)):
                self._drained_to = asked_at
            for delivery in deliveries:
                self._runs.add(run := self._tasks.create_task(self._take(delivery)))
                run.add_done_callback(self._runs.discard)

    async def _keep_extending(self) -> None:
        while True:
            held = list(self._running.values())
            batches = (held[at : at + BATCH] for at in range(0, len(held), BATCH))
            calls = [self._tasks.create_task(self._sqs.extend(batch)) for batch in batches]
            await asyncio.sleep(self._config.timeout / 3)
            for call in calls:  # one that hangs must not hold up the next
                call.cancel()

    async def _take(self, delivery: Delivery) -> None:
        try:
            message = msgspec.json.decode(delivery.body, type=_Message)
        except msgspec.DecodeError:
            message = None
        if message is None or message.server != self._config.queue:
            problem = ValueError("it is left there. Give each server its own queue.")
            complain("A message in the queue is not this server's", problem)
            return
        job = message.job
        self._drained_to = max(self._drained_to, message.due - _DISORDER_SECONDS)
        if (held := self._running.get(job)) and (self._checks or held.id != delivery.id):
            if held.id == delivery.id:
                held.receipt = delivery.receipt
            else:
                await self._sqs.delete(delivery)
            return
        if message.due < self._retry_at.get(job, 0):  # a copy of one that has had its attempt
            await self._sqs.delete(delivery)
            return
        self._running[job] = delivery
        self._expected.pop(job, None)
        self._retry_at.pop(job, None)
        self._worked_at = time.time()
        delay = await self._run(job, delivery)
        self._worked_at = time.time()
        if self._running.get(job) is delivery:
            del self._running[job]
        if delay is not None:
            # A new message, so that the count of receipts is only of those that nobody saw out.
            self._expected[job], self._retry_at[job] = math.inf, time.time() + delay
            await self._send(job, math.ceil(delay))
        await self._sqs.delete(delivery)

    async def _run(self, job: str, delivery: Delivery) -> float | None:
        """Runs the job until it ends, or gives the seconds until its next attempt."""
        stored = await self._worker.stored(job)
        if stored.saga is None:
            return None
        keep = partial(self._worker.store, job)
        place, delay = await self._worker.carry_on(stored.saga, stored.place or Place(), keep)
        if delay is None:
            failure = place.checkpoint.failure
            if failure and failure.cause != "refused":
                await self._sqs.copy_to_dead_letters(delivery)
            await self._worker.report_end(job, failure)
        return delay
