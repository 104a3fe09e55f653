"""The device moves to another network, as from Wi-Fi to mobile data."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.model import (
    DEVICE,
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
    await device.route.abort_connections()
    yield Injected(" and ".join(sorted({"link", device.route.injector})))


FAULT = FaultType(
    name="handover",
    summary="The device changes network. It sees its connections fail, while the server sees "
    "nothing",
    hits=DEVICE,
    options=Options,
    inject=inject,
    without_for="instant",
    timings=(Timing("wait", "The device changes network while the job runs", MID_JOB),),
)
