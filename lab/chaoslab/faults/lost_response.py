"""Requests are served, but the device gets a reset in place of whatever comes back."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.device.device import Device
from chaoslab.faults.effect import Effect
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def enact(fault: Fault, device: Device) -> AsyncIterator[Effect]:
    await device.route.set_losing_responses(True)
    yield Effect(device.route.enactor, cuts_off=True)
    await device.route.set_losing_responses(False)
