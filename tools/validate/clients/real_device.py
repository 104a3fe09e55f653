"""A real client in the place of a simulated device: it takes the taps and faults of the plan."""

from collections.abc import Awaitable, Callable
from typing import Any

import trio

from chaoslab.errors import LabError
from chaoslab.interfaces import ControlledDevice
from chaoslab.network.route import DeviceRoute
from chaoslab.runtime.recorder import Recorder
from chaoslab_clients.api import Submission
from chaoslab_reports.history.events import Accepted, EndShown


class RealDevice(ControlledDevice):
    """The JavaScript client, in a browser or on OkHttp. `order` passes an action on to it."""

    def __init__(
        self,
        index: int,
        route: DeviceRoute,
        recorder: Recorder,
        order: Callable[[str, object], Awaitable[None]],
    ) -> None:
        super().__init__(index, route, recorder)
        self._order = order
        self._to_app, self._orders = trio.open_memory_channel[tuple[str, object]](100)
        self._kills = 0
        self._launched = trio.lowlevel.ParkingLot()
        self._to_app.send_nowait(("launch", None))

    async def run(self) -> None:
        async for action, value in self._orders:
            await self._order(action, value)

    async def wait_for_foreground(self) -> None:
        while self._kills:
            await self._launched.park()

    def tap(self, submission: Submission) -> None:
        self._to_app.send_nowait(("tap", submission.body))

    def send(self, operation: str, data: str) -> bool:
        raise LabError("The JavaScript client sends no messages.")

    def suspend(self) -> None:
        raise LabError("Neither a browser nor Node is suspended as a phone's app is.")

    resume = suspend

    def kill(self) -> None:
        self._kills += 1
        if self._kills == 1:
            self._to_app.send_nowait(("kill", None))

    def relaunch(self) -> None:
        self._kills -= 1
        if not self._kills:
            self._to_app.send_nowait(("launch", None))
            self._launched.unpark_all()

    def signal_return(self) -> None:
        self._to_app.send_nowait(("cameBack", None))

    def showed(self, update: dict[str, Any]) -> None:
        at, operation, job = self.recorder.now(), update["reference"], update.get("jobId")
        if update["status"] == "accepted":
            self.recorder.add(Accepted(at, operation, update["jobId"]))
            self.reach("accepted")
        elif update["status"] in ("completed", "failed", "error"):
            self.recorder.add(EndShown(at, operation, update["status"], job))
            self.note_end(operation)
