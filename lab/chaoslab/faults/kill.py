"""The app ends without warning, and starts again with only what it saved."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.effect import BY_HAND, Effect
from chaoslab.interfaces import ControlledDevice, Device
from chaoslab.network.impact import Impact
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def inject(fault: Fault, device: Device, impact: Impact) -> AsyncIterator[Effect]:
    if not isinstance(device, ControlledDevice):
        yield Effect(BY_HAND, heals_itself=True, background=True)
        return
    device.kill()
    yield Effect("device", heals_itself=True, background=True)
    device.relaunch()
