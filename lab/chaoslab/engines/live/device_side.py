"""The half of a live run that has the devices: a Trio process beside Locust's.

Trio cannot run under gevent. Locust writes to standard input how many users it has started here.
Back on standard output go the requests, for Locust's statistics, and the count of devices that have
finished.
"""

import math
import os
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import msgspec
import trio

from chaoslab.engines.live.channel import (
    Assignment,
    Channel,
    Finished,
    HostSettings,
    Message,
    Reached,
    Ready,
    Setup,
    Spawned,
    Start,
    Stop,
    TimeAsked,
    TimeTold,
)
from chaoslab.engines.live.clock import RunClock, WorkerClock
from chaoslab.engines.live.early_stop import LOOK_EVERY_S
from chaoslab.engines.live.lag import (
    DEVICE_TURNS,
    calm_the_collector,
    let_lag_be_noted,
    note_lag,
    watch_loop,
    watch_program,
)
from chaoslab.engines.live.locust import SETTINGS_VARIABLE
from chaoslab.engines.live.toxiproxy.api import ToxiproxyApi
from chaoslab.engines.live.toxiproxy.relay import ToxiproxyRelay
from chaoslab.engines.wiring import Wiring
from chaoslab.errors import LabError, UsageError
from chaoslab.runtime.interrupts import run_interruptibly
from chaoslab.runtime.reactor import Reactor
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.sockets import LOOPBACK, Address
from chaoslab.runtime.streams import Sink
from chaoslab_reports.history.events import Attempted, Doubted, Event

_ASK_TIME_EVERY_S = 0.1
_TELL_LOCUST_EVERY_S = 0.25  # a line for each request would wake Locust for each
_MASTER_SILENT_S = 60


# A request's name, its milliseconds, and its error if it failed.
_Request = tuple[str, float, str | None]


class _ReportingRecorder(Recorder):
    """Passes requests on for Locust's statistics, and counts a late fault as lag."""

    def __init__(
        self,
        clock: RunClock,
        report: Callable[[Attempted], None],
        lags: dict[str, float],
        where: str,
    ) -> None:
        super().__init__(clock)
        self._report = report
        self._lags = lags
        self._part = f"the faults{where}"

    def note_lateness(self, due: float) -> None:
        note_lag(self._part, [self], self.now() - due, self._lags)

    def add(self, event: Event) -> None:
        super().add(event)
        if isinstance(event, Attempted) and not self.stopped:
            self._report(event)


class Shard:
    """The devices of one run that live in this process."""

    def __init__(
        self,
        run: int,
        assignment: Assignment,
        devices: list[int],
        host: HostSettings,
        clock: RunClock,
        tell_locust: Callable[[_Request], None],
        lags: dict[str, float],
    ) -> None:
        self.devices = devices
        self.recorder = _ReportingRecorder(clock, self._report, lags, host.where)
        self.playing = trio.CancelScope()  # cancelling it ends the run early
        self._run = run
        self._assignment = assignment
        self._host = host
        self._clock = clock
        self._tell_locust = tell_locust
        self._spec = assignment.spec()
        self._scheduler = Reactor(clock)
        self._wiring = Wiring(self._spec, self._scheduler, self.recorder)

    async def prepare(self, api: ToxiproxyApi) -> None:
        host, wiring = self._host, self._wiring
        for index in self.devices:
            relay = ToxiproxyRelay(api, partial(self._dial, index), self._spec.scenario.network.rtt)
            gateway = host.master or Address(LOOPBACK, self._assignment.ports[index])
            name = f"{host.prefix}run{self._run}-device{index}"
            await relay.prepare(name, gateway, spares=len(wiring.plan.devices[index].faults))
            wiring.add_simulated_device(index, relay)

    async def play(self, send: Callable[[Message], Awaitable[None]]) -> Finished:
        recorder = self.recorder
        await recorder.sleep_until(0)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._scheduler.run)
            self._wiring.begin(nursery)
            if self._spec.target:
                nursery.start_soon(self._tell_standing, send)
            with self.playing:
                await recorder.sleep_until(self._spec.scenario.duration)
            await let_lag_be_noted(DEVICE_TURNS)
            for doubt in self._clock.doubts():
                recorder.add(Doubted(recorder.now(), f"{self._host.name} {doubt}"))
            self._wiring.end()
            ended_at = recorder.now()
            nursery.cancel_scope.cancel()
        return Finished(self._run, ended_at, recorder.events)

    async def _tell_standing(self, send: Callable[[Message], Awaitable[None]]) -> None:
        told = "busy"
        while True:
            await trio.sleep(LOOK_EVERY_S)
            if (standing := self._wiring.standing()) != told:
                told = standing
                with trio.CancelScope(shield=True):  # half a message would garble the next
                    await send(Reached(self._run, standing))

    def _dial(self, index: int, port: int, device: Sink) -> Sink:
        host = self._host
        connection = self._scheduler.dial(port, device, host.toxiproxy.host)
        if host.master:
            # Beyond the link, so these bytes are not counted as the device's.
            connection.feed(f"{host.ticket} device {self._run} {index}\n".encode())
        return connection

    def _report(self, event: Attempted) -> None:
        error, target = None if event.ok else event.result, self._spec.target
        name = f"{event.route} in {self._assignment.name}/{self._assignment.strategy}"
        error = target.redact(error) if error and target else error  # Locust's page shows it
        self._tell_locust((name, (event.at - event.started_at) * 1000, error))


class _Devices:
    def __init__(self, host: HostSettings) -> None:
        self._host = host
        self._engine = Channel(trio.SocketStream(trio.socket.socket(fileno=host.engine_fd)))
        self._clock = WorkerClock() if host.master else RunClock()
        self._post, self._mail = trio.open_memory_channel[Message](math.inf)
        self._requests: list[_Request] = []
        self._shards: list[Shard] = []
        self._finished = 0
        self._all_returned = False

    async def run(self) -> None:
        """Plays what the engine assigns, until the engine has gone."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._play)
            if self._host.master:
                nursery.start_soon(self._ask_time)
            await self._hear_engine()
            nursery.cancel_scope.cancel()

    async def _hear_engine(self) -> None:
        try:
            while True:
                with trio.fail_after(_MASTER_SILENT_S if self._host.master else math.inf):
                    message = await self._engine.receive()
                if isinstance(message, TimeTold) and isinstance(self._clock, WorkerClock):
                    self._clock.compare(message.asked_at, message.at)
                elif isinstance(message, Stop):
                    self._shards[message.run].playing.cancel()
                else:
                    self._post.send_nowait(message)
        except (trio.BrokenResourceError, trio.TooSlowError):
            if not self._all_returned:
                raise LabError("The master ended the run early, or cannot be reached.") from None

    async def _send(self, message: Message) -> None:
        with suppress(trio.BrokenResourceError):  # `_hear_engine` finds out too
            await self._engine.send(message)

    async def _ask_time(self) -> None:
        while True:
            await self._send(TimeAsked(time.monotonic()))
            await trio.sleep(_ASK_TIME_EVERY_S)

    async def _play(self) -> None:
        host, lags = self._host, dict[str, float]()
        await self._send(Spawned(await _count_users()))
        setup = await self._mail.receive()
        assert isinstance(setup, Setup)
        api = ToxiproxyApi(host.toxiproxy)
        shards = self._shards = [
            Shard(
                run, assignment, setup.shards[run], host, self._clock, self._requests.append, lags
            )
            for run, assignment in enumerate(setup.assignments)
        ]
        for shard in shards:
            await shard.prepare(api)
        calm_the_collector()
        await self._send(Ready())
        start = await self._mail.receive()
        assert isinstance(start, Start)
        self._clock.start(start.epoch)

        async def play(shard: Shard) -> None:
            finished = await shard.play(self._send)
            finished.lags = lags
            await self._send(finished)
            self._finished += len(shard.devices)

        recorders = [shard.recorder for shard in shards]
        async with trio.open_nursery() as telling:
            telling.start_soon(self._tell_locust)
            async with trio.open_nursery() as watching:
                part = f"the devices' process{host.where}"
                watching.start_soon(watch_loop, part, recorders, DEVICE_TURNS, lags)
                watching.start_soon(
                    watch_program, f"Toxiproxy{host.where}", recorders, api.ping, lags
                )
                async with trio.open_nursery() as playing:
                    for shard in shards:
                        playing.start_soon(play, shard)
                self._all_returned = True
                watching.cancel_scope.cancel()

    async def _tell_locust(self) -> None:
        async with trio.lowlevel.FdStream(os.dup(sys.stdout.fileno())) as locust:
            last = False
            while not last:
                await trio.sleep(_TELL_LOCUST_EVERY_S)
                last = self._all_returned
                news = {"requests": self._requests, "finished": self._finished, "last": last}
                line = msgspec.json.encode(news) + b"\n"
                self._requests.clear()
                await locust.send_all(line)


async def _count_users() -> int:
    async with trio.lowlevel.FdStream(os.dup(sys.stdin.fileno())) as locust:
        if line := await locust.receive_some():
            return int(line)
    raise LabError("Locust went away before it had started its users.")


async def _main() -> None:
    await _Devices(msgspec.json.decode(os.environ[SETTINGS_VARIABLE], type=HostSettings)).run()


if __name__ == "__main__":
    try:
        run_interruptibly(_main)
    except (LabError, UsageError) as error:
        sys.exit(str(error))
