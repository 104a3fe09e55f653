"""The device moves to another network, as from Wi-Fi to mobile data."""

from chaoslab.faults.record import (
    DEVICE,
    MID_JOB,
    FaultOptions,
    FaultType,
    Injected,
    Injection,
    Timing,
)
from chaoslab.interfaces import Device
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.events import FaultTraits


async def inject(options: FaultOptions, device: Device, exposure: ExposureTracker) -> Injection:
    await device.route.abort_connections()
    yield Injected(" and ".join(sorted({"link", device.route.injector})))


FAULT = FaultType(
    name="handover",
    summary="The device changes network. It sees its connections fail, while the server sees "
    "nothing",
    hits=DEVICE,
    options=FaultOptions,
    inject=inject,
    traits=FaultTraits("waiting"),
    without_for="instant",
    timings=(Timing("wait", "The device changes network while the job runs", MID_JOB),),
)
