"""The simulated person, who taps and writes at the times of the plan."""

import trio

from chaoslab.gateway import OPERATION_HEADER
from chaoslab.interfaces import ControlledDevice
from chaoslab.plan.plan import PlannedOperation, message_times
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.ordering import Phase
from chaoslab_clients.api import Submission
from chaoslab_reports.history.events import MessageSent, Tapped


class Person:
    """The user of one device, who can use only an app that is in the foreground."""

    def __init__(self, spec: RunSpec, device: ControlledDevice) -> None:
        self._spec = spec
        self._device = device
        self._recorder = device.recorder

    async def play(self, operations: list[PlannedOperation], nursery: trio.Nursery) -> None:
        delay = 0.0  # a tap that had to wait puts off the later ones, so they do not bunch
        for operation in operations:
            delay += await self._tap(operation, operation.tap_at + delay)
            if every := self._spec.scenario.messages.every:
                nursery.start_soon(self._write, operation, operation.tap_at + delay, every)
            if operation.tap_again_after is not None:
                again_at = operation.tap_at + delay + operation.tap_again_after
                nursery.start_soon(self._tap, operation, again_at)

    async def _tap(self, operation: PlannedOperation, at: float) -> float:
        """Taps, and says how long it had to wait for the app to be in the foreground."""
        device, recorder = self._device, self._recorder
        with device.turns.booked(at, Phase.TAP, 0) as turn:
            await device.turns.wait(turn, recorder)
        ready_at = recorder.now()
        await device.wait_for_foreground()
        waited = round(recorder.now() - ready_at, 3)
        if operation.id not in device.ends_shown:
            recorder.add(Tapped(recorder.now(), device.index, operation.id))
            device.tap(self._submission(operation))
            device.reach("tap")
        return waited

    async def _write(self, operation: PlannedOperation, tapped_at: float, every: float) -> None:
        number, recorder = 1, self._recorder
        for after in message_times(operation, every, self._spec.seed):
            await recorder.sleep_until(tapped_at + after)
            data = f"{number} ".ljust(self._spec.scenario.messages.size, "x")
            if self._device.send(operation.id, data):
                recorder.add(MessageSent(recorder.now(), operation.id, number))
                number += 1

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
