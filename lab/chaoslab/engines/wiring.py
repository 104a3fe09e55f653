"""The one wiring of a run: devices, their links, the system behind its gateway, and the faults.

Both engines, `--target`, the proxy and the validation with real clients all build this. They
differ in their clock, their `Device` and their `System`.
"""

import math
from contextlib import ExitStack
from functools import partial
from typing import Literal

import trio

from chaoslab.devices.client.device import ClientDevice, hosted_client
from chaoslab.devices.person import Person
from chaoslab.devices.simulated import SimulatedDevice
from chaoslab.engines.fault_scheduler import FaultScheduler
from chaoslab.interfaces import ControlledDevice, Device, System
from chaoslab.network.route import DeviceRoute, Relay
from chaoslab.plan.plan import make_plan, random_stream, sparse_stream
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.ordering import Moment
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab_reports.history.events import EndShown, Event, RunEnded

# How far a run has got: a tap or a fault is still to come or to heal; only results are awaited; or
# every screen has an end, with an error on some or on none.
Standing = Literal["busy", "waiting", "gave up", "shown"]


class Wiring:
    """The parts of one run that are in this process. On `live`, the devices have one of their own.

    Start the system, add the devices, then `begin`, `end`, and ask for the `history`.
    """

    def __init__(self, spec: RunSpec, scheduler: Scheduler, recorder: Recorder) -> None:
        self.spec = spec
        self.scheduler = scheduler
        self.recorder = recorder
        self.plan = make_plan(spec.scenario, spec.seed)
        self.faults = FaultScheduler(recorder)
        self.devices: list[Device] = []
        self._system: System | None = None

    async def start_system(self, system: System, nursery: trio.Nursery) -> None:
        self._system = system
        system.random_stream = partial(random_stream, self.spec.seed, "system")
        await system.start(nursery)

    def route(self, index: int, relay: Relay | None = None) -> DeviceRoute:
        """A link for that device: to the relay, or else straight to the system's gateway."""
        if relay is None:
            assert self._system is not None
            relay = Relay(partial(self._system.gateway.accept, index))
        scenario = self.spec.scenario
        stack = self.spec.stack_of(self.plan.devices[index].kind)
        random = sparse_stream(self.spec.seed, index, "link")
        route = DeviceRoute(self.scheduler, random, scenario.network, relay, stack)
        route.link.path.meter.radio = scenario.radio
        return route

    def add_simulated_device(self, index: int, relay: Relay | None = None) -> None:
        route = self.route(index, relay)
        self.devices.append(
            SimulatedDevice(self.spec, self.plan.devices[index], route, self.recorder)
        )

    def begin(self, nursery: trio.Nursery, since: Moment | None = None) -> None:
        """Sets the plan going. Faults with no `after` count from `since`, or else from 0 s."""
        if self._system:
            for fault in self.plan.system_faults:
                self.faults.add(nursery, fault, self._system, since)
        for device in self.devices:
            nursery.start_soon(self._play, nursery, device, since, name="plan")

    def standing(self) -> Standing:
        """How far the part of the run that is in this process has got."""
        plans = [(d, self.plan.devices[d.index].operations) for d in self.devices]
        awaited = any(
            not isinstance(device, ControlledDevice) or len(device.ends_shown) < len(operations)
            for device, operations in plans
        )
        # Recovery is timed from a fault's end, but with no result awaited that is not worth hours.
        longest = math.inf if awaited else self.spec.scenario.patience
        for planned in (fault.planned for fault in self.faults.in_force):
            if (
                planned.fault.type.heals_itself
                if planned.lasts is None
                else planned.lasts < longest
            ):
                return "busy"
        if awaited:
            taps = (operations[-1].tap_at for _, operations in plans)
            timed = (not fault.since or fault.since.has_come for fault in self.faults.waiting)
            return "busy" if any(timed) or max(taps) > self.recorder.now() else "waiting"
        ends = (event for event in self.recorder.events if isinstance(event, EndShown))
        return "gave up" if any(end.state == "error" for end in ends) else "shown"

    def end(self) -> None:
        """Stops recording. The caller then cancels the nursery."""
        for part in filter(None, (*self.devices, self._system)):
            part.record_end()
        self.recorder.stopped = True

    async def history(self, events: list[Event], ended_at: float) -> list[Event]:
        """The whole history of a run that has been cancelled, around the events recorded."""
        assert self._system is not None
        return await self._system.complete([self.spec.first_event(), *events, RunEnded(ended_at)])

    async def play(self, system: System) -> None:
        """Plays a whole run in this process, with the lab's own app or the user's client."""
        with ExitStack() as exits:
            async with trio.open_nursery() as nursery:
                await self.start_system(system, nursery)
                self._add_devices(system, exits)
                self.begin(nursery)
                await self.recorder.sleep_until(self.spec.scenario.duration)
                self.end()
                nursery.cancel_scope.cancel()

    def _add_devices(self, system: System, exits: ExitStack) -> None:
        indices = [planned.index for planned in self.plan.devices]
        if not self.spec.client:
            for index in indices:
                self.add_simulated_device(index)
            return
        host = exits.enter_context(hosted_client(self.spec, self.scheduler, self.recorder))
        for index in indices:
            route = self.route(index)
            self.devices.append(ClientDevice(host, index, route, system.gateway, self.recorder))

    async def _play(self, nursery: trio.Nursery, device: Device, since: Moment | None) -> None:
        planned = self.plan.devices[device.index]
        nursery.start_soon(device.run, name="device")
        await device.get_ready()
        for fault in planned.faults:
            after = fault.fault.after
            self.faults.add(nursery, fault, device, device.next_time(after) if after else since)
        if isinstance(device, ControlledDevice):
            await Person(self.spec, device).play(planned.operations, nursery)
