"""Callbacks at set times. The link and the gateway use it in place of tasks of their own."""

import math
from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import count

import msgspec

Action = Callable[[], object]

_LEAST_PRUNED = 256  # a shorter queue is quick, whatever is in it


class Timer(msgspec.Struct, eq=False):
    """An action that is scheduled, and can be cancelled."""

    action: Action | None = None

    def cancel(self) -> None:
        self.action = None

    @property
    def pending(self) -> bool:
        return self.action is not None


NO_TIMER = Timer()  # what a holder of timers has before its first


class Scheduler:
    """A queue of timed actions. Those due together run in the order in which they were added."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.now = now
        self._timers: list[tuple[float, int, Timer]] = []
        self._order = count()
        self._prune_at = _LEAST_PRUNED
        self.on_sooner: Callable[[float], None] | None = None  # told of each new first time

    def after(self, delay: float, action: Action) -> Timer:
        return self.at(self.now() + delay, action)

    def at(self, due: float, action: Action) -> Timer:
        if len(self._timers) > self._prune_at:
            self._prune()
        timer = Timer(action)
        heappush(self._timers, (due, next(self._order), timer))
        if self.on_sooner is not None and self._timers[0][2] is timer:
            self.on_sooner(due)
        return timer

    def clear(self) -> None:
        self._timers.clear()

    def next_due(self) -> float:
        timers = self._timers
        while timers:
            due, _, timer = timers[0]
            if timer.action is not None:
                return due
            heappop(timers)
        return math.inf

    def run_due(self) -> float:
        """Runs the actions that are due, and gives the time of the next."""
        # The margin absorbs rounding, which could leave a timer for ever a hair in the future.
        timers, limit = self._timers, self.now() + 1e-9
        while timers:
            due, _, timer = timers[0]
            if (action := timer.action) is not None and due > limit:
                return due
            heappop(timers)
            if action is not None:
                timer.action = None
                action()
        return math.inf

    def _prune(self) -> None:
        """Drops cancelled timers. Nearly every time limit ends as one, long before it is due."""
        self._timers[:] = [entry for entry in self._timers if entry[2].action is not None]
        heapify(self._timers)
        self._prune_at = max(_LEAST_PRUNED, 2 * len(self._timers))


class Alarm:
    """A timer that is often set again. Putting it off leaves the scheduler's queue alone."""

    __slots__ = ("_action", "_scheduler", "_timer", "_timer_due", "due")

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._action: Action | None = None
        self._timer = NO_TIMER
        self.due = self._timer_due = math.inf

    def set(self, due: float, action: Action) -> None:
        self.due, self._action = due, action
        if due < self._timer_due:
            self._timer.action = None
            self._timer, self._timer_due = self._scheduler.at(due, self._ring), due

    def cancel(self) -> None:
        self._action = self._timer.action = None
        self.due = self._timer_due = math.inf

    def _ring(self) -> None:
        action, due, was_put_off = self._action, self.due, self.due > self._timer_due
        assert action is not None
        self.cancel()
        if was_put_off:
            self.set(due, action)
        else:
            action()
