"""The reference server of one run, observed, and able to crash."""

from collections.abc import Callable
from random import Random

import trio

from chaoslab.recorder import Recorder
from chaoslab.scenario.model import Server
from chaoslab_reports.history import JobCreated, JobEnded, JobForgotten, JobProgressed
from chaoslab_server import Job, JobEvent, Settings, Store, create_app, hosted


class Backend:
    """Restarts may overlap, so crashes are counted."""

    def __init__(self, server: Server, recorder: Recorder, random: Random) -> None:
        self._settings = Settings(heartbeat=server.heartbeat, long_poll_hold=server.long_poll_hold)
        self._recorder = recorder
        self._random = random
        self._store = Store(None, on_event=self._observe)
        self._unfinished: dict[str, None] = {}  # a set that keeps its order
        self._serve: Callable[[trio.SocketStream], None] | None = None
        self._streams: dict[trio.SocketStream, None] = {}
        self._life = trio.CancelScope()
        self._crashes = 0
        self._changed = trio.lowlevel.ParkingLot()

    async def run(self) -> None:
        try:
            while True:
                while self._crashes:
                    await self._changed.park()
                with trio.CancelScope() as self._life:
                    await self._live()
        finally:
            self._store.close()

    async def wait_until_up(self) -> None:
        while self._serve is None and not self._crashes:
            await self._changed.park()

    def accept(self, stream: trio.SocketStream) -> None:
        if self._serve is None:
            stream.socket.close()
        else:
            self._serve(stream)

    def crash(self) -> None:
        self._crashes += 1
        self._serve = None
        # The sockets go first, so that no clean-up code gets a last word.
        for stream in list(self._streams):
            stream.socket.close()
        self._life.cancel()
        self._changed.unpark_all()

    async def recover(self) -> None:
        self._crashes -= 1
        self._changed.unpark_all()
        await self.wait_until_up()
        for job in [job for job in self._unfinished if self._store.job(job) is None]:
            del self._unfinished[job]
            self._recorder.add(JobForgotten(self._recorder.now(), job))

    async def _live(self) -> None:
        app = create_app(self._store, self._settings, now=self._recorder.now, new_id=self._new_id)
        async with hosted(app) as serve_connection, trio.open_nursery() as nursery:

            async def serve(stream: trio.SocketStream) -> None:
                try:
                    await serve_connection(stream)
                finally:
                    del self._streams[stream]

            def start_serving(stream: trio.SocketStream) -> None:
                self._streams[stream] = None
                nursery.start_soon(serve, stream)

            await trio.lowlevel.checkpoint_if_cancelled()
            self._serve = start_serving
            self._changed.unpark_all()
            try:
                await trio.sleep_forever()
            finally:
                self._serve = None

    def _new_id(self) -> str:
        return f"{self._random.getrandbits(96):024x}"

    def _observe(self, job: Job, event: JobEvent) -> None:
        at = self._recorder.now()
        if event.status == "queued":
            assert job.reference is not None, "devices send their operation as the reference"
            self._unfinished[job.id] = None
            self._recorder.add(JobCreated(at, job.reference, job.id))
        elif event.status != "processing":
            del self._unfinished[job.id]
            self._recorder.add(JobEnded(at, job.id, event.status))
        elif event.progress:
            self._recorder.add(JobProgressed(at, job.id, event.progress))
