"""A device's operating system: it launches, suspends and kills the app."""

from dataclasses import dataclass
from random import Random

import trio

from chaoslab.devices.clock import AppClock
from chaoslab.devices.process import AppProcess
from chaoslab.devices.sockets import AppNetwork
from chaoslab.network.route import Route
from chaoslab.runtime.ordering import Moment, Turns
from chaoslab.runtime.recorder import Recorder
from chaoslab_clients.api import JobApi, Submission
from chaoslab_clients.app.lifecycle import App
from chaoslab_clients.platform import Platform
from chaoslab_clients.strategy import Strategy
from chaoslab_reports.history.events import MessageSent, Tapped, Traffic


@dataclass
class _Life:
    app: App
    process: AppProcess
    network: AppNetwork
    scope: trio.CancelScope


class Device:
    """Faults may overlap, so suspensions and kills are counted."""

    def __init__(
        self,
        index: int,
        api: JobApi,
        strategy: Strategy,
        route: Route,
        recorder: Recorder,
        random: Random,
        *,
        web: bool,
    ) -> None:
        self.index = index
        self.route = route
        self.first = {"tap": Moment(recorder), "accepted": Moment(recorder)}
        self.turns = Turns()
        self.ends_shown: set[str] = set()
        self._api = api
        self._strategy = strategy
        self._recorder = recorder
        self._random = random
        self._web = web
        self._clock = AppClock()
        self._disk: dict[str, str] = {}
        self._life: _Life | None = None
        self._suspensions = self._kills = 0
        self._changed = trio.lowlevel.ParkingLot()

    async def run(self) -> None:
        """Launch the app, and again after each kill."""
        while True:
            while self._suspensions or self._kills:
                await self._changed.park()
            async with trio.open_nursery() as nursery:
                self._launch(nursery)
                await trio.sleep_forever()

    async def wait_for_foreground(self) -> None:
        while self._suspensions or self._life is None:
            await self._changed.park()

    def tap(self, submission: Submission) -> None:
        assert self._life is not None
        self._recorder.add(Tapped(self._recorder.now(), self.index, submission.operation))
        self._life.app.tap(submission)
        self.first["tap"].set()

    def send(self, operation: str, number: int, size: int) -> bool:
        """Whether the person could write: only to an app that is in front of them."""
        data = f"{number} ".ljust(size, "x")
        if self._suspensions or not (self._life and self._life.app.send(operation, data)):
            return False
        self._recorder.add(MessageSent(self._recorder.now(), operation, number))
        return True

    def suspend(self) -> None:
        self._suspensions += 1
        if self._suspensions == 1:
            self._clock.stop()

    def resume(self) -> None:
        self._suspensions -= 1
        if not self._suspensions:
            self.signal_return()
            self._clock.start()
            self._changed.unpark_all()

    def signal_return(self) -> None:
        """The system's word that the app is in the foreground, or online, again."""
        if self._life and not self._suspensions:
            self._life.app.came_back()

    def kill(self) -> None:
        self._kills += 1
        life, self._life = self._life, None
        if life:
            life.process.cut_off("app killed")
            life.network.close_all()
            life.scope.cancel()

    def allow_launch(self) -> None:
        self._kills -= 1
        self._changed.unpark_all()

    def record_end(self) -> None:
        if self._life:
            self._life.process.cut_off("still waiting")
        meter = self.route.link.path.meter
        joules = round(meter.joules(), 6)
        self._recorder.add(Traffic(self._recorder.now(), self.index, meter.bytes, joules))

    def _launch(self, nursery: trio.Nursery) -> None:
        process = AppProcess(
            self._recorder, self._disk, self.first["accepted"].set, self.ends_shown.add
        )
        network = AppNetwork(self.route.link, self._clock)
        platform = Platform(
            clock=self._clock,
            network=network,
            storage=process,
            screen=process,
            log=process,
            random=self._random,
            browser=self._web,
        )
        app = App(platform, self._api, self._strategy, nursery)
        self._life = _Life(app, process, network, nursery.cancel_scope)
        self._changed.unpark_all()
