"""The gateway cuts open streams and answers 502. Jobs go on behind it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults.effect import Effect
from chaoslab.scenario.model import Fault
from chaoslab.systems.site import Site


@asynccontextmanager
async def inject(fault: Fault, site: Site) -> AsyncIterator[Effect]:
    site.gateway.begin_outage()
    yield Effect("gateway", cuts_off=True)
    site.gateway.end_outage()
