"""The waits that every event of every job goes through. A simulation can bring its own."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import trio


class Waiter(Protocol):
    """Where one task at a time waits."""

    def wait_until(self, deadline: float) -> Awaitable[None]:
        """Wait to be woken, or for that time."""

    def wake(self) -> None: ...


class TimeLimit(Protocol):
    """A block that is cancelled at its deadline."""

    deadline: float


class _EventWaiter:
    def __init__(self) -> None:
        self._woken = trio.Event()

    async def wait_until(self, deadline: float) -> None:
        self._woken = trio.Event()
        with trio.move_on_at(deadline):
            await self._woken.wait()

    def wake(self) -> None:
        self._woken.set()


@dataclass(frozen=True)
class Timers:
    """A monotonic clock, and what waits by it."""

    now: Callable[[], float] = trio.current_time
    waiter: Callable[[], Waiter] = _EventWaiter
    time_limit: Callable[[], AbstractContextManager[TimeLimit, bool]] = trio.CancelScope


TRIO_TIMERS = Timers()
