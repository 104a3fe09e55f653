"""The app goes to the background, where its code and timers stop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.devices.simulated import Device
from chaoslab.faults.effect import Effect
from chaoslab.network.impact import Impact
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def inject(fault: Fault, device: Device, impact: Impact) -> AsyncIterator[Effect]:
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
