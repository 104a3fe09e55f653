"""The devices of one run that live in this process."""

from collections.abc import Callable
from functools import partial

import trio

from chaoslab.engines.live.channel import Finished, Order
from chaoslab.engines.live.clock import RunClock
from chaoslab.engines.live.host_settings import HostSettings
from chaoslab.engines.live.lag import note_lag
from chaoslab.engines.live.relay import ToxiproxyRelay
from chaoslab.engines.live.toxiproxy_api import ToxiproxyApi
from chaoslab.engines.wiring import Wiring
from chaoslab.runtime.reactor import Reactor
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.sockets import LOOPBACK, Address
from chaoslab.runtime.streams import Sink
from chaoslab_reports.history.events import Attempted, Doubted, Event

# A request's name, its milliseconds, and its error if it failed.
Request = tuple[str, float, str | None]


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


class Share:
    def __init__(
        self,
        run: int,
        order: Order,
        devices: list[int],
        berth: HostSettings,
        clock: RunClock,
        tell_locust: Callable[[Request], None],
        lags: dict[str, float],
    ) -> None:
        self.devices = devices
        self.recorder = _ReportingRecorder(clock, self._report, lags, berth.where)
        self._run = run
        self._order = order
        self._berth = berth
        self._clock = clock
        self._tell_locust = tell_locust
        self._spec = order.spec()
        self._scheduler = Reactor(clock)
        self._wiring = Wiring(self._spec, self._scheduler, self.recorder)

    async def prepare(self, api: ToxiproxyApi) -> None:
        berth, wiring = self._berth, self._wiring
        for index in self.devices:
            relay = ToxiproxyRelay(api, partial(self._dial, index), self._spec.scenario.network.rtt)
            gateway = berth.door or Address(LOOPBACK, self._order.ports[index])
            name = f"{berth.prefix}run{self._run}-device{index}"
            await relay.prepare(name, gateway, spares=len(wiring.plan.devices[index].faults))
            wiring.add_simulated_device(index, relay)

    async def play(self) -> Finished:
        recorder = self.recorder
        await recorder.sleep_until(0)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._scheduler.run)
            self._wiring.begin(nursery)
            await recorder.sleep_until(self._spec.scenario.duration)
            # Let a lag that has only just ended be noted first.
            await trio.lowlevel.checkpoint()
            for doubt in self._clock.doubts():
                recorder.add(Doubted(recorder.now(), f"{self._berth.name} {doubt}"))
            self._wiring.end()
            ended_at = recorder.now()
            nursery.cancel_scope.cancel()
        return Finished(self._run, ended_at, recorder.events)  # type: ignore[arg-type]

    def _dial(self, index: int, port: int, device: Sink) -> Sink:
        berth = self._berth
        connection = self._scheduler.dial(port, device, berth.toxiproxy.host)
        if berth.door:
            # Beyond the link, so these bytes are not counted as the device's.
            connection.feed(f"{berth.ticket} device {self._run} {index}\n".encode())
        return connection

    def _report(self, event: Attempted) -> None:
        error, target = None if event.ok else event.result, self._spec.target
        name = f"{event.route} in {self._order.name}/{self._order.strategy}"
        error = target.redact(error) if error and target else error  # Locust's page shows it
        self._tell_locust((name, (event.at - event.started_at) * 1000, error))
