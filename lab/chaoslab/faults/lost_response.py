"""Requests are served, but the device gets a reset in place of whatever comes back."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.effect import Effect
from chaoslab.interfaces import Device
from chaoslab.network.impact import Impact
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def inject(fault: Fault, device: Device, impact: Impact) -> AsyncIterator[Effect]:
    # Never left to Toxiproxy, which would not say whether it had discarded anything.
    losing = device.route.link.path.losing_responses
    if fault.answers:
        impact.most_discarded = fault.answers
    losing.append(impact)
    # One that waits for its answers may wait for ever, and patience must not wait with it.
    yield Effect("link", cuts_off=not fault.answers)
    losing.remove(impact)
