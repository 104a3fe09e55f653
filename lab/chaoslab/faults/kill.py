"""The app ends without warning."""

from chaoslab.faults.record import (
    APP,
    IN_FLIGHT,
    MID_JOB,
    FaultOptions,
    FaultType,
    Injected,
    Injection,
    Timing,
)
from chaoslab.interfaces import ControlledDevice
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.events import FaultTraits


async def inject(
    options: FaultOptions, device: ControlledDevice, exposure: ExposureTracker
) -> Injection:
    device.kill()
    yield Injected("device")
    device.relaunch()


FAULT = FaultType(
    name="kill",
    summary="The app is ended, and later starts with nothing but what it saved. On the web, a "
    "closed tab",
    hits=APP,
    options=FaultOptions,
    inject=inject,
    traits=FaultTraits("waiting"),
    without_for="back at once",
    stops_app=True,
    takes_app_away=True,
    by_hand="force the app to quit, then open it again",
    timings=(
        Timing(
            "submit",
            "The app is killed under the submit, and opened 5 s later",
            IN_FLIGHT | {"for": "5s"},
        ),
        Timing(
            "end",
            "The app is killed, and opened a minute later, after the job's end",
            MID_JOB | {"for": "60s"},
        ),
    ),
)
