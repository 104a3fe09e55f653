"""Starts and stops a back end's worker process, from Trio."""

import logging
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

import msgspec
import trio

from chaoslab_server.backends.protocol import READY, WorkerConfig

logger = logging.getLogger(__name__)

_RESTART_SECONDS = 1


@asynccontextmanager
async def worker_process(
    config: WorkerConfig,
    log: IO[bytes] | None = None,
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> AsyncIterator[trio.Process]:
    """Start a worker. Leaving the block is `kill -9`, and it also goes when this process does."""
    with trio.CancelScope(shield=True):
        process = await trio.lowlevel.open_process(
            # -P keeps a library's namesake in the working folder off the import path.
            [sys.executable, "-P", "-m", "chaoslab_server.backends"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=folder,
            env=environment,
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
    """Run a worker, and another whenever it dies, for one life of the server."""
    config = msgspec.structs.replace(config, server_started=time.time())
    while True:
        async with worker_process(config) as process:
            if await became_ready(process):
                print(f"Worker {process.pid} is on {config.backend}: {config.queue}", flush=True)
            status = await process.wait()
        logger.error("The worker ended with status %d. Starting another.", status)
        await trio.sleep(_RESTART_SECONDS)
