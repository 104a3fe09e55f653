"""A shard: the devices of one run that live in one process, and the way to their gateway."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import trio

from chaoslab.engines.live.channel import Assignment, Finished, HostSettings, Reached, Send, Stopped
from chaoslab.engines.live.clock import RunClock
from chaoslab.engines.live.cluster.shared import SharedCounter
from chaoslab.engines.live.cluster.tunnel import Tunnel
from chaoslab.engines.live.early_stop import LOOK_EVERY_S, Progress, least
from chaoslab.engines.live.lag import let_lag_be_noted, note_lag
from chaoslab.engines.live.system_side import SystemSide
from chaoslab.engines.live.toxiproxy.api import ToxiproxyApi
from chaoslab.engines.live.toxiproxy.relay import ToxiproxyRelay
from chaoslab.engines.wiring import Wiring
from chaoslab.runtime.reactor import Reactor
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.sockets import LOOPBACK, Address
from chaoslab.systems.target.controls import ControlJobs
from chaoslab_reports.history.events import Attempted, Doubted, Event

# A request's name, its milliseconds, and its error if it failed.
LocustRequest = tuple[str, float, str | None]


@dataclass(frozen=True)
class Surroundings:
    """What the shards of one process share."""

    host: HostSettings
    clock: RunClock
    send: Send  # to the engine
    tell_locust: Callable[[LocustRequest], None]
    lags: dict[str, float]


class _ReportingRecorder(Recorder):
    """Passes requests on for Locust's statistics, and counts a late fault as lag."""

    def __init__(
        self,
        clock: Callable[[], float],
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
    """The devices of one run that live in this process, and perhaps a gateway of their own."""

    def __init__(
        self, run: int, assignment: Assignment, devices: list[int], around: Surroundings
    ) -> None:
        self.devices = devices
        self.recorder = _ReportingRecorder(
            around.clock.now, self._report, around.lags, around.host.where
        )
        self.playing = trio.CancelScope()  # cancelling it ends the run early
        self.counter: SharedCounter | None = None
        self._run = run
        self._assignment = assignment
        self._around = around
        self._spec = assignment.spec()
        self._scheduler = Reactor(around.clock.now)
        self._wiring = Wiring(self._spec, self._scheduler, self.recorder)
        self._ports = assignment.ports  # of the gateway, by device
        self._side: SystemSide | None = None

    @property
    def waits_for_master(self) -> bool:
        """On a worker, whether a slow master would delay its requests."""
        return not self.recorder.stopped and (not self._side or bool(self.counter))

    def use_tunnel(self, tunnel: Tunnel) -> None:
        """Sends the devices' connections to the master's gateway."""
        listen, dial = self._scheduler.listen, partial(tunnel.dial, self._run)
        self._ports = {index: listen(partial(dial, index)) for index in self.devices}

    async def carry_gateway(
        self,
        nursery: trio.Nursery,
        started: trio.Event,
        jobs: ControlJobs,
        say: Callable[[str], None],
    ) -> None:
        """Gives the devices a gateway in this process, which reaches the target itself."""
        side = self._side = SystemSide(self._spec, self._around.clock.now, jobs, say)
        self._ports = await nursery.start(side.run, started, self.devices)
        if capacity := self._spec.scenario.proxy.capacity:
            self.counter = SharedCounter(self._run, capacity, self._around.send, side.reactor)
            side.gateway.counter = self.counter

    async def prepare(self, api: ToxiproxyApi) -> None:
        host, wiring = self._around.host, self._wiring
        dial = partial(self._scheduler.dial, host=host.toxiproxy.host)
        for index in self.devices:
            relay = ToxiproxyRelay(api, dial, self._spec.scenario.network.rtt)
            gateway = Address(LOOPBACK, self._ports[index])
            name = f"{host.prefix}run{self._run}-device{index}"
            await relay.prepare(name, gateway, spares=len(wiring.plan.devices[index].faults))
            wiring.add_simulated_device(index, relay)

    async def play(self, turns: int) -> Finished:
        """Plays the run. `turns` is how many the watch on this process's lag times at once."""
        recorder, around = self.recorder, self._around
        await recorder.sleep_until(0)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._scheduler.run)
            self._wiring.begin(nursery)
            if self._spec.target:
                nursery.start_soon(self._tell_progress)
            with self.playing:
                await recorder.sleep_until(self._spec.scenario.duration)
            await let_lag_be_noted(turns)
            for doubt in around.clock.doubts():
                recorder.add(Doubted(recorder.now(), f"{around.host.name} {doubt}"))
            self._wiring.end()
            finished = Finished(self._run, recorder.now(), recorder.events, around.lags)
            nursery.cancel_scope.cancel()
        around.send(Stopped())
        if self._side:
            finished.events = await self._side.finish(finished)
        return finished

    async def _tell_progress(self) -> None:
        told = Progress()
        while True:
            await trio.sleep(LOOK_EVERY_S)
            progress = Progress(self._wiring.standing())
            if self._side:
                progress = least([progress, self._side.progress()])
            if progress != told:
                self._around.send(Reached(self._run, told := progress))

    def _report(self, event: Attempted) -> None:
        error, target = None if event.ok else event.result, self._spec.target
        name = f"{event.route} in {self._assignment.name}/{self._assignment.strategy}"
        error = target.redact(error) if error and target else error  # Locust's page shows it
        self._around.tell_locust((name, (event.at - event.started_at) * 1000, error))
