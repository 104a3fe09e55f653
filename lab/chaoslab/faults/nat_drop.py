"""A NAT forgets the connections that are open."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.model import (
    DEVICE,
    IN_FLIGHT,
    MID_JOB,
    FaultType,
    Injected,
    Options,
    Timing,
)
from chaoslab.interfaces import Device
from chaoslab.network.exposure import ExposureTracker


@asynccontextmanager
async def inject(
    options: Options, device: Device, exposure: ExposureTracker
) -> AsyncIterator[Injected]:
    await device.route.silence_connections(exposure)
    yield Injected(device.route.injector)


FAULT = FaultType(
    name="nat-drop",
    summary="Every open connection stops carrying bytes, and neither end hears of it. New "
    "connections work",
    hits=DEVICE,
    options=Options,
    inject=inject,
    without_for="instant",
    timings=(
        Timing("submit", "The connection goes silent under the submit", IN_FLIGHT),
        Timing("wait", "Connections go silent while the job runs", MID_JOB),
    ),
)
