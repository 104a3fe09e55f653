"""The server dies, and comes back with what it stored."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.effect import Effect
from chaoslab.interfaces import System
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def inject(fault: Fault, system: System) -> AsyncIterator[Effect]:
    assert system.server is not None, "a target cannot be restarted, and that is refused earlier"
    system.gateway.begin_outage()
    await system.server.crash()
    yield Effect("server", heals_itself=True, cuts_off=True, kills_worker=system.worker is None)
    await system.server.recover()
    system.gateway.end_outage()
