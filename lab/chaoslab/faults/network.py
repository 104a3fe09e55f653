"""Another round trip, loss or bandwidth for a while."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.effect import Effect
from chaoslab.interfaces import Device
from chaoslab.network.impact import Impact
from chaoslab.scenario.faults import NETWORK_KEYS
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def inject(fault: Fault, device: Device, impact: Impact) -> AsyncIterator[Effect]:
    given = {name: getattr(fault, name) for name in NETWORK_KEYS}
    changes = {name: value for name, value in given.items() if value is not None}
    device.route.link.path.changed_by.append(impact)
    await device.route.change(changes)
    parts = {device.route.injector if name == "rtt" else "link" for name in changes}
    yield Effect(" and ".join(sorted(parts)), cuts_off=fault.loss == 1)
    device.route.link.path.changed_by.remove(impact)
    await device.route.change_back(changes)
