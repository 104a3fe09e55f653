"""The simulated device: an operating system that launches, suspends and kills the lab's own app."""

from dataclasses import dataclass
from functools import partial

import trio

from chaoslab.devices.clock import AppClock
from chaoslab.devices.process import AppProcess, note_stack_timeout
from chaoslab.devices.sockets import AppNetwork
from chaoslab.interfaces import ControlledDevice
from chaoslab.network.route import DeviceRoute
from chaoslab.plan.plan import PlannedDevice, random_stream
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.recorder import Recorder
from chaoslab_clients.api import Submission
from chaoslab_clients.app import App
from chaoslab_clients.platform import Platform
from chaoslab_reports.history.events import Traffic


@dataclass
class _Life:
    app: App
    process: AppProcess
    network: AppNetwork
    scope: trio.CancelScope


class SimulatedDevice(ControlledDevice):
    """A phone or a browser tab that runs the app of `chaoslab_clients`."""

    def __init__(
        self, spec: RunSpec, planned: PlannedDevice, route: DeviceRoute, recorder: Recorder
    ) -> None:
        super().__init__(planned.index, route, recorder)
        self._api = spec.api_of(planned.index)
        self._strategy = spec.strategy
        self._logs_in = bool(spec.target and spec.target.setup)
        self._random = random_stream(spec.seed, planned.index, "app")
        self._stack = spec.scenario.devices.stack_of(planned.kind)
        self._http = spec.scenario.network.http
        self._clock, self._stack_clock = AppClock(), AppClock(note_stack_timeout)
        self._disk: dict[str, str] = {}
        self._life: _Life | None = None
        self._suspensions = self._kills = self._hidings = 0
        self._changed = trio.lowlevel.ParkingLot()

    async def run(self) -> None:
        while True:
            while self._suspensions or self._kills:
                await self._changed.park()
            async with trio.open_nursery() as nursery:
                self._launch(nursery)
                await trio.sleep_forever()

    async def get_ready(self) -> None:
        # Or a fault that is meant for the submit would be spent on the login.
        if self._logs_in:
            await self.wait_for_foreground()
            assert self._life is not None
            await self._life.app.log_in()

    async def wait_for_foreground(self) -> None:
        while self._suspensions or self._hidings or self._life is None:
            await self._changed.park()

    def tap(self, submission: Submission) -> None:
        assert self._life is not None
        self._life.app.tap(submission)

    def send(self, operation: str, data: str) -> bool:
        away = self._suspensions or self._hidings
        return not away and bool(self._life and self._life.app.send(operation, data))

    def suspend(self) -> None:
        self._suspensions += 1
        if self._suspensions == 1:
            self._clock.stop()
            if not self._stack.browser:  # a browser goes on while its page is frozen
                self._stack_clock.stop()

    def resume(self) -> None:
        self._suspensions -= 1
        if not self._suspensions:
            self.signal_return()
            self._clock.start()
            if not self._stack.browser:
                self._stack_clock.start()
            self._changed.unpark_all()

    def hide(self) -> None:
        self._hidings += 1
        if self._hidings == 1:
            self._clock.throttle(True)

    def show(self) -> None:
        self._hidings -= 1
        if not self._hidings:
            self.signal_return()
            self._clock.throttle(False)
            self._changed.unpark_all()

    def signal_return(self) -> None:
        if self._life and not self._suspensions:
            self._life.app.came_back()

    def kill(self) -> None:
        self._kills += 1
        life, self._life = self._life, None
        if life:
            life.process.cut_off("app killed")
            life.network.close_all()
            life.scope.cancel()

    def relaunch(self) -> None:
        self._kills -= 1
        self._changed.unpark_all()

    def record_end(self) -> None:
        if self._life:
            self._life.process.cut_off("still waiting")
        meter = self.route.link.path.meter
        joules = round(meter.joules(), 6)
        self.recorder.add(Traffic(self.recorder.now(), self.index, meter.bytes, joules))

    def _launch(self, nursery: trio.Nursery) -> None:
        process = AppProcess(
            self.recorder, self._disk, partial(self.reach, "accepted"), self.ends_shown.add
        )
        network = AppNetwork(self.route.link, self._clock, self._stack_clock)
        platform = Platform(
            clock=self._clock,
            stack_clock=self._stack_clock,
            network=network,
            storage=process,
            screen=process,
            log=process,
            random=self._random,
            stack=self._stack,
            http=self._http,
        )
        app = App(platform, self._api, self._strategy, nursery)
        self._life = _Life(app, process, network, nursery.cancel_scope)
        self._changed.unpark_all()
