"""Plays one device's part of the plan: the person's taps, and the faults that hit it."""

import trio

from chaoslab.devices.simulated import Device
from chaoslab.faults import play_device_fault
from chaoslab.gateway import OPERATION_HEADER
from chaoslab.network.route import Route
from chaoslab.plan.spec import RunSpec
from chaoslab.plan.timeline import PlannedDevice, PlannedOperation, message_times, random_stream
from chaoslab.runtime.ordering import Step
from chaoslab.runtime.recorder import Recorder
from chaoslab_clients.api import Submission


class DeviceScript:
    def __init__(
        self, spec: RunSpec, planned: PlannedDevice, route: Route, recorder: Recorder
    ) -> None:
        self._spec = spec
        self._planned = planned
        self._recorder = recorder
        route.link.path.meter.radio = spec.scenario.radio
        random = random_stream(spec.seed, planned.index, "app")
        web = planned.kind == "web"
        self.device = Device(
            planned.index,
            spec.api_of(planned.index),
            spec.strategy,
            route,
            recorder,
            random,
            web=web,
        )

    async def play(self) -> None:
        """Until cancelled."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.device.run)
            for fault in self._planned.faults:
                nursery.start_soon(play_device_fault, fault, self.device, self._recorder)
            delay = 0.0  # a tap that had to wait puts off the later ones, so they do not bunch
            for operation in self._planned.operations:
                delay += await self._tap(operation, operation.tap_at + delay)
                if every := self._spec.scenario.messages.every:
                    nursery.start_soon(self._write, operation, operation.tap_at + delay, every)
                if operation.tap_again_after is not None:
                    again_at = operation.tap_at + delay + operation.tap_again_after
                    nursery.start_soon(self._tap, operation, again_at)

    async def _tap(self, operation: PlannedOperation, at: float) -> float:
        """How long it had to wait for the app to be in the foreground."""
        device, recorder = self.device, self._recorder
        with device.turns.booked(at, Step.TAP, 0) as turn:
            await device.turns.wait(turn, recorder)
        ready_at = recorder.now()
        await device.wait_for_foreground()
        waited = round(recorder.now() - ready_at, 3)
        if operation.id not in device.ends_shown:
            device.tap(self._submission(operation))
        return waited

    async def _write(self, operation: PlannedOperation, tapped_at: float, every: float) -> None:
        sent = 0
        for after in message_times(operation, every, self._spec.seed):
            await self._recorder.sleep_until(tapped_at + after)
            sent += self.device.send(operation.id, sent + 1, self._spec.scenario.messages.size)

    def _submission(self, operation: PlannedOperation) -> Submission:
        job = self._spec.scenario.job
        body = {
            "reference": operation.id,
            "duration": operation.job_duration,
            "fail": operation.job_fails,
            "progressEvents": job.events_in(operation.job_duration),
        }
        if operation.poisoned:
            body["poison"] = job.poison
        if job.steps > 1:
            body |= {"multiStep": True, "failStep": job.fail_step}
        if job.run_by == "provider":
            body["external"] = True
        return Submission(
            operation.id,
            body,
            {OPERATION_HEADER: operation.id},
            upload_bytes=job.upload or 0,
            two_way=self._spec.scenario.messages.every is not None,
        )
