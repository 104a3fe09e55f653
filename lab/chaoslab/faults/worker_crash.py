"""The worker's process is killed in the middle of its steps."""

from chaoslab.faults import restart
from chaoslab.faults.record import WORKER, FaultOptions, FaultType, Injected, Injection
from chaoslab.interfaces import Process, System
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.events import FaultTraits


def inject(options: FaultOptions, system: System, exposure: ExposureTracker) -> Injection:
    if system.worker is None:  # the pool's process is the server's
        return restart.inject(options, system, exposure)
    return _crash(system.worker)


async def _crash(worker: Process) -> Injection:
    await worker.crash()
    yield Injected("kill -9", kills_worker=True)
    await worker.recover()


FAULT = FaultType(
    name="worker-crash",
    summary="The worker gets `kill -9`, and later a new one starts. The pool's process is the "
    "server's, so there it is a `restart`. The run is inconclusive unless it cuts a step "
    "short",
    hits=WORKER,
    options=FaultOptions,
    inject=inject,
    without_for="back at once",
    traits=FaultTraits("server", must_cut_step=True),
    hunted=False,  # `hunt` and `safeguards` run on the pool, where this is a restart
)
