"""A back end of the lab's own on loopback, and the worker process of one live run."""

import os
import tempfile
import time
from pathlib import Path

import trio

from chaoslab.errors import LabError
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.processes import death_of, run_server
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.sockets import LOOPBACK, free_port
from chaoslab.systems.reference.backends.requirements import find_program
from chaoslab.systems.reference.server import ObservedServer, step_event
from chaoslab_server.backends.process import became_ready, worker_process
from chaoslab_server.backends.protocol import WorkerConfig
from chaoslab_server.backends.record import DEFAULT_CONCURRENCY, Backend, Launch
from chaoslab_server.ledger import LedgerFile

_STARTUP_S = 60


class PrivateBackend:
    """A back end's program, if it has one. Its data is in `folder`, so a second `run` goes on."""

    def __init__(self, backend: Backend, folder: Path) -> None:
        self._program = backend.program
        self._folder = folder
        self._port = free_port()
        self.launch = self._program.launch(LOOPBACK, self._port) if self._program else Launch()

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Serve until cancelled, which is `kill -9`. It has started once it listens."""
        if self._program is None:
            task_status.started()
            return
        for name, text in self.launch.files.items():
            (self._folder / name).write_text(text)
        command = [str(find_program(self._program)), *self.launch.arguments]
        name = self._program.command
        await run_server(
            name, command, self._folder, {}, self._listens, task_status.started, _STARTUP_S
        )

    async def _listens(self) -> bool:
        try:
            await (await trio.open_tcp_stream(LOOPBACK, self._port)).aclose()
        except OSError:
            return False
        return True


class ObservedWorker:
    """A run's worker as a `Process`, on a private back end. Its ledger goes into the history."""

    def __init__(self, spec: RunSpec, recorder: Recorder) -> None:
        self._spec = spec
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
            settings = self._spec.scenario.server
            private = PrivateBackend(settings.backend, folder)
            typed, environment = private.launch.options, private.launch.environment
            assert server.worker_secret is not None
            config = WorkerConfig(
                settings.workers,
                {each.name: each.value(typed, environment) for each in settings.backend.options},
                server.worker_secret,
                settings.concurrency or DEFAULT_CONCURRENCY,
                settings.worker_timeout,
                server.queue_name,
                url,
                str(self._ledger.path),
                self._spec.server_flaws,
            )
            async with trio.open_nursery() as nursery:
                await nursery.start(private.run)
                nursery.start_soon(self._keep_alive, config, folder, private.launch)
                await self._wait_until_ready()
                task_status.started()

    async def crash(self) -> None:
        """Kill it, and wait until it is gone, so that all its ledger entries come before."""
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

    async def _keep_alive(self, config: WorkerConfig, folder: Path, launch: Launch) -> None:
        log, environment = folder / "worker.log", launch.environment_from(os.environ)
        while True:
            while self._crashes:
                await self._changed.park()
            with trio.CancelScope() as self._life, log.open("wb") as output:
                async with worker_process(config, output, folder, environment) as process:
                    self._ready = await became_ready(process)
                    self._changed.unpark_all()
                    status = await process.wait()
                raise death_of(f"The {config.backend} worker", status, log)
            self._life = None
            self._changed.unpark_all()
