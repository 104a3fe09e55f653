"""A worker process. `process.py` starts it."""

import asyncio
import logging
import os
import sys
import threading
from pathlib import Path
from typing import BinaryIO

import aiohttp
import msgspec

from chaoslab_server.backends.attempts import Attempts
from chaoslab_server.backends.caller import Caller
from chaoslab_server.backends.process import READY, WorkerConfig
from chaoslab_server.backends.relay import Queue, Relay
from chaoslab_server.jobs.ledger import LedgerFile, no_ledger


async def _main(config: WorkerConfig, ready: BinaryIO) -> None:
    async with aiohttp.ClientSession(config.server) as session:
        caller = Caller(session, config.secret)
        ledger = LedgerFile(Path(config.ledger)) if config.ledger else no_ledger
        queue = await _connect(config, Attempts(caller, ledger, config.server_started), caller)
        with ready:
            ready.write(READY)
        # Either one's end is the process's, so that half a worker never lingers.
        halves = [asyncio.create_task(half) for half in (queue.work(), Relay(caller, queue).run())]
        ended, _ = await asyncio.wait(halves, return_when=asyncio.FIRST_COMPLETED)
        logging.error("Cannot go on.", exc_info=ended.pop().exception())
        os._exit(1)


async def _connect(config: WorkerConfig, attempts: Attempts, caller: Caller) -> Queue:
    # Each is an optional extra.
    if config.backend == "bullmq":
        from chaoslab_server.backends.bullmq_queue import BullQueue

        return await BullQueue.connect(config, attempts, caller)
    from chaoslab_server.backends.temporal_queue import TemporalQueue

    return await TemporalQueue.connect(config, attempts, caller)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    logging.basicConfig(format="worker: %(message)s")
    given = msgspec.json.decode(sys.stdin.buffer.readline(), type=WorkerConfig)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # Temporal logs to standard output, and would freeze once a pipe that nobody reads was full.
    to_parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    asyncio.run(_main(given, to_parent))
