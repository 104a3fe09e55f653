"""The gateway cuts open streams and answers 502. Jobs go on behind it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.effect import Effect
from chaoslab.interfaces import System
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def inject(fault: Fault, system: System) -> AsyncIterator[Effect]:
    system.gateway.begin_outage()
    yield Effect("gateway", cuts_off=True)
    system.gateway.end_outage()
