"""A rolling deploy: the gateway's open connections drain, while new ones go to its successor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Annotated, Self

from chaoslab.config import values
from chaoslab.config.times import write_time
from chaoslab.faults.record import (
    GATEWAY,
    FaultOptions,
    FaultType,
    Injected,
    Injection,
    Timing,
    log_uniform,
    plainer_times,
)
from chaoslab.interfaces import System
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.events import FaultTraits


@dataclass(frozen=True)
class DeployOptions(FaultOptions):
    """How long the drain is. The default is the grace period of a Kubernetes pod."""

    drain: Annotated[float, values.time, "How long running requests may continue"] = 30.0

    def details(self) -> list[str]:
        return [f"a drain of {write_time(self.drain)}" if self.drain else "no drain"]

    def own_time(self) -> float:
        return self.drain

    @classmethod
    def draw(cls, random: Random) -> Self:
        return cls(drain=log_uniform(random, 0.1, 60))

    def plainer(self) -> Iterator[Self]:
        yield from (replace(self, drain=time) for time in plainer_times(self.drain))


async def inject(options: DeployOptions, system: System, exposure: ExposureTracker) -> Injection:
    with system.draining(exposure.fault):
        yield Injected("gateway")


FAULT = FaultType(
    name="deploy",
    summary="Open connections take no new requests, and are cut after `drain`. "
    "New connections work, and jobs keep running",
    hits=GATEWAY,
    options=DeployOptions,
    inject=inject,
    traits=FaultTraits("touched", if_idle="drained no connection of an unfinished operation"),
    without_for="its own time",
    timings=(
        Timing(
            "wait",
            "A deploy drains for 5 s while the job runs, and cuts what is left",
            {"at": "10s", "drain": "5s"},
        ),
    ),
)
