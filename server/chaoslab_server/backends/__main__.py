"""The worker process: one back end's queue, and the relay that feeds it. See `process.py`."""

import asyncio
import logging
import os
import sys
import threading
import time
import uuid
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

import aiohttp
import msgspec

from chaoslab_server.backends import BACKENDS
from chaoslab_server.backends.protocol import READY, WorkerConfig
from chaoslab_server.backends.worker import JobQueue, OutboxRelay, Worker
from chaoslab_server.ledger import LedgerFile, no_ledger
from chaoslab_server.signatures import sign_webhook


async def _main(config: WorkerConfig, ready: BinaryIO) -> None:
    async def post(path: str, document: object) -> bytes:
        body = msgspec.json.encode(document)
        headers = sign_webhook(config.secret, f"msg_{uuid.uuid4().hex}", int(time.time()), body)
        async with session.post(path, data=body, headers=headers) as response:
            return await response.read()

    worker = Worker(config, post, LedgerFile(Path(config.ledger)) if config.ledger else no_ledger)
    module = import_module(f"{__package__}.{BACKENDS[config.backend].queue_module}")
    timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=10)
    async with aiohttp.ClientSession(
        config.server, timeout=timeout, raise_for_status=True
    ) as session:
        queue: JobQueue = await module.connect(worker)
        with ready:
            ready.write(READY)
        # Either one's end is the process's, so that half a worker never lingers.
        halves = map(asyncio.create_task, (queue.work(), OutboxRelay(worker, queue).run()))
        ended, _ = await asyncio.wait(list(halves), return_when=asyncio.FIRST_COMPLETED)
        logging.error("Cannot go on.", exc_info=ended.pop().exception())
        os._exit(1)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    logging.basicConfig(format="worker: %(message)s")
    given = msgspec.json.decode(sys.stdin.buffer.readline(), type=WorkerConfig)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # A library may log to standard output, and would freeze once a pipe that nobody reads was full.
    to_parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    asyncio.run(_main(given, to_parent))
