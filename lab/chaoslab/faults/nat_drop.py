"""A NAT forgets the connections that are open. Neither end is told, and new ones work."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.device.device import Device
from chaoslab.faults.effect import Effect
from chaoslab.link.impact import Impact
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def enact(fault: Fault, device: Device, impact: Impact) -> AsyncIterator[Effect]:
    await device.route.silence_connections(impact)
    yield Effect(device.route.enactor, lasts=False)
