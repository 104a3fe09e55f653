"""Runs the lab's own questions, such as the preflight or the probes, against any target."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from random import Random
from typing import TypeVar

from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.interrupts import interruptibly, run_interruptibly, ungrouped
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.virtual_clock import run_seeded
from chaoslab.systems.target.app import booted
from chaoslab.systems.target.preflight import run_preflight
from chaoslab.systems.target.session import TargetError
from chaoslab.target_file.model import Preflight, Target

Result = TypeVar("Result")

_preflights: dict[object, Preflight] = {}


def preflight_for(target: Target, specs: Sequence[RunSpec]) -> Preflight:
    """Tries a job in each way that the runs will follow one. Raises TargetError."""
    transports, apps_leave = _tried_by(specs)
    return run_against(target, partial(run_preflight, target, transports, apps_leave=apps_leave))


def against_app(spec: RunSpec, target: Target) -> RunSpec:
    """The run against a target's `app`. Raises TargetError.

    Its preflight and salt owe nothing to other runs, so it is the same in whatever command.
    """
    key = (target.source, target.folder, *target.variables.items(), *_tried_by([spec]))
    if key not in _preflights:
        _preflights[key] = preflight_for(target, [spec])
    return spec.against(target, _preflights[key], Random(spec.seed).randbytes(6).hex())


def _tried_by(specs: Sequence[RunSpec]) -> tuple[frozenset[str], bool]:
    transports = frozenset(used.name for spec in specs for used in spec.transports)
    return transports, any(spec.apps_leave for spec in specs)


def run_against(target: Target, main: Callable[[], Awaitable[Result]], seed: int = 1) -> Result:
    """Runs `main`. For an `app`, that is on the virtual clock, with a boot of its own."""
    if not target.app:
        return run_interruptibly(main)

    async def beside_the_app(scheduler: Scheduler) -> Result:
        try:
            async with booted(target, scheduler, seed) as app:
                try:
                    return await main()
                except TargetError as error:
                    error.args = (f"{error}{app.last_words()}",)
                    raise
        finally:
            scheduler.clear()

    with ungrouped():
        return run_seeded(lambda each: interruptibly(partial(beside_the_app, each)), seed)
