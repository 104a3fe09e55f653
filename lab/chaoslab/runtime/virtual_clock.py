"""Trio on a virtual clock, with a seeded scheduler. It uses Trio's internals."""

import math
import secrets
from collections.abc import Awaitable, Callable
from random import Random
from typing import TypeVar

import trio
import trio._core._run as trio_core

from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.timers import TRIO_SCHEDULER

Result = TypeVar("Result")


class _VirtualClock(trio.abc.Clock):
    """A clock whose time passes only when every task is waiting, and then in one jump.

    The scheduler runs inside the jump. Most packets wake no task, and so cost no turn of Trio's
    loop.
    """

    def __init__(self, seed: int) -> None:
        self._now = 0.0
        self.random = Random(f"{seed} names")
        self.scheduler = Scheduler(self.current_time)

    def start_clock(self) -> None:
        TRIO_SCHEDULER.set(self.scheduler)
        # There are none, and Trio's own kind of dict is slow to say so at every step of a task.
        trio_core.GLOBAL_RUN_CONTEXT.runner.instruments = {}  # type: ignore[assignment]

    def current_time(self) -> float:
        return self._now

    def deadline_to_sleep_time(self, deadline: float) -> float:
        runnable, scheduler = trio_core.GLOBAL_RUN_CONTEXT.runner.runq, self.scheduler
        due = scheduler.next_due()
        while not runnable and due <= deadline and due < math.inf:
            if due > self._now:
                self._now = due
            due = scheduler.run_due()
        if not runnable:
            if deadline == math.inf:
                return math.inf
            self._now = max(self._now, deadline)
        return 0.0


def _running_clock() -> _VirtualClock | None:
    clock = trio.lowlevel.current_clock() if trio.lowlevel.in_trio_run() else None
    return clock if isinstance(clock, _VirtualClock) else None


def is_virtual() -> bool:
    """Whether the caller is on the virtual clock."""
    return _running_clock() is not None


def random_bytes(count: int) -> bytes:
    """Bytes for a name that must be new. On the virtual clock they come from the seed."""
    clock = _running_clock()
    return clock.random.randbytes(count) if clock else secrets.token_bytes(count)


def run_seeded(main: Callable[[Scheduler], Awaitable[Result]], seed: int) -> Result:
    """Runs `main` on the virtual clock.

    Trio shuffles each batch of tasks; seeded, it does so alike in every process.
    """
    clock = _VirtualClock(seed)
    was_deterministic = trio_core._ALLOW_DETERMINISTIC_SCHEDULING
    trio_core._ALLOW_DETERMINISTIC_SCHEDULING = True  # type: ignore[misc]
    trio_core._r.seed(seed)
    try:
        return trio.run(main, clock.scheduler, clock=clock)
    finally:
        trio_core._ALLOW_DETERMINISTIC_SCHEDULING = was_deterministic  # type: ignore[misc]
