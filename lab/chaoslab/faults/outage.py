"""The gateway is down, and the server behind it is not."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.model import (
    GATEWAY,
    FaultType,
    Injected,
    Options,
    Timing,
)
from chaoslab.interfaces import System
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.fault_traits import FaultTraits


@asynccontextmanager
async def inject(
    options: Options, system: System, exposure: ExposureTracker
) -> AsyncIterator[Injected]:
    system.gateway.begin_outage()
    yield Injected("gateway", cuts_off=True)
    system.gateway.end_outage()


FAULT = FaultType(
    name="outage",
    summary="The gateway drops its streams and answers 502, while jobs keep running",
    hits=GATEWAY,
    options=Options,
    inject=inject,
    traits=FaultTraits("refused"),
    timings=(
        Timing("submit", "The gateway answers 502 for the first 30 s", {"for": "30s"}),
        Timing(
            "end",
            "The gateway answers 502 for 40 s, in which the job ends",
            {"at": "15s", "for": "40s"},
        ),
    ),
)
