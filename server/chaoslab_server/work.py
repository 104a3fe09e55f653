"""One attempt at one step of the demonstration job. A product's own work goes here.

The pool runs it on Trio and the other back ends on asyncio, so it waits only through `Bench`.
"""

import logging
import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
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


class AttemptClock:
    """An attempt's timeout, which counts its own time alone.

    It stops while the worker stores a report, and while a busy worker is late in waking the work.
    `move_deadline` moves the timeout of the worker's own event loop.
    """

    def __init__(
        self, bench: Bench, timeout: float, move_deadline: Callable[[float], None]
    ) -> None:
        self._bench = bench
        self._deadline = bench.now() + timeout
        self._move_deadline = move_deadline

    def start(self) -> Bench:
        """Start the timeout, and give the bench that the work is to use."""
        self._move_deadline(self._deadline)
        return Bench(self._bench.now, self._sleep_until, self._report, self._bench.ledger)

    async def _sleep_until(self, due: float) -> None:
        with self._stopped_from(max(due, self._bench.now())):
            await self._bench.sleep_until(due)

    async def _report(self, progress: float) -> None:
        with self._stopped_from(self._bench.now()):
            await self._bench.report(progress)

    @contextmanager
    def _stopped_from(self, time: float) -> Iterator[None]:
        if time >= self._deadline:  # the work's own time runs out first
            yield
            return
        self._move_deadline(math.inf)
        try:
            yield
        finally:
            self._deadline += max(self._bench.now() - time, 0)
            self._move_deadline(self._deadline)


async def try_work(
    step: SagaStep, attempt: int, bench: Bench, seconds_done: float = 0
) -> FailureCause | None:
    """Do the work, and say why it failed, if it did. The caller's event loop times it out."""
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
