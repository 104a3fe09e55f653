"""Runs the work on asyncio, under its step's timeout."""

import asyncio
from dataclasses import dataclass
from functools import partial

from chaoslab_server.backends.caller import Caller
from chaoslab_server.ledger import Ledger
from chaoslab_server.recipe import Cause, Step
from chaoslab_server.work import Bench, try_work


@dataclass(frozen=True)
class Attempts:
    caller: Caller
    ledger: Ledger

    async def make(self, step: Step, attempt: int) -> Cause | None:
        """Why it failed, if it did."""
        now = asyncio.get_running_loop().time
        report = partial(self.caller.report_progress, step.job)
        bench = Bench(now, lambda due: asyncio.sleep(due - now()), report, self.ledger)
        try:
            async with asyncio.timeout(step.timeout):
                return await try_work(step, attempt, bench)
        except TimeoutError:
            return "timeout"
