"""The reference server of one run, observed, and able to crash."""

import math
import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import trio

from chaoslab.gateway import MAKES_FOR_HEADER
from chaoslab.gateway.upstream import Callee, Receiver
from chaoslab.plan.plan import random_stream
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.streams import Dial, MemoryStream, Sink
from chaoslab.runtime.timers import TimeLimit, Waiter, trio_scheduler
from chaoslab.systems.reference.asgi_call import AsgiCall, AsgiExchange
from chaoslab.systems.reference.asgi_socket import AsgiSocket
from chaoslab.systems.reference.flaws import (
    FlawedWebhooks,
    loses_store,
    sagas_with,
    settings_with,
    with_stream_flaws,
)
from chaoslab.systems.reference.provider import Provider
from chaoslab_clients.http.events import RequestHead
from chaoslab_reports.history.events import (
    Event,
    JobCreated,
    JobEnded,
    JobForgotten,
    JobProgressed,
    MessageStored,
    StepBegan,
    StepEnded,
)
from chaoslab_server import Job, JobEvent, Settings, Store, create_app, hosted
from chaoslab_server.ledger import LedgerMark, no_ledger
from chaoslab_server.saga import SagaStep
from chaoslab_server.signatures import new_secret
from chaoslab_server.timers import Timers

_MAKES_FOR = ContextVar("operation", default="")  # of the request that is being served


class ObservedServer:
    """The real server app as a `Process`, with its jobs and messages written to the history."""

    def __init__(self, spec: RunSpec, recorder: Recorder) -> None:
        self._flaws = spec.server_flaws
        self._reads_tags = spec.client is not None
        self._recorder = recorder
        self._random = random_stream(spec.seed, "server")
        self._provider = Provider(spec.scenario.provider, recorder, spec.seed)
        self._keeps_ledger = spec.scenario.keeps_ledger
        self.worker_secret = None if spec.scenario.server.backend.embedded else new_secret()
        self._settings = _settings(spec, self._provider.secret, self.worker_secret)
        self._store = self._new_store()
        self.queue_name = self._store.queue_name()
        self._unfinished: dict[str, None] = {}  # a set that keeps its order
        self._serve: Callable[[MemoryStream], None] | None = None
        self._start_call: Callable[[AsgiExchange], None] | None = None
        self._streams: dict[MemoryStream | AsgiExchange, None] = {}
        self._life = trio.CancelScope()
        self._crashes = 0
        self._changed = trio.lowlevel.ParkingLot()

    async def run(self, dial: Dial) -> None:
        """Serves until cancelled. `dial` is how the provider reaches this server."""
        try:
            async with trio.open_nursery() as nursery:
                await nursery.start(self._provider.run, dial)
                while True:
                    while self._crashes:
                        await self._changed.park()
                    with trio.CancelScope() as self._life:
                        await self._live()
                    if loses_store(self._flaws):
                        self._store.close()
                        self._store = self._new_store()
        finally:
            self._store.close()

    async def wait_until_up(self) -> None:
        while self._serve is None and not self._crashes:
            await self._changed.park()

    def dial(self, to_client: Sink) -> Sink:
        """Opens a connection in memory."""
        stream = MemoryStream(to_client)
        if self._serve is None:
            stream.close()
        else:
            self._serve(stream)
        return stream.inbox

    def call(self, head: RequestHead, body: bytes, receiver: Receiver) -> Callee:
        """Gives the app a request, with no HTTP in between. It is an `Upstream`'s `call`."""
        upgrades = "upgrade" in head.headers
        call = AsgiSocket(head, receiver) if upgrades else AsgiCall(head, body, receiver)
        if self._start_call is None:
            call.close()
        else:
            self._start_call(call)
        return call

    async def crash(self) -> None:
        self._crashes += 1
        self._serve = self._start_call = None
        # The sockets go first, so that no clean-up code gets a last word.
        for stream in list(self._streams):
            stream.close()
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
        webhooks = FlawedWebhooks(self._flaws, self._provider, self._store)
        life = self._life

        def ledger(step: SagaStep, what: LedgerMark) -> None:
            if not life.cancel_called:  # a dead process has no last word
                at = self._recorder.now()
                self._recorder.add(step_event(at, step.job, step.name, what, step.undoes))

        app = create_app(
            self._store,
            self._settings,
            # A worker in another process signs by the wall clock.
            now=time.time if self.worker_secret else self._recorder.now,
            new_id=self._new_id,
            fulfil=webhooks.fulfil,
            ledger=ledger if self._keeps_ledger else no_ledger,
            saga_for=sagas_with(self._flaws),
            timers=Timers(trio_scheduler().now, Waiter, TimeLimit),
        )
        app = with_stream_flaws(webhooks.around(app), self._flaws)
        app = _noting_operations(app) if self._reads_tags else app
        async with hosted(app, None) as serve_connection, trio.open_nursery() as nursery:
            webhooks.nursery = nursery

            async def serve(stream: MemoryStream) -> None:
                try:
                    await serve_connection(stream)
                finally:
                    del self._streams[stream]

            def start_serving(stream: MemoryStream) -> None:
                self._streams[stream] = None
                nursery.start_soon(serve, stream)

            async def answer(call: AsgiExchange) -> None:
                try:
                    await call.run(app)
                finally:
                    del self._streams[call]

            def start_call(call: AsgiExchange) -> None:
                self._streams[call] = None
                nursery.start_soon(answer, call, name="request")

            await trio.lowlevel.checkpoint_if_cancelled()
            self._serve, self._start_call = start_serving, start_call
            self._changed.unpark_all()
            try:
                await trio.sleep_forever()
            finally:
                self._serve = self._start_call = None

    def _new_store(self) -> Store:
        return Store(None, on_event=self._observe, on_message=self._observe_message)

    def _new_id(self) -> str:
        return f"{self._random.getrandbits(96):024x}"

    def _observe(self, job: Job, event: JobEvent) -> None:
        at = self._recorder.now()
        if event.status == "queued":
            operation = _MAKES_FOR.get() or job.reference
            assert operation, "the lab's own apps send their operation as the reference"
            self._unfinished[job.id] = None
            self._recorder.add(JobCreated(at, operation, job.id, job.duration))
            if job.external:
                self._provider.take(job)
        elif event.status != "processing":
            del self._unfinished[job.id]
            # Of an external job the provider has the truth, and the server only what it was told.
            if not job.external:
                self._recorder.add(JobEnded(at, job.id, event.status))
        elif event.progress and not job.external:
            self._recorder.add(JobProgressed(at, job.id, event.progress))

    def _observe_message(self, job: Job, data: str) -> None:
        assert job.reference is not None
        self._recorder.add(MessageStored(self._recorder.now(), job.reference, int(data.split()[0])))


def _noting_operations(app: Any) -> Any:
    """The ASGI app, with each request's operation in its context."""
    tag = MAKES_FOR_HEADER.encode()

    async def noting(scope: Any, receive: Any, send: Any) -> None:
        _MAKES_FOR.set(dict(scope.get("headers", ())).get(tag, b"").decode())
        await app(scope, receive, send)

    return noting


def step_event(at: float, job: str, step: str, what: LedgerMark, undoes: str | None) -> Event:
    if what == "over":
        return StepEnded(at, job, step)
    return StepBegan(at, job, step, what == "effect", undoes)


def _settings(spec: RunSpec, webhook_secret: str, worker_secret: str | None) -> Settings:
    """The server's settings. Limits that the scenario does not name are lifted, to bend no run."""
    server = spec.scenario.server
    settings = Settings(
        heartbeat=server.heartbeat,
        long_poll_hold=server.long_poll_hold,
        key_lifetime=server.key_lifetime,
        concurrency=server.concurrency or sys.maxsize,
        attempts=server.attempts,
        attempt_timeout=server.attempt_timeout,
        max_body_bytes=Settings.max_body_bytes + (spec.scenario.job.upload or 0),
        body_timeout=spec.scenario.duration if spec.scenario.job.upload else Settings.body_timeout,
        max_messages=sys.maxsize,
        webhook_secret=webhook_secret,
        provider_timeout=math.inf,
        allow_anonymous=True,
        backend=server.workers,
        worker_secret=worker_secret,
    )
    return settings_with(spec.server_flaws, settings)
