"""A real client in the place of a simulated device: it takes the taps and faults of the plan."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

import trio

from chaoslab.devices.simulated import Device
from chaoslab.faults import play_device_fault
from chaoslab.network.route import Route
from chaoslab.plan.spec import RunSpec
from chaoslab.plan.timeline import PlannedDevice, PlannedOperation
from chaoslab.runtime.ordering import Turns
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.sockets import pump
from chaoslab.runtime.streams import Inbox, connection_reset
from chaoslab_reports.history.events import Accepted, EndShown, Tapped


class RealDevice:
    """As much of a Device as the faults use."""

    index = 0

    def __init__(
        self,
        spec: RunSpec,
        route: Route,
        recorder: Recorder,
        order: Callable[[str, object], Awaitable[None]],
    ) -> None:
        self.route = route
        self.turns = Turns()
        self._spec = spec
        self._recorder = recorder
        self._order = order
        self._to_app, self._orders = trio.open_memory_channel[tuple[str, object]](100)

    async def play(self, planned: PlannedDevice) -> None:
        self.allow_launch()
        async with trio.open_nursery() as nursery:
            for fault in planned.faults:
                nursery.start_soon(play_device_fault, fault, cast(Device, self), self._recorder)
            for operation in planned.operations:
                nursery.start_soon(self._tap, operation, 0.0)
                if operation.tap_again_after:
                    nursery.start_soon(self._tap, operation, operation.tap_again_after)
            async for action, value in self._orders:
                await self._order(action, value)

    def kill(self) -> None:
        self._to_app.send_nowait(("kill", None))

    def allow_launch(self) -> None:
        self._to_app.send_nowait(("launch", None))

    def signal_return(self) -> None:
        self._to_app.send_nowait(("cameBack", None))

    def showed(self, update: dict[str, Any]) -> None:
        at, operation, job = self._recorder.now(), update["reference"], update.get("jobId")
        if update["status"] == "accepted":
            self._recorder.add(Accepted(at, operation, update["jobId"]))
        elif update["status"] in ("completed", "failed", "error"):
            self._recorder.add(EndShown(at, operation, update["status"], job))

    async def carry(self, stream: trio.SocketStream) -> None:
        """One of the app's sockets, over the link."""
        to_app, from_app, opened = Inbox(), Inbox(), trio.Event()

        async def send_once_open() -> None:
            await opened.wait()
            try:
                while data := await from_app.receive():
                    link.feed(data)
            except OSError:
                return  # the app has reset it

        try:
            link = self.route.link.connect(to_app, opened.set)
        except ConnectionAbortedError:
            link = Inbox()
            to_app.reset(connection_reset())
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send_once_open)
            await pump(stream, to_app, from_app)
            nursery.cancel_scope.cancel()
        link.close()

    async def _tap(self, operation: PlannedOperation, after: float) -> None:
        await self._recorder.sleep_until(operation.tap_at + after)
        self._recorder.add(Tapped(self._recorder.now(), self.index, operation.id))
        body = {
            "reference": operation.id,
            "duration": operation.job_duration,
            "fail": operation.job_fails,
            "progressEvents": self._spec.scenario.job.events_in(operation.job_duration),
        }
        self._to_app.send_nowait(("tap", body))
