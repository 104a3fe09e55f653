# Copy this file to server/chaoslab_server/backends/, and add
# "spool" to MODULES in the __init__.py there. spool.toml tries it.
"""A back end that keeps each job in a file, rewritten whenever its saga moves on.

It is for one worker at a time. Every command imports the record, so a queue that needs a library
goes in a module of its own. Test it with `pytest tests/backends/test_contract.py -k spool`.
"""

import asyncio
import os
from pathlib import Path

import msgspec

from chaoslab_server.backends.record import Backend, ServeOption
from chaoslab_server.backends.worker import QueueState, Worker
from chaoslab_server.saga import Place, Saga

BACKEND = Backend(
    "spool",
    "Spool",
    queue_module="spool",
    options=(ServeOption("spool-folder", "DIR", "where it keeps jobs.", default="spool"),),
    flaws={"no-checkpoints": "starts a job over when its worker dies"},
)


async def connect(worker: Worker) -> "Spool":
    return Spool(worker)


class SpooledJob(msgspec.Struct):
    """What a job's file holds."""

    saga: Saga
    place: Place


class Spool:
    """The queue. It begins with the jobs that an earlier worker left behind."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._folder = Path(worker.config.options["spool-folder"], worker.config.queue)
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._waiting = asyncio.Queue[Path]()
        for path in self._folder.glob("*.json"):
            self._waiting.put_nowait(path)

    async def offer(self, saga: Saga) -> QueueState:
        if not (path := self._folder / f"{saga.job}.json").exists():
            _save(path, SpooledJob(saga, Place()))
            self._waiting.put_nowait(path)
        return "under way"

    async def work(self) -> None:
        await asyncio.gather(*(self._take_jobs() for _ in range(self._worker.config.concurrency)))

    async def _take_jobs(self) -> None:
        while True:
            path = await self._waiting.get()
            job = msgspec.json.decode(path.read_bytes(), type=SpooledJob)
            if "no-checkpoints" in self._worker.config.flaws:
                job.place = Place(last=job.place.last)
            if not await self._worker.has_ended(job.saga.job):  # an offer can come late
                await self._run(job, path)
            path.unlink()

    async def _run(self, job: SpooledJob, path: Path) -> None:
        async def keep(place: Place) -> None:
            _save(path, SpooledJob(job.saga, place))

        place, delay = await self._worker.carry_on(job.saga, job.place, keep)
        while delay is not None:
            await asyncio.sleep(delay)
            place, delay = await self._worker.carry_on(job.saga, place, keep)
        await self._worker.report_end(job.saga.job, place.checkpoint.failure)


def _save(path: Path, job: SpooledJob) -> None:
    """Replace the file in one step, so that `kill -9` cannot tear it."""
    with (draft := path.with_suffix(".draft")).open("wb", buffering=0) as file:
        file.write(msgspec.json.encode(job))
        os.fsync(file.fileno())
    draft.replace(path)
