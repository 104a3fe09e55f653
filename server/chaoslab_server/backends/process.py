"""Starts and stops a back end's worker process, from Trio."""

import logging
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO, Literal

import msgspec
import trio

logger = logging.getLogger(__name__)

DEFAULT_CONCURRENCY = 100
# BullMQ's Python worker asks Redis once for each free place whenever it wakes.
MAX_CONCURRENCY = 1000
DEFAULT_TIMEOUT = 10.0
MIN_TIMEOUT, MAX_TIMEOUT = 1.0, 3600.0
READY = b"ready\n"

_RESTART_SECONDS = 1


class WorkerConfig(msgspec.Struct, frozen=True):
    """Sent on standard input, since any user of the machine can read a command line."""

    backend: Literal["bullmq", "temporal"]
    address: str  # a Redis URL, or Temporal's HOST:PORT
    queue: str
    server: str
    secret: str
    concurrency: int = DEFAULT_CONCURRENCY
    timeout: float = DEFAULT_TIMEOUT  # of silence, after which a worker's steps go to another
    namespace: str = "default"  # Temporal's
    ledger: str | None = None
    # In seconds since 1970. An attempt that began before then was cut short by a restart.
    server_started: float = 0


@asynccontextmanager
async def worker_process(
    config: WorkerConfig, log: IO[bytes] | None = None
) -> AsyncIterator[trio.Process]:
    """Leaving the block is `kill -9`. The worker also goes when this process does."""
    with trio.CancelScope(shield=True):
        process = await trio.lowlevel.open_process(
            # -P keeps a file such as redis.py in the working folder off the import path.
            [sys.executable, "-P", "-m", "chaoslab_server.backends"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
    assert process.stdin is not None
    assert process.stdout is not None
    async with process.stdin, process.stdout:
        try:
            await process.stdin.send_all(msgspec.json.encode(config) + b"\n")
            yield process
        finally:
            process.kill()
            with trio.CancelScope(shield=True):
                await process.wait()


async def became_ready(process: trio.Process) -> bool:
    """Waits until the worker has reached its back end, or has died."""
    assert process.stdout is not None
    return b"".join([part async for part in process.stdout]) == READY


async def keep_worker_running(config: WorkerConfig) -> None:
    """For one life of the server."""
    config = msgspec.structs.replace(config, server_started=time.time())
    while True:
        async with worker_process(config) as process:
            if await became_ready(process):
                print(f"Worker {process.pid} is on {config.backend}: {config.queue}", flush=True)
            status = await process.wait()
        logger.error("The worker ended with status %d. Starting another.", status)
        await trio.sleep(_RESTART_SECONDS)
