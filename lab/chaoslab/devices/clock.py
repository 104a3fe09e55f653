"""An app's time, which stops while the app is suspended, and is throttled in a hidden tab."""

import math
from collections.abc import Callable
from types import TracebackType
from typing import Self

import trio

from chaoslab.runtime.scheduler import Alarm
from chaoslab.runtime.timers import TimeLimit, Waiter, Waiters, trio_scheduler
from chaoslab_clients.platform import TimeLimitError

THROTTLED_EVERY_S = 60.0


class _Sleep:
    def __init__(self, clock: "AppClock", seconds: float) -> None:
        self._clock, self._due = clock, clock.now() + seconds  # in the app's time
        self.waiter = Waiter()
        self.alarm = Alarm(trio_scheduler())
        self.follow_clock()

    def follow_clock(self) -> None:
        self.alarm.set(self._clock.deadline(self._due), self.waiter.wake)


class _Timeout:
    __slots__ = ("_clock", "_due", "_limit")

    def __init__(self, clock: "AppClock", seconds: float | None) -> None:
        self._clock, self._limit = clock, TimeLimit()
        self.restart(seconds)

    def restart(self, seconds: float | None) -> None:
        self._due = math.inf if seconds is None else self._clock.now() + seconds
        self.follow_clock()

    def follow_clock(self) -> None:
        self._limit.deadline = self._clock.deadline(self._due)

    def __enter__(self) -> Self:
        self._clock._timers.append(self)
        self._limit.__enter__()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._clock._timers.remove(self)
        if self._limit.__exit__(kind, error, traceback) and self._limit.cancelled_caught:
            self._clock._on_timeout()
            raise TimeLimitError("timed out") from None


class AppClock:
    """The clock and timers that an app is given."""

    __slots__ = (
        "_on_timeout", "_stopped_at", "_stopped_for", "_throttled_at", "_timers", "_waiting",
        "wall_time",
    )  # fmt: skip

    def __init__(self, on_timeout: Callable[[], None] = lambda: None) -> None:
        self._on_timeout = on_timeout
        self.wall_time = trio_scheduler().now
        self._stopped_for = 0.0
        self._stopped_at: float | None = None
        self._throttled_at: float | None = None
        self._timers: list[_Sleep | _Timeout] = []
        self._waiting = Waiters()

    def now(self) -> float:
        at = self.wall_time() if self._stopped_at is None else self._stopped_at
        return at - self._stopped_for

    @property
    def is_stopped(self) -> bool:
        return self._stopped_at is not None

    def deadline(self, due: float) -> float:
        """When a timer that is set for the app's time `due` will fire, on Trio's clock."""
        at = due + self._stopped_for if self._stopped_at is None else math.inf
        if self._throttled_at is None or at == math.inf:
            return at
        # Rounded, or the error of a sum could put a timer off by a whole minute.
        wake_ups = math.ceil(round((at - self._throttled_at) / THROTTLED_EVERY_S, 9))
        return max(at, self._throttled_at + wake_ups * THROTTLED_EVERY_S)

    async def sleep(self, seconds: float) -> None:
        self._timers.append(sleep := _Sleep(self, seconds))
        try:
            await sleep.waiter.wait()
        finally:
            self._timers.remove(sleep)
            sleep.alarm.cancel()
        await trio.lowlevel.checkpoint_if_cancelled()
        await self.running()

    def timeout(self, seconds: float | None) -> _Timeout:
        return _Timeout(self, seconds)

    async def running(self) -> None:
        """Waits while the app is suspended. Whatever wakes the app's code calls this first."""
        while self._stopped_at is not None:
            await self._waiting.wait()

    def stop(self) -> None:
        self._stopped_at = self.wall_time()
        self._move_deadlines()

    def start(self) -> None:
        assert self._stopped_at is not None
        self._stopped_for += self.wall_time() - self._stopped_at
        self._stopped_at = None
        self._move_deadlines()
        self._waiting.wake_all()

    def throttle(self, on: bool) -> None:
        """Makes timers wait for the next whole minute from now, or lets the overdue ones fire."""
        self._throttled_at = self.wall_time() if on else None
        self._move_deadlines()

    def _move_deadlines(self) -> None:
        for timer in self._timers:
            timer.follow_clock()
