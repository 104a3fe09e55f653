"""Puts a scheduler into Trio's own loop. It uses Trio's internals, as the virtual clock does.

A task that slept until each action would pay for a cancel scope, an exception and a turn of its
own, which is more than most actions cost.
"""

import trio._core._run as trio_core

from chaoslab.runtime.scheduler import Scheduler


class _Deadlines:
    """Stands in for the loop's queue of deadlines, and adds a scheduler's actions to it."""

    def __init__(self, scopes: trio_core.Deadlines, scheduler: Scheduler) -> None:
        self.add, self.remove = scopes.add, scopes.remove
        self._scopes, self._scheduler = scopes, scheduler

    def next_deadline(self) -> float:
        return min(self._scopes.next_deadline(), self._scheduler.next_due())

    def expire(self, now: float) -> bool:
        """Does what is due, and says whether anything was."""
        if any_due := self._scheduler.next_due() <= now:
            self._scheduler.run_due()
        return self._scopes.expire(now) or any_due


def join_loop(scheduler: Scheduler) -> None:
    """Has this run of Trio do the scheduler's actions, in no task. They must not raise."""
    runner = trio_core.GLOBAL_RUN_CONTEXT.runner
    runner.deadlines = _Deadlines(runner.deadlines, scheduler)  # type: ignore[assignment]
