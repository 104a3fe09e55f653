"""Plays one device's part of the plan: the person's taps, and the faults that hit it."""

import trio

from chaoslab.device.device import Device
from chaoslab.faults import play_device_fault
from chaoslab.gateway import OPERATION_HEADER
from chaoslab.link.route import Route
from chaoslab.plan import PlannedDevice, PlannedOperation, random_stream
from chaoslab.recorder import Recorder
from chaoslab.run_spec import RunSpec
from chaoslab_clients.api import Submission

# A fault planned for the moment of a tap is in force first, whatever the scheduler does.
AFTER_FAULTS_S = 1e-6


class DeviceScript:
    def __init__(
        self, spec: RunSpec, planned: PlannedDevice, route: Route, recorder: Recorder
    ) -> None:
        self._spec = spec
        self._planned = planned
        self._recorder = recorder
        random = random_stream(spec.seed, planned.index, "app")
        web = planned.kind == "web"
        self.device = Device(
            planned.index, spec.api, spec.strategy, route, recorder, random, web=web
        )

    async def play(self) -> None:
        """Until cancelled."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.device.run)
            for fault in self._planned.faults:
                nursery.start_soon(play_device_fault, fault, self.device, self._recorder)
            for operation in self._planned.operations:
                await self._recorder.sleep_until(operation.tap_at + AFTER_FAULTS_S)
                await self.device.wait_for_foreground()
                self.device.tap(self._submission(operation))
                if operation.tap_again_after is not None:
                    nursery.start_soon(self._tap_again, operation, operation.tap_again_after)

    async def _tap_again(self, operation: PlannedOperation, after: float) -> None:
        await trio.sleep(after)
        await self.device.wait_for_foreground()
        if operation.id not in self.device.ends_shown:
            self.device.tap(self._submission(operation))

    def _submission(self, operation: PlannedOperation) -> Submission:
        body = {
            "reference": operation.id,
            "duration": operation.job_duration,
            "fail": operation.job_fails,
            "progressEvents": self._spec.scenario.job.progress_events,
        }
        return Submission(operation.id, body, {OPERATION_HEADER: operation.id})
