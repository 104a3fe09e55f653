"""Requests wait in the gateway's queue, as while a server is paused or scales up from nothing."""

from chaoslab.faults.record import GATEWAY, FaultOptions, FaultType, Injected, Injection
from chaoslab.interfaces import System
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.events import FaultTraits


async def inject(options: FaultOptions, system: System, exposure: ExposureTracker) -> Injection:
    with system.gateway.queueing(exposure.fault):
        yield Injected("gateway")


FAULT = FaultType(
    name="backlog",
    summary="The gateway queues new requests, and at the end passes all on at once",
    hits=GATEWAY,
    options=FaultOptions,
    inject=inject,
    traits=FaultTraits("touched", if_idle="queued no request of an unfinished operation"),
    hunted=False,  # only aimed: at a random moment, it is one more delay
)
