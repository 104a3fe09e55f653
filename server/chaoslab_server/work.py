"""One attempt at one step of the demonstration job. A product's own work goes here.

The pool runs it on Trio and the other back ends on asyncio, so it waits only through `Bench`.
"""

import logging
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from chaoslab_server.ledger import Ledger
from chaoslab_server.saga import FailureCause, SagaStep

logger = logging.getLogger(__name__)


class Refused(Exception):
    """The step was turned down, as a card is declined, so another attempt would not help."""


class RequestedCrash(Exception):
    """A crash that the job's body asked for."""


@dataclass(frozen=True)
class Bench:
    """What the work may use of its worker: a clock, progress reports and the ledger."""

    now: Callable[[], float]
    sleep_until: Callable[[float], Awaitable[None]]
    report: Callable[[float], Awaitable[None]]  # progress; a repeat or a step back is dropped
    ledger: Ledger


def _timed(bench: Bench, timeout: float, move_deadline: Callable[[float], None]) -> Bench:
    """Start an attempt's timeout, and give a bench on which it counts the work's own time alone.

    It stops while the worker stores a report, and while a busy worker is late in waking the work.
    """
    deadline = bench.now() + timeout

    async def stopped_from(time: float, wait: Awaitable[None]) -> None:
        nonlocal deadline
        if time >= deadline:  # the work's own time runs out first
            return await wait
        move_deadline(math.inf)
        try:
            await wait
        finally:
            deadline += max(bench.now() - time, 0)
            move_deadline(deadline)

    def sleep_until(due: float) -> Awaitable[None]:
        return stopped_from(max(due, bench.now()), bench.sleep_until(due))

    def report(progress: float) -> Awaitable[None]:
        return stopped_from(bench.now(), bench.report(progress))

    move_deadline(deadline)
    return Bench(bench.now, sleep_until, report, bench.ledger)


async def try_work(
    step: SagaStep,
    attempt: int,
    bench: Bench,
    move_deadline: Callable[[float], None],
    seconds_done: float = 0,
) -> FailureCause | None:
    """Do the work, and say why it failed, if it did.

    The caller's event loop times it out, at the time last given to `move_deadline`.
    """
    try:
        await work(step, attempt, _timed(bench, step.timeout, move_deadline), seconds_done)
    except Refused:
        return "refused"
    except RequestedCrash:
        return "crash"
    except Exception:
        logger.exception("Attempt %d of job %s crashed", attempt, step.job)
        return "crash"
    return None


async def work(step: SagaStep, attempt: int, bench: Bench, seconds_done: float) -> None:
    """Play one step. Like a call to another service, it takes effect first, and then takes time."""
    # Every deadline counts from one instant, so lateness does not add up.
    started = bench.now() - seconds_done
    crashes = step.poison == "crash" or attempt <= step.fail_attempts
    goes_wrong = crashes or step.poison == "hang"
    halfway = round((step.position + 0.5) / step.parts, 6)
    bench.ledger(step, "no-effect" if goes_wrong or step.refused else "effect")
    try:
        for seconds, progress in step.timetable():
            if goes_wrong and progress > halfway:
                break
            if seconds >= seconds_done:
                await bench.sleep_until(started + seconds)
                await bench.report(progress)
        await bench.sleep_until(started + step.seconds / (2 if goes_wrong else 1))
        if crashes:
            raise RequestedCrash
        if goes_wrong:
            await bench.sleep_until(math.inf)
        if step.refused:
            raise Refused
    finally:
        bench.ledger(step, "over")
