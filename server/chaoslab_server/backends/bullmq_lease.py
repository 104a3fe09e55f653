"""Stops a run that has lost its job's lock.

BullMQ would let it go on beside its successor, and write over that one's data.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any

import bullmq
from redis.exceptions import RedisError


class LockLost(bullmq.DelayedError):  # type: ignore[misc]
    """Of this kind, so that BullMQ neither completes nor fails the job."""


class Lease:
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
            raise LockLost
        self._until = asked_at + self._seconds
