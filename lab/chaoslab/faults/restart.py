"""The server dies, and comes back with what it stored."""

from chaoslab.faults.record import SERVER, FaultOptions, FaultType, Injected, Injection, Timing
from chaoslab.interfaces import System
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.events import FaultTraits


async def inject(options: FaultOptions, system: System, exposure: ExposureTracker) -> Injection:
    assert system.server is not None, "a target without `start` is refused earlier"
    system.gateway.begin_outage(exposure.fault)
    await system.server.crash()
    yield Injected("server", cuts_off=True, kills_worker=system.worker is None)
    await system.server.recover()
    system.gateway.end_outage(exposure.fault)


FAULT = FaultType(
    name="restart",
    summary="The server dies, and later starts from its database. A back end's own worker goes on",
    hits=SERVER,
    options=FaultOptions,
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
