"""The gateway has a `stream_cap` for a while, so that `hunt` and `safeguards` can try one."""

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
class StreamCapOptions(FaultOptions):
    """The cap. The default is that of a route in Envoy."""

    cap: Annotated[float, values.interval, "The longest that a response may take"] = 15.0

    def details(self) -> list[str]:
        return [f"responses cut after {write_time(self.cap)}"]

    @classmethod
    def draw(cls, random: Random) -> Self:
        return cls(cap=log_uniform(random, 1, 30))

    def plainer(self) -> Iterator[Self]:
        yield from (replace(self, cap=time) for time in plainer_times(self.cap) if time)


async def inject(options: StreamCapOptions, system: System, exposure: ExposureTracker) -> Injection:
    with system.gateway.override(exposure.fault, stream_cap=options.cap):
        yield Injected("gateway")


FAULT = FaultType(
    name="stream-cap",
    summary="The gateway cuts long responses, as with `stream_cap` in `[proxy]`",
    hits=GATEWAY,
    options=StreamCapOptions,
    inject=inject,
    traits=FaultTraits("touched", if_idle="cut no response of an unfinished operation"),
    timings=(
        Timing(
            "submit",
            "For the first minute, every response is cut after 4 s",
            {"for": "60s", "cap": "4s"},
            needs_long_response=True,
        ),
    ),
)
