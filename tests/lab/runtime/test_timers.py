"""The scheduler's sleeps and time limits, on the virtual clock and on one of Trio's own."""

import math

import pytest
import trio
from trio.testing import MockClock

from chaoslab.runtime.scheduler import Alarm, Scheduler
from chaoslab.runtime.timers import (
    TimeLimit,
    Waiter,
    Waiters,
    run_scheduler,
    running,
    trio_scheduler,
)
from chaoslab.runtime.virtual_clock import run_seeded


@pytest.fixture(params=["virtual", "trio"])
def run(request):
    if request.param == "virtual":
        return lambda main: run_seeded(lambda scheduler: main(), 1)
    return lambda main: trio.run(main, clock=MockClock(autojump_threshold=0))


@pytest.mark.parametrize(
    ("moves", "rings"),
    [([9], [9]), ([3], [3]), ([math.inf], []), ([math.inf, 7], [7]), ([9, 2], [2])],
)
def test_an_alarm_rings_once_at_the_time_last_set(run, moves, rings):
    heard = []

    async def main():
        alarm = Alarm(trio_scheduler())
        alarm.set(5, lambda: heard.append("the first action"))
        await trio.sleep(1)
        for due in moves:
            alarm.set(due, lambda: heard.append(trio.current_time()))
        await trio.sleep(20)

    run(main)
    assert heard == rings


def test_a_wait_that_was_cut_short_does_not_end_the_next(run):
    async def main():
        waiter = Waiter()
        trio_scheduler().at(1, waiter.wake)
        await waiter.wait_until(5)
        woken_at = trio.current_time()
        with trio.move_on_at(2):
            await waiter.wait_until(6)
        await waiter.wait_until(8)
        return woken_at, trio.current_time()

    assert run(main) == (1, 8)


def test_a_task_cancelled_as_its_sleep_ends_goes_no_further(run):
    async def main():
        waiter = Waiter()
        with trio.CancelScope() as scope:
            trio_scheduler().at(1, lambda: (waiter.wake(), scope.cancel()))
            await waiter.wait_until(1)
        return scope.cancelled_caught

    assert run(main)


@pytest.mark.parametrize("deadline", [1, 2, 9])
def test_a_time_limit_follows_its_deadline(run, deadline):
    async def main():
        with TimeLimit() as limit:
            limit.deadline = 5
            await trio.sleep(1)
            limit.deadline = deadline
            await trio.sleep_forever()
        return limit.cancelled_caught, trio.current_time()

    assert run(main) == (True, deadline)


def test_a_scheduler_on_its_own_clock_runs_only_while_it_is_kept_running(run):
    heard = []

    async def main():
        scheduler = Scheduler(lambda: trio.current_time() - 100)

        def hear():
            heard.append(trio.current_time())

        scheduler.after(5, hear)
        with running(scheduler):
            await trio.sleep(1)
            scheduler.after(1, hear)
            scheduler.after(2, lambda: scheduler.after(1, hear))
            scheduler.after(9, hear)
            await trio.sleep(6)
        scheduler.after(1, hear)
        await trio.sleep(20)

    run(main)
    assert heard == [2, 4, 5]


def test_an_actions_error_comes_out_of_the_task_that_runs_its_scheduler(run):
    async def main():
        scheduler = Scheduler(trio.current_time)
        scheduler.after(3, lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await run_scheduler(scheduler)
        return trio.current_time()

    assert run(main) == 3


def test_all_waiters_are_woken_but_one_that_has_left(run):
    async def main():
        waiters, woken = Waiters(), []

        async def wait(patience):
            with trio.move_on_after(patience):
                await waiters.wait()
                woken.append((patience, trio.current_time()))

        async with trio.open_nursery() as nursery:
            for patience in (1, 5, 6):
                nursery.start_soon(wait, patience)
            await trio.sleep(2)
            waiters.wake_all()
        return sorted(woken)

    assert run(main) == [(5, 2), (6, 2)]


def test_many_cancelled_timers_leave_the_others_in_order(run):
    heard, dues = [], [number * 7 % 1000 for number in range(1000)]

    async def main():
        scheduler = trio_scheduler()

        def add_all():
            for due in dues:
                scheduler.at(2 + due, lambda: heard.append(trio.current_time() - 2))
                scheduler.at(2.5 + due, lambda: heard.append("cancelled")).cancel()

        scheduler.at(1, add_all)
        await trio.sleep(2000)

    run(main)
    assert heard == sorted(dues)
