"""The simulated device, which runs the lab's own app."""

from chaoslab.devices.clock import AppClock
from chaoslab.devices.lifecycle import AppDevice
from chaoslab.devices.process import AppProcess, note_stack_timeout
from chaoslab.devices.sockets import AppNetwork
from chaoslab.network.route import DeviceRoute
from chaoslab.plan.plan import PlannedDevice, sparse_stream
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.recorder import Recorder
from chaoslab_clients.app import App
from chaoslab_clients.platform import Platform, Tasks


class SimulatedDevice(AppDevice[App]):
    """A phone or a browser tab that runs the app of `chaoslab_clients`."""

    def __init__(
        self, spec: RunSpec, planned: PlannedDevice, route: DeviceRoute, recorder: Recorder
    ) -> None:
        super().__init__(planned.index, route, recorder)
        self._api = spec.api_of(planned.index)
        self._strategy = spec.require_model()
        self._logs_in = bool(spec.target and spec.target.setup)
        self._random = sparse_stream(spec.seed, planned.index, "app")
        self._stack = spec.stack_of(planned.kind)
        self._http = spec.scenario.network.http
        self._stack_clock = AppClock(note_stack_timeout)
        self._network = AppNetwork(route.link, self.clock, self._stack_clock)

    async def get_ready(self) -> None:
        # Or a fault that is meant for the submit would be spent on the login.
        if self._logs_in:
            await self.wait_for_foreground()
            assert self.app is not None
            await self.app.log_in()

    def _pace_changed(self) -> None:
        # A browser goes on while its page is frozen.
        if not self._stack.browser and self.clock.is_stopped != self._stack_clock.is_stopped:
            (self._stack_clock.stop if self.clock.is_stopped else self._stack_clock.start)()

    def _launch(self, process: AppProcess, tasks: Tasks) -> App:
        platform = Platform(
            clock=self.clock,
            stack_clock=self._stack_clock,
            network=self._network,
            storage=process,
            screen=process,
            log=process,
            random=self._random,
            stack=self._stack,
            http=self._http,
        )
        return App(platform, self._api, self._strategy, tasks)

    def _destroy(self, app: App) -> None:
        self._network.close_all()
