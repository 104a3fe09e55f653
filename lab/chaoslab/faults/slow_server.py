"""A server that is short of CPU, or whose database is slow. Every gap in its code grows."""

from dataclasses import dataclass
from typing import Annotated

from chaoslab.config import values
from chaoslab.config.times import write_time
from chaoslab.faults.record import SERVER_CODE, FaultOptions, FaultType, Injected, Injection
from chaoslab.interfaces import System
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.events import FaultTraits


@dataclass(frozen=True)
class SlowServerOptions(FaultOptions):
    """How slow it is."""

    delay: Annotated[
        float,
        values.seconds(0.0001, 1),
        "The mean time that each of those takes",
    ] = 0.01
    write_delay: Annotated[
        float, values.seconds(0, 1), "How long a write to SQLite waits before others can see it"
    ] = 0.0

    def details(self) -> list[str]:
        writes = [f"{write_time(self.write_delay)} before each write"] * bool(self.write_delay)
        return [f"about {write_time(self.delay)} at each await", *writes]


async def inject(
    options: SlowServerOptions, system: System, exposure: ExposureTracker
) -> Injection:
    with system.slowed(options.delay, options.write_delay):
        yield Injected("server")


FAULT = FaultType(
    name="slow-server",
    summary="A target's `app` is slow at each turn of its event loop, hand-over to a thread and "
    "SQLite statement",
    hits=SERVER_CODE,
    options=SlowServerOptions,
    inject=inject,
    traits=FaultTraits("waiting"),
    hunted=False,  # only aimed, and only at an app
)
