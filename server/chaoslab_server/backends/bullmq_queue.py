"""BullMQ's queue. One step is one job. Many are a flow, each the child of the next:

    reserve ─► charge ─► ship ─► the job itself, which compensates if need be, and reports

BullMQ retries each and carries a failure up the flow. Timeouts and compensation are ours.
"""

import asyncio
import logging
import time
from collections.abc import Coroutine
from dataclasses import asdict
from typing import Any

import bullmq
import msgspec
import redis.asyncio
from redis.exceptions import RedisError

from chaoslab_server.backends.worker import (
    QueueState,
    Worker,
    complain,
    until_it_works,
)
from chaoslab_server.saga import (
    ENDLESS_ATTEMPTS,
    LastAttempt,
    Saga,
    SagaStep,
    StepFailure,
    retry_delay,
)

logger = logging.getLogger(__name__)

# Far longer than an offer can be on its way, which is all that a finished job's ID must outlast.
_KEEP = {"age": 86400}
# redis-py 8 gives up a read after 5 s, and an idle worker blocks for up to 10. It would back off
# as from an outage, and see a new job up to 20 s late.
_READ_TIMEOUT = "socket_timeout=30"


class _LockLost(bullmq.DelayedError):  # type: ignore[misc]
    """A run has lost its lock. For such an error, BullMQ neither completes nor fails a job."""


class _Lease:
    """Renews a job's lock, and stops a run that has lost it.

    BullMQ would let that go on beside its successor, and write over that one's data.
    """

    def __init__(self, job: bullmq.Job, seconds: float) -> None:
        self.job = job
        self.superseded = False  # BullMQ can give two runs of a job the same token
        self._seconds = seconds
        self._now = asyncio.get_running_loop().time
        self._until = self._now() + seconds

    async def hold_for(self, run: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(run)
        try:
            while not (await asyncio.wait([task], timeout=self._seconds / 4))[0]:
                await self._renew()
            task.result()
        finally:
            task.cancel()

    async def save(self, **data: object) -> None:
        await self._renew()
        await self.job.updateData(self.job.data | data)

    async def _renew(self) -> None:
        job, asked_at = self.job, self._now()
        try:
            async with asyncio.timeout_at(self._until):
                # Cancelling the call would drop the connection that every job shares.
                kept = await asyncio.shield(
                    job.backend.extendLock(job.id, job.token, round(self._seconds * 1000))
                )
        except (TimeoutError, RedisError):
            kept = False
        if self.superseded or not kept:
            raise _LockLost
        self._until = asked_at + self._seconds


async def connect(worker: Worker) -> "BullQueue":
    """Give BullMQ's queue, once Redis answers."""
    url = worker.config.options["redis"]
    # A client of our own, because BullMQ's would retry in silence for minutes.
    async with redis.asyncio.Redis.from_url(url, socket_connect_timeout=5) as client:
        info = await until_it_works("reach Redis", client.info)
    if not info.get("aof_enabled"):
        logger.warning(
            "Redis has appendonly off. If it crashes, unfinished jobs are not lost, but can "
            "repeat steps that they had finished."
        )
    place, _, query = url.partition("?")
    return BullQueue(worker, f"{place}?{_READ_TIMEOUT}&{query}")


class BullQueue:
    """Adds jobs to BullMQ, and processes them.

    What is settled goes into the job's data at once, so that no later run does it again. The keys
    there are a stored format: jobs under way outlast an upgrade.
    """

    def __init__(self, worker: Worker, url: str) -> None:
        self._worker = worker
        self._config = worker.config
        self._url = url
        self._queue = bullmq.Queue(worker.config.queue, {"connection": url})
        self._flows = bullmq.FlowProducer({"connection": url})
        self._leases: dict[str, _Lease] = {}

    async def offer(self, saga: Saga) -> QueueState:
        # BullMQ would ignore a known ID, but would also tie a flow's failed steps back into it.
        state = await self._queue.getJobState(saga.job)
        if state == "unknown":
            await self._flows.add(_flow_for(saga, self._config.queue))
        return state if state in ("completed", "failed") else "under way"

    async def work(self) -> None:
        lock_ms = round(self._config.timeout * 1000)
        options = {
            "connection": self._url,
            "autorun": False,
            "concurrency": self._config.concurrency,
            "lockDuration": lock_ms,
            "lockRenewTime": 0,  # `_Lease` renews it
            # It takes two checks to find a dead worker's jobs, and they should add little.
            "stalledInterval": lock_ms // 10,
            # Past this limit a job fails unseen by its processor, and so uncompensated.
            "maxStalledCount": ENDLESS_ATTEMPTS,
            "runRetryDelay": 1000,
            "removeOnComplete": _KEEP,
            "removeOnFail": _KEEP,
            # BullMQ's own exponential backoff has no cap.
            "settings": {"backoffStrategy": lambda tries, *_: round(retry_delay(tries) * 1000)},
        }
        worker = bullmq.Worker(self._config.queue, self._process, options)
        worker.on("error", lambda error, *_: complain("BullMQ says", error))
        await worker.run()

    async def _process(self, job: bullmq.Job, token: str) -> bool:
        if job.id in self._leases:
            self._leases[job.id].superseded = True
        lease = self._leases[job.id] = _Lease(job, self._config.timeout)
        try:
            await lease.hold_for(self._run(job, lease))
        finally:
            if self._leases.get(job.id) is lease:
                del self._leases[job.id]
        return True

    async def _run(self, job: bullmq.Job, lease: _Lease) -> None:
        # A Redis that comes back from a snapshot brings back jobs that have since ended.
        if await self._worker.has_ended(job.data["given"]["job"]):
            return
        if "setback" not in job.data:
            finish = job.name == "finish"
            failure = await (self._first_failure(job) if finish else self._try(job, lease))
            await lease.save(setback=msgspec.to_builtins(failure))
        failure = _failure_of(job)
        if failure and job.name == "finish":
            await self._compensate(job, failure, lease)
        if job.name != "step":
            await self._worker.report_end(job.id, failure)
        if failure:
            raise bullmq.UnrecoverableError(failure.cause)

    async def _try(self, job: bullmq.Job, lease: _Lease) -> StepFailure | None:
        """Make the step's next attempt. Raises if BullMQ is to try again."""
        step, attempt = msgspec.convert(job.data["given"], SagaStep), 1
        if job.attemptsStarted > 1:
            attempt = self._worker.attempt_after(_last_attempt_of(job))
            if attempt > step.attempts:  # its worker died in the last one
                return StepFailure(step.position, "crash", step.attempts)
            await lease.save(tally=asdict(LastAttempt(attempt, time.time())))
        if (cause := await self._worker.attempt(step, attempt)) is None:
            return None
        if cause != "refused" and attempt < step.attempts:
            await lease.save(tally=asdict(LastAttempt(attempt)))
            raise RuntimeError(cause)
        return StepFailure(step.position, cause, attempt)

    async def _first_failure(self, finish: bullmq.Job) -> StepFailure | None:
        if await finish.getChildrenValues():
            return None
        steps = msgspec.convert(finish.data["given"], Saga).steps
        for step in steps:
            child = await self._queue.getJob(_id_of(step))
            if child is not None and (failure := _failure_of(child)):
                return failure
        # It failed, and nothing says where, so any step may have taken effect.
        return StepFailure(steps[-1].position, "crash", 1)

    async def _compensate(self, finish: bullmq.Job, failure: StepFailure, lease: _Lease) -> None:
        steps = msgspec.convert(finish.data["given"], Saga).compensations(failure)
        for done in range(finish.data.get("undone", 0), len(steps)):
            if cause := await self._worker.attempt(steps[done], finish.attemptsStarted):
                raise RuntimeError(cause)
            await lease.save(undone=done + 1)


def _flow_for(saga: Saga, queue: str) -> dict[str, Any]:
    def node(name: str, job_id: str, data: SagaStep | Saga, **options: object) -> dict[str, Any]:
        options |= {"jobId": job_id, "backoff": {"type": "custom"}}
        return {"name": name, "queueName": queue, "data": {"given": asdict(data)}, "opts": options}

    if len(saga.steps) == 1:
        return node("only", saga.job, saga.steps[0], attempts=saga.steps[0].attempts)
    children: list[dict[str, Any]] = []
    for step in saga.steps:
        last = step is saga.steps[-1]
        on_failure = {"ignoreDependencyOnFailure" if last else "failParentOnFailure": True}
        own = node("step", _id_of(step), step, attempts=step.attempts, **on_failure)
        children = [own | {"children": children}]
    return node("finish", saga.job, saga, attempts=ENDLESS_ATTEMPTS) | {"children": children}


def _id_of(step: SagaStep) -> str:
    return f"{step.job}-{step.name}"


def _last_attempt_of(job: bullmq.Job) -> LastAttempt:
    if "tally" in job.data:
        return LastAttempt(**job.data["tally"])
    # A first attempt saves none, which spares most jobs a write. It began after the job was added.
    return LastAttempt(job.attemptsMade + 1, job.timestamp / 1000)


def _failure_of(job: bullmq.Job) -> StepFailure | None:
    return None if (kept := job.data.get("setback")) is None else StepFailure(**kept)
