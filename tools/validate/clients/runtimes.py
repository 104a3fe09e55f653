"""The Node process that hosts Chromium's pages and the mobile apps."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import trio

from chaoslab.errors import LabError

HERE = Path(__file__).parent
_CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")
_CLOSING_S = 20


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, _CHROMIUM_NAMES)), None)


def missing() -> str | None:
    if not shutil.which("node"):
        return "Node.js 20 or newer"
    if not (HERE / "node_modules").is_dir():
        return "its npm packages: run `npm ci --prefix tools/validate/clients`"
    return None if find_chromium() else "Chromium"


class Runtimes:
    def __init__(self, process: trio.Process) -> None:
        self._process = process
        self._writing = trio.StrictFIFOLock()
        self._unread = b""

    async def order(self, device: int | None, action: str, value: object = None) -> None:
        assert self._process.stdin
        line = json.dumps({"device": device, "action": action, "value": value}) + "\n"
        async with self._writing:
            await self._process.stdin.send_all(line.encode())

    async def hear(self) -> dict[str, Any]:
        assert self._process.stdout
        while b"\n" not in self._unread:
            if not (data := await self._process.stdout.receive_some()):
                raise LabError("The process that hosts the real clients has ended; see above.")
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        news: dict[str, Any] = json.loads(line)
        if "crash" in news:
            raise LabError(f"A real client failed: {news['crash']}")
        return news


@asynccontextmanager
async def hosted_runtimes() -> AsyncIterator[Runtimes]:
    with tempfile.TemporaryDirectory() as scratch:
        async with trio.open_nursery() as nursery:
            command = ["node", str(HERE / "devices.js"), str(find_chromium()), scratch]
            pipe = subprocess.PIPE
            process = await nursery.start(
                partial(trio.run_process, command, stdin=pipe, stdout=pipe, check=False)
            )
            assert isinstance(process, trio.Process)
            assert process.stdin
            try:
                yield Runtimes(process)
            finally:
                # At the end of its input it closes Chromium and the apps.
                with trio.move_on_after(_CLOSING_S, shield=True):
                    await process.stdin.aclose()
                    await process.wait()
                nursery.cancel_scope.cancel()
