"""One live run's back end and its worker, observed, and able to crash."""

import tempfile
import time
from pathlib import Path

import trio

from chaoslab.errors import LabError
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.processes import death_of
from chaoslab.runtime.recorder import Recorder
from chaoslab.systems.reference.backends.private import PrivateBackend
from chaoslab.systems.reference.server import ObservedServer, step_event
from chaoslab_server.backends.process import (
    DEFAULT_CONCURRENCY,
    WorkerConfig,
    became_ready,
    worker_process,
)
from chaoslab_server.jobs.ledger import LedgerFile

_STARTUP_S = 60


class ObservedWorker:
    """Crashes may overlap, so they are counted."""

    def __init__(self, spec: RunSpec, recorder: Recorder) -> None:
        self._scenario = spec.scenario
        self._recorder = recorder
        self._ledger: LedgerFile
        self._life: trio.CancelScope | None = None
        self._ready = False
        self._crashes = 0
        self._changed = trio.lowlevel.ParkingLot()

    async def run(
        self,
        server: ObservedServer,
        url: str,
        *,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        with tempfile.TemporaryDirectory(prefix="chaoslab-") as scratch:
            folder = Path(scratch)
            self._ledger = LedgerFile(folder / "ledger.jsonl")
            self._ledger.create()
            private = PrivateBackend(self._scenario.server.workers, folder)
            config = self._config(server, url, private.address)
            async with trio.open_nursery() as nursery:
                await nursery.start(private.run)
                nursery.start_soon(self._keep_alive, config, folder / "worker.log")
                await self._wait_until_ready()
                task_status.started()

    async def crash(self) -> None:
        """Returns once the process is gone, so that all its ledger entries come before."""
        self._crashes += 1
        self._ready = False
        while self._life is not None:
            self._life.cancel()
            await self._changed.park()

    async def recover(self) -> None:
        self._crashes -= 1
        self._changed.unpark_all()
        await self._wait_until_ready()

    def record_ledger(self) -> None:
        run_began = time.time() - self._recorder.now()
        for entry in self._ledger.entries():
            at = round(entry.at - run_began, 6)
            self._recorder.add(step_event(at, entry.job, entry.step, entry.what, entry.undoes))

    async def _wait_until_ready(self) -> None:
        with trio.move_on_after(_STARTUP_S):
            while not self._ready and not self._crashes:
                await self._changed.park()
            return
        raise LabError(f"The worker did not reach its back end within {_STARTUP_S} s.")

    async def _keep_alive(self, config: WorkerConfig, log: Path) -> None:
        while True:
            while self._crashes:
                await self._changed.park()
            with trio.CancelScope() as self._life, log.open("wb") as output:
                async with worker_process(config, output) as process:
                    self._ready = await became_ready(process)
                    self._changed.unpark_all()
                    status = await process.wait()
                raise death_of(f"The {config.backend} worker", status, log)
            self._life = None
            self._changed.unpark_all()

    def _config(self, server: ObservedServer, url: str, address: str) -> WorkerConfig:
        settings = self._scenario.server
        assert settings.workers != "pool"
        assert server.worker_secret is not None
        return WorkerConfig(
            settings.workers,
            address,
            server.queue_name,
            url,
            server.worker_secret,
            concurrency=settings.concurrency or DEFAULT_CONCURRENCY,
            timeout=settings.worker_timeout,
            ledger=str(self._ledger.path),
        )
