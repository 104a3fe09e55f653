# Copy this file to lab/chaoslab/faults/, and add
# "chaoslab.faults.resets" to FAULT_MODULES in the __init__.py there. resets.toml tries it.
"""Something on the device, such as a VPN client, keeps resetting its connections."""

from dataclasses import dataclass
from random import Random
from typing import Annotated, Self

from chaoslab.config import values
from chaoslab.config.times import write_time
from chaoslab.faults.record import (
    DEVICE,
    MID_JOB,
    FaultOptions,
    FaultType,
    Injected,
    Injection,
    Timing,
    log_uniform,
)
from chaoslab.interfaces import Device
from chaoslab.network.exposure import ExposureTracker
from chaoslab.runtime.scheduler import Timer
from chaoslab_reports.history.events import FaultTraits


@dataclass(frozen=True)
class ResetsOptions(FaultOptions):
    """How often the connections are reset."""

    every: Annotated[float, values.interval, "Time between resets"] = 5.0

    def details(self) -> list[str]:
        return [f"every {write_time(self.every)}"]

    @classmethod
    def draw(cls, random: Random) -> Self:
        return cls(every=log_uniform(random, 0.5, 30))


async def inject(options: ResetsOptions, device: Device, exposure: ExposureTracker) -> Injection:
    """Takes hold, yields once while the fault lasts, and then heals.

    Faults may overlap, so it undoes only its own part. Time comes from the link's scheduler, and
    chance from `link.path.random`, so that a seed still gives one history.
    """
    link, timer = device.route.link, Timer()

    def reset() -> None:
        nonlocal timer
        link.reset_connections()
        timer = link.path.scheduler.after(options.every, reset)

    reset()
    yield Injected("link")
    timer.cancel()


FAULT = FaultType(
    name="resets",
    summary="Every open connection is reset at intervals, and both ends are told",
    hits=DEVICE,
    options=ResetsOptions,
    inject=inject,
    # "waiting" is right only if no value of the keys can spare a waiting app. A rule of exposure
    # that is too wide gives false passes: use "touched" for a fault that hits only some traffic.
    traits=FaultTraits("waiting"),
    timings=(Timing("wait", "Connections are reset every 5 s", MID_JOB | {"for": "60s"}),),
)
