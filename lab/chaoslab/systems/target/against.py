"""Runs the lab's own questions, such as the preflight or the probes, against any target."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from chaoslab.runtime.interrupts import interruptibly, run_interruptibly, ungrouped
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.virtual_clock import run_seeded
from chaoslab.systems.target.app import booted
from chaoslab.systems.target.session import TargetError
from chaoslab.target_file.model import Target

Result = TypeVar("Result")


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
