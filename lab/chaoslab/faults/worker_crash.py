"""The worker's process is killed in the middle of its steps, and a new one starts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults import restart
from chaoslab.faults.effect import Effect
from chaoslab.interfaces import System
from chaoslab.scenario.model import Fault


@asynccontextmanager
async def inject(fault: Fault, system: System) -> AsyncIterator[Effect]:
    if system.worker is None:
        # The pool's process is the server's.
        async with restart.inject(fault, system) as effect:
            yield effect
        return
    await system.worker.crash()
    yield Effect("kill -9", heals_itself=True, kills_worker=True)
    await system.worker.recover()
