"""The half of a live run that is in the engine's process: the system, and its gateway's ports."""

import socket
from collections.abc import Callable
from functools import partial

import trio

from chaoslab.engines.live.channel import Finished
from chaoslab.engines.live.clock import RunClock
from chaoslab.engines.wiring import Standing, Wiring
from chaoslab.interfaces import System
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.reactor import Reactor
from chaoslab.runtime.recorder import Recorder
from chaoslab.systems.reference.system import ReferenceSystem
from chaoslab.systems.target.job_tracker import ControlJobs
from chaoslab.systems.target.system import TargetSystem
from chaoslab_reports.history.events import Event, LabLagged


class SystemSide:
    """One run's wiring without its devices, which connect from another process."""

    def __init__(
        self, spec: RunSpec, clock: RunClock, controls: ControlJobs, say: Callable[[str], None]
    ) -> None:
        self.spec = spec
        self.recorder = recorder = Recorder(clock)
        self._reactor = reactor = Reactor(clock)
        self._wiring = Wiring(spec, reactor, recorder)
        self._system: System = (
            TargetSystem(spec, reactor, recorder, controls, say)
            if spec.target
            else ReferenceSystem(spec, reactor, recorder)
        )
        self._scope = trio.CancelScope()

    async def run(
        self,
        started: trio.Event,
        own_ports: bool = True,
        *,
        task_status: trio.TaskStatus[list[int]] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Runs until `finish`. Reports a port for each device, by which the gateway knows it.

        Without `own_ports` they are all 0, and connections come through `accept`.
        """
        with self._scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._reactor.run)
                await self._wiring.start_system(self._system, nursery)
                accept = self._system.gateway.accept
                devices = range(self.spec.scenario.devices.count)
                task_status.started(
                    [self._reactor.listen(partial(accept, i)) if own_ports else 0 for i in devices]
                )
                await started.wait()
                self._wiring.begin(nursery)

    def standing(self) -> Standing:
        """How far this half has got. With no screens to wait for, only a fault keeps it busy."""
        return self._wiring.standing()

    def accept(self, device: int, stream: trio.SocketStream, already_read: bytes) -> None:
        trio.lowlevel.notify_closing(stream.socket)
        connection = socket.socket(fileno=stream.socket.detach())
        self._reactor.answer(connection, partial(self._system.gateway.accept, device), already_read)

    async def finish(self, devices: Finished) -> list[Event]:
        """The history. This half stops after the devices, to have the cause of all they saw."""
        self._wiring.end()
        self._scope.cancel()
        own = [e for e in self.recorder.events if e.at <= devices.at or isinstance(e, LabLagged)]
        events = sorted([*own, *devices.events], key=lambda event: event.at)
        return await self._wiring.history(events, devices.at)
