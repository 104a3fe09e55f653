"""The job that every example server runs, and the ledger that records what became of it.

Each line of the ledger is `EVENT OPERATION TIME`. The event is `start`, `end` or `cancel`.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from pathlib import Path

STEPS = 10
SECONDS = float(os.environ.get("JOB_SECONDS", "5"))
LEDGER = Path(os.environ.get("LEDGER", "ledger.log")).absolute()


def record(event: str, operation: str) -> None:
    line = f"{event} {operation} {time.time():.3f}\n"
    # One short append, so that the lines of two replicas never mix.
    with LEDGER.open("a") as ledger:
        ledger.write(line)
    print(f"ledger: {line}", end="")  # on the virtual clock, the file goes when its run ends


async def work(operation: str, after: int | None = None) -> AsyncIterator[int]:
    """Yields each step's number as it is done. `after` continues a job that had already started."""
    if after is None:
        record("start", operation)
    try:
        for step in range((after or 0) + 1, STEPS + 1):
            await asyncio.sleep(SECONDS / STEPS)
            yield step
    except (asyncio.CancelledError, GeneratorExit):
        record("cancel", operation)
        raise
    record("end", operation)
