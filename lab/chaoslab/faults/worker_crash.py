"""The worker's process is killed in the middle of its steps."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chaoslab.faults import restart
from chaoslab.faults.model import (
    WORKER,
    FaultType,
    Injected,
    Options,
)
from chaoslab.interfaces import System
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.fault_traits import FaultTraits


@asynccontextmanager
async def inject(
    options: Options, system: System, exposure: ExposureTracker
) -> AsyncIterator[Injected]:
    if system.worker is None:
        # The pool's process is the server's.
        async with restart.inject(options, system, exposure) as injected:
            yield injected
        return
    await system.worker.crash()
    yield Injected("kill -9", kills_worker=True)
    await system.worker.recover()


FAULT = FaultType(
    name="worker-crash",
    summary="The worker gets `kill -9`, and later a new one starts. The pool's process is the "
    "server's, so there it is a `restart`. The run is inconclusive unless it cuts a step "
    "short",
    hits=WORKER,
    options=Options,
    inject=inject,
    without_for="back at once",
    traits=FaultTraits("server", must_cut_step=True),
    hunted=False,  # `hunt` and `safeguards` run on the pool, where this is a restart
)
