"""Callbacks at set times. The link and the gateway use it in place of tasks of their own."""

import heapq
import math
from collections.abc import Callable
from itertools import count

import trio


class Timer:
    """An action that is scheduled, and can be cancelled."""

    __slots__ = ("action",)

    def __init__(self, action: Callable[[], object] | None = None) -> None:
        self.action = action

    def cancel(self) -> None:
        self.action = None

    @property
    def pending(self) -> bool:
        return self.action is not None


class Scheduler:
    """A queue of timed actions. Those due together run in the order in which they were added."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.now = now
        self._timers: list[tuple[float, int, Timer]] = []
        self._order = count()
        self._sleep: trio.CancelScope | None = None

    def after(self, delay: float, action: Callable[[], object]) -> Timer:
        timer = Timer(action)
        heapq.heappush(self._timers, (self.now() + delay, next(self._order), timer))
        if self._sleep is not None and self._timers[0][2] is timer:
            self._sleep.relative_deadline = delay
        return timer

    def clear(self) -> None:
        self._timers.clear()

    def next_due(self) -> float:
        while self._timers and not self._timers[0][2].pending:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else math.inf

    def run_due(self) -> None:
        # The margin absorbs rounding, which could leave a timer for ever a hair in the future.
        limit = self.now() + 1e-9
        while self._timers and self._timers[0][0] <= limit:
            timer = heapq.heappop(self._timers)[2]
            action, timer.action = timer.action, None
            if action is not None:
                action()

    async def run(self) -> None:
        """Runs actions as they fall due, for ever. The virtual clock does so itself."""
        while True:
            with trio.move_on_after(max(0.0, self.next_due() - self.now())) as self._sleep:
                await trio.sleep_forever()
            self._sleep = None
            self.run_due()
