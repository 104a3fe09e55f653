"""The device changes network: its connections fail, and the server is not told."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.effect import Effect
from chaoslab.interfaces import Device
from chaoslab.network.impact import Impact
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def inject(fault: Fault, device: Device, impact: Impact) -> AsyncIterator[Effect]:
    await device.route.abort_connections()
    yield Effect(" and ".join(sorted({"link", device.route.injector})), lasts=False)
