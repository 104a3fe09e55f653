"""The half of a live run that has no devices: the system, and its gateway's ports."""

from collections.abc import Callable, Iterable
from functools import partial

import trio

from chaoslab.engines.live.channel import Finished
from chaoslab.engines.live.early_stop import Progress, UnansweredSubmits
from chaoslab.engines.wiring import Wiring
from chaoslab.gateway.gateway import Gateway
from chaoslab.interfaces import System
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.reactor import Reactor
from chaoslab.runtime.recorder import Recorder
from chaoslab.systems.reference.system import ReferenceSystem
from chaoslab.systems.target.controls import ControlJobs
from chaoslab.systems.target.system import TargetSystem
from chaoslab_reports.history.events import Event, LabLagged


class SystemSide:
    """One run's wiring without its devices, which connect through Toxiproxy."""

    def __init__(
        self,
        spec: RunSpec,
        clock: Callable[[], float],
        controls: ControlJobs,
        say: Callable[[str], None],
    ) -> None:
        self.spec = spec
        self.recorder = recorder = Recorder(clock)
        self.reactor = reactor = Reactor(clock)
        self._wiring = Wiring(spec, reactor, recorder)
        self._system: System = (
            TargetSystem(spec, reactor, recorder, controls, say)
            if spec.target
            else ReferenceSystem(spec, reactor, recorder)
        )
        self._submits = UnansweredSubmits(
            recorder, spec.target.answer_timeout if spec.target else 0
        )
        self._scope = trio.CancelScope()

    @property
    def gateway(self) -> Gateway:
        return self._system.gateway

    async def run(
        self,
        started: trio.Event,
        devices: Iterable[int],
        *,
        task_status: trio.TaskStatus[dict[int, int]] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Runs until `finish`. Reports a port for each device, by which the gateway knows it."""
        with self._scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self.reactor.run)
                await self._wiring.start_system(self._system, nursery)
                listen, accept = self.reactor.listen, self.gateway.accept
                task_status.started({index: listen(partial(accept, index)) for index in devices})
                await started.wait()
                self._wiring.begin(nursery)

    def progress(self) -> Progress:
        """How far this half has got. With no screens to wait for, only a fault keeps it busy."""
        return Progress(self._wiring.standing(), self._submits.due_by())

    async def finish(self, devices: Finished) -> list[Event]:
        """The history. This half stops after the devices, to have the cause of all they saw."""
        self._wiring.end()
        self._scope.cancel()
        own = [e for e in self.recorder.events if _began_at(e) <= devices.at]
        events = sorted([*own, *devices.events], key=lambda event: event.at)
        return await self._wiring.history(events, devices.at)


def _began_at(event: Event) -> float:
    return event.at - event.seconds if isinstance(event, LabLagged) else event.at
