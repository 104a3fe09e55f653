"""The app ends without warning, and starts again with only what it saved."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.device.device import Device
from chaoslab.faults.effect import Effect
from chaoslab.link.impact import Impact
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def enact(fault: Fault, device: Device, impact: Impact) -> AsyncIterator[Effect]:
    device.kill()
    yield Effect("device", heals_itself=True, background=True)
    device.allow_launch()
