"""The server dies, and comes back with what it stored."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.effect import Effect
from chaoslab.scenario.model import Fault
from chaoslab.systems.site import Site


@asynccontextmanager
async def inject(fault: Fault, site: Site) -> AsyncIterator[Effect]:
    assert site.server is not None, "a target cannot be restarted, and that is refused earlier"
    site.gateway.begin_outage()
    site.server.crash()
    yield Effect("server", heals_itself=True, cuts_off=True, kills_worker=site.worker is None)
    await site.server.recover()
    site.gateway.end_outage()
