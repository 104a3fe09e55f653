"""One attempt at one step of the demonstration job. A product's own work goes here.

The pool runs it on Trio and the other back ends on asyncio, so it waits only through `Bench`.
"""

import logging
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from chaoslab_server.ledger import Ledger
from chaoslab_server.recipe import Cause, Step

logger = logging.getLogger(__name__)


class Refused(Exception):
    """An answer, such as a declined card, and so not worth another attempt."""


class RequestedCrash(Exception):
    """The job's body asked for it."""


@dataclass(frozen=True)
class Bench:
    """What a worker lends to the work."""

    now: Callable[[], float]
    sleep_until: Callable[[float], Awaitable[None]]
    report: Callable[[float], Awaitable[None]]  # progress; one that is no news is dropped
    ledger: Ledger


async def try_work(step: Step, attempt: int, bench: Bench, seconds_done: float = 0) -> Cause | None:
    """Why it failed, if it did. The timeout is the caller's, since each loop has its own."""
    try:
        await work(step, attempt, bench, seconds_done)
    except Refused:
        return "refused"
    except RequestedCrash:
        return "crash"
    except Exception:
        logger.exception("Attempt %d of job %s crashed", attempt, step.job)
        return "crash"
    return None


async def work(step: Step, attempt: int, bench: Bench, seconds_done: float) -> None:
    """Like a call to another service, it takes effect first, and the answer takes the time."""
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
