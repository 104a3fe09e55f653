"""The app goes to the background, where its code and timers stop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.effect import BY_HAND, Effect
from chaoslab.interfaces import ControlledDevice, Device
from chaoslab.network.impact import Impact
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def inject(fault: Fault, device: Device, impact: Impact) -> AsyncIterator[Effect]:
    if not isinstance(device, ControlledDevice):
        yield Effect(BY_HAND, background=True)
        return
    device.suspend()
    enacted_by = "device"
    if fault.connections == "silent":
        await device.route.silence_connections(impact)
        enacted_by += f" and {device.route.injector}"
    elif fault.connections == "reset":
        device.route.link.reset_connections()
        enacted_by += " and link"
    yield Effect(enacted_by, background=True)
    device.resume()
