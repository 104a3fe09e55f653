"""The app ends without warning, and starts again with only what it saved."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.devices.simulated import Device
from chaoslab.faults.effect import Effect
from chaoslab.network.impact import Impact
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def inject(fault: Fault, device: Device, impact: Impact) -> AsyncIterator[Effect]:
    device.kill()
    yield Effect("device", heals_itself=True, background=True)
    device.allow_launch()
