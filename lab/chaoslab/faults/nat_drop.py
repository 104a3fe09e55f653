"""A NAT forgets the connections that are open. Neither end is told, and new ones work."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.effect import Effect
from chaoslab.interfaces import Device
from chaoslab.network.impact import Impact
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def inject(fault: Fault, device: Device, impact: Impact) -> AsyncIterator[Effect]:
    await device.route.silence_connections(impact)
    yield Effect(device.route.injector, lasts=False)
