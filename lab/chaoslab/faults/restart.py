"""The server dies, and comes back with what it stored."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.model import (
    SERVER,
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
    assert system.server is not None, "a target cannot be restarted, and that is refused earlier"
    system.gateway.begin_outage()
    await system.server.crash()
    yield Injected("server", cuts_off=True, kills_worker=system.worker is None)
    await system.server.recover()
    system.gateway.end_outage()


FAULT = FaultType(
    name="restart",
    summary="The server dies, and later starts from its database. A back end's own worker goes on",
    hits=SERVER,
    options=Options,
    inject=inject,
    without_for="back at once",
    traits=FaultTraits("server"),
    timings=(
        Timing(
            "wait",
            "The server dies while the job runs, and is back in 5 s",
            {"at": "10s", "for": "5s"},
        ),
    ),
)
