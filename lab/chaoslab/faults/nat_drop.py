"""A NAT forgets the connections that are open."""

from chaoslab.faults.record import (
    DEVICE,
    IN_FLIGHT,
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
    await device.route.silence_connections(exposure)
    yield Injected(device.route.injector)


FAULT = FaultType(
    name="nat-drop",
    summary="Every open connection stops carrying bytes, and neither end hears of it. New "
    "connections work",
    hits=DEVICE,
    options=FaultOptions,
    inject=inject,
    traits=FaultTraits("waiting"),
    without_for="instant",
    timings=(
        Timing("submit", "The connection goes silent under the submit", IN_FLIGHT),
        Timing("wait", "Connections go silent while the job runs", MID_JOB),
    ),
)
