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


@dataclass(frozen=True, slots=True)
class Bench:
    """What the work may use of its worker: a clock, progress reports and the ledger."""

    now: Callable[[], float]
    sleep_until: Callable[[float], Awaitable[None]]
    report: Callable[[float], Awaitable[None]]  # progress; a repeat or a step back is dropped
    ledger: Ledger


class _AttemptTimeout:
    """An attempt's timeout, which counts the work's own time alone.

    It stops while the worker stores a report, and while a busy worker is late in waking the work.
    """

    __slots__ = ("_bench", "_deadline", "_move")

    def __init__(self, bench: Bench, seconds: float, move: Callable[[float], None]) -> None:
        self._bench, self._move = bench, move
        self._deadline = bench.now() + seconds
        move(self._deadline)

    def sleep_until(self, due: float) -> Awaitable[None]:
        return self._stopped_from(max(due, self._bench.now()), self._bench.sleep_until(due))

    def report(self, progress: float) -> Awaitable[None]:
        return self._stopped_from(self._bench.now(), self._bench.report(progress))

    async def _stopped_from(self, time: float, wait: Awaitable[None]) -> None:
        if time >= self._deadline:  # the work's own time runs out first
            return await wait
        self._move(math.inf)
        try:
            await wait
        finally:
            self._deadline += max(self._bench.now() - time, 0)
            self._move(self._deadline)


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
    timeout = _AttemptTimeout(bench, step.timeout, move_deadline)
    timed = Bench(bench.now, timeout.sleep_until, timeout.report, bench.ledger)
    try:
        await work(step, attempt, timed, seconds_done)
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
