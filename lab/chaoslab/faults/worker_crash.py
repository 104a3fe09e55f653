"""The worker's process is killed in the middle of its steps, and a new one starts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults import restart
from chaoslab.faults.effect import Effect
from chaoslab.scenario.model import Fault
from chaoslab.systems.site import Site


@asynccontextmanager
async def inject(fault: Fault, site: Site) -> AsyncIterator[Effect]:
    if site.worker is None:
        # The pool's process is the server's.
        async with restart.inject(fault, site) as effect:
            yield effect
        return
    await site.worker.crash()
    yield Effect("kill -9", heals_itself=True, kills_worker=True)
    await site.worker.recover()
