"""No network: new connections fail, and open ones stall until TCP tries them again."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.effect import Effect
from chaoslab.interfaces import Device
from chaoslab.network.impact import Impact
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def inject(fault: Fault, device: Device, impact: Impact) -> AsyncIterator[Effect]:
    # Never left to Toxiproxy: its stall ends at once, where TCP waits for its next timeout.
    device.route.set_offline(True)
    yield Effect("link", cuts_off=True)
    device.route.set_offline(False)
    if not device.route.link.path.offline:
        device.signal_return()
