"""Runs the work on asyncio, under its step's timeout, and counts its attempts."""

import asyncio
import math
from dataclasses import dataclass
from functools import partial

from chaoslab_server.backends.caller import Caller
from chaoslab_server.jobs.ledger import Ledger
from chaoslab_server.jobs.recipe import Cause, Step
from chaoslab_server.work import AttemptClock, Bench, try_work


@dataclass(frozen=True)
class Tally:
    """A step's newest attempt, which the back end keeps for us.

    Its own count will not do, since that takes a restart of the server for a failure of the step.
    """

    attempt: int
    # In seconds since 1970. None once the attempt has failed by itself, and not by being cut short.
    running_since: float | None = None


@dataclass(frozen=True)
class Attempts:
    caller: Caller
    ledger: Ledger
    server_started: float

    def number_after(self, last: Tally) -> int:
        """A stop of the server uses no attempt up. A worker's death does: the work may cause it."""
        restarted = last.running_since is not None and last.running_since < self.server_started
        return last.attempt if restarted else last.attempt + 1

    async def make(self, step: Step, attempt: int) -> Cause | None:
        """Why it failed, if it did."""
        now = asyncio.get_running_loop().time
        report = partial(self.caller.report_progress, step.job)
        bench = Bench(now, lambda due: asyncio.sleep(due - now()), report, self.ledger)
        try:
            async with asyncio.timeout(None) as limit:
                bench = AttemptClock(bench, step.timeout, partial(_move, limit)).start()
                return await try_work(step, attempt, bench)
        except TimeoutError:
            return "timeout"


def _move(limit: asyncio.Timeout, deadline: float) -> None:
    if not limit.expired():
        limit.reschedule(None if deadline == math.inf else deadline)
