"""Sleeps and time limits for tasks, kept by a scheduler.

Trio's own cost several times as much, since each sleep is a cancel scope and ends in an exception.
`Waiter` uses Trio's internals.
"""

from collections.abc import Awaitable, Generator, Iterator
from contextlib import contextmanager
from types import TracebackType, coroutine
from typing import Any, Self

import trio
from trio._core._traps import WaitTaskRescheduled
from trio.lowlevel import Abort, RunVar, Task

from chaoslab.runtime.scheduler import Alarm, Scheduler
from chaoslab.runtime.trio_loop import join_loop

# The scheduler that goes by Trio's clock, in this run of Trio.
TRIO_SCHEDULER = RunVar[Scheduler]("scheduler")


def trio_scheduler() -> Scheduler:
    """The virtual clock's scheduler. On any other clock, the first call starts one."""
    try:
        return TRIO_SCHEDULER.get()
    except LookupError:
        TRIO_SCHEDULER.set(scheduler := Scheduler(trio.lowlevel.current_clock().current_time))
        join_loop(scheduler)
        return scheduler


@contextmanager
def running(scheduler: Scheduler) -> Iterator[None]:
    """Runs a scheduler that has a clock of its own. An action's error ends the block with it."""
    trios = trio_scheduler()
    alarm, errors = Alarm(trios), list[Exception]()

    def wake_at(due: float) -> None:
        alarm.set(due - scheduler.now() + trios.now(), run_due)

    def run_due() -> None:
        scheduler.on_sooner = None
        try:
            wake_at(scheduler.run_due())
            scheduler.on_sooner = wake_at
        except Exception as error:
            errors.append(error)
            block.cancel()

    wake_at(scheduler.next_due())
    scheduler.on_sooner = wake_at
    try:
        with trio.CancelScope() as block:
            yield
    finally:
        scheduler.on_sooner = None
        alarm.cancel()
        if errors:
            raise errors[0]


async def run_scheduler(scheduler: Scheduler) -> None:
    """Keeps it `running` until cancelled."""
    with running(scheduler):
        await trio.sleep_forever()


class _Woken:
    """The outcome of every wait that is not cancelled. Trio's own can be unwrapped only once."""

    def unwrap(self) -> None:
        pass


_WOKEN: Any = _Woken()


class Waiter:
    """Where one task at a time waits to be woken."""

    __slots__ = ("_task",)

    def __init__(self) -> None:
        self._task: Task | None = None

    def wake(self) -> None:
        if (task := self._task) is not None:
            self._task = None
            trio.lowlevel.reschedule(task, _WOKEN)

    @trio.lowlevel.enable_ki_protection
    @coroutine
    def wait(self) -> Generator[Any, Any, None]:
        (yield self._sleep()).unwrap()

    @trio.lowlevel.enable_ki_protection
    @coroutine
    def wait_until(self, deadline: float) -> Generator[Any, Any, None]:
        """Waits to be woken, or for that time on Trio's clock."""
        timer = trio_scheduler().at(deadline, self.wake)
        try:
            (yield self._sleep()).unwrap()
        finally:
            timer.cancel()
        # It may have been cancelled since it was woken.
        yield from trio.lowlevel.checkpoint_if_cancelled().__await__()  # noqa: ASYNC105

    def _sleep(self) -> WaitTaskRescheduled:
        """What to yield to Trio's loop. Its public way costs each waiting task three frames."""
        assert self._task is None, "another task is waiting here"
        self._task = trio.lowlevel.current_task()
        return WaitTaskRescheduled(self._abort)

    def _abort(self, raise_cancel: object) -> Abort:
        self._task = None
        return Abort.SUCCEEDED


class Waiters:
    """Where any number of tasks wait to be woken, in a fifth of the memory of a `ParkingLot`."""

    __slots__ = ("_waiting",)

    def __init__(self) -> None:
        self._waiting: tuple[Waiter, ...] = ()

    def wait(self) -> Awaitable[None]:
        self._waiting += (waiter := Waiter(),)
        return waiter.wait()

    def wake_all(self) -> None:
        waiting, self._waiting = self._waiting, ()
        for waiter in waiting:
            waiter.wake()


class TimeLimit:
    """A cancel scope whose deadline is cheap to move."""

    __slots__ = ("_alarm", "_now", "_scope")

    def __init__(self) -> None:
        scheduler, self._scope = trio_scheduler(), trio.CancelScope()
        self._alarm, self._now = Alarm(scheduler), scheduler.now

    @property
    def deadline(self) -> float:
        return self._alarm.due

    @deadline.setter
    def deadline(self, deadline: float) -> None:
        if deadline > self._now():
            self._alarm.set(deadline, self._scope.cancel)
        else:
            self._scope.cancel()

    @property
    def cancelled_caught(self) -> bool:
        return self._scope.cancelled_caught

    @trio.lowlevel.enable_ki_protection
    def __enter__(self) -> Self:
        self._scope.__enter__()
        return self

    @trio.lowlevel.enable_ki_protection
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        self._alarm.cancel()
        return self._scope.__exit__(kind, error, traceback)
