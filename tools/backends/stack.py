"""A real `chaoslab serve` on a private back end. Each process can be killed and started again."""

import json
import os
import re
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

import trio

from chaoslab.runtime.processes import run_supervised
from chaoslab.runtime.sockets import LOOPBACK, free_port
from chaoslab.systems.reference.backends.private import PrivateBackend
from chaoslab.systems.target.network import DirectSocket
from chaoslab_clients.http.connection import Http1Connection
from chaoslab_clients.http.events import ProtocolError
from chaoslab_clients.http.messages import Request, Response
from chaoslab_server.backends import BACKENDS
from chaoslab_server.ledger import LedgerFile

CUT_OFF = (OSError, ProtocolError)
GIVE_UP_S = 90


async def until(condition: Callable[[], object]) -> None:
    with trio.fail_after(GIVE_UP_S):
        while not condition():  # noqa: ASYNC110 (other processes are watched through files)
            await trio.sleep(0.02)


class _Killable:
    def __init__(self, nursery: trio.Nursery, run: Callable[[], Awaitable[None]]) -> None:
        self._scope, self._gone = trio.CancelScope(), trio.Event()
        nursery.start_soon(self._run, run)

    async def _run(self, run: Callable[[], Awaitable[None]]) -> None:
        with self._scope:
            await run()
        self._gone.set()

    async def kill(self) -> None:
        self._scope.cancel()
        await self._gone.wait()


class Stack:
    """The processes of one server: `serve`, its worker and its back end."""

    def __init__(
        self, backend: str, folder: Path, options: Sequence[str], nursery: trio.Nursery
    ) -> None:
        self.backend = backend
        self.folder = folder
        self.options = list(options)
        self.backend_folder = folder / "backend"
        self.backend_folder.mkdir(parents=True)
        self.embedded = BACKENDS[backend].embedded
        self.private = PrivateBackend(BACKENDS[backend], self.backend_folder)
        self.ledger = LedgerFile(folder / "ledger.jsonl")
        self._nursery = nursery
        self._port = free_port()
        self._log = folder / "serve.log"

    @property
    def said(self) -> str:
        """All that the newest server has printed."""
        return self._log.read_text("utf-8") if self._log.exists() else ""

    @property
    def worker_ids(self) -> list[int]:
        return [int(pid) for pid in re.findall(r"^Worker (\d+) is on", self.said, re.MULTILINE)]

    async def start_backend(self) -> None:
        self._backend = _Killable(self._nursery, self.private.run)

    async def kill_backend(self) -> None:
        await self._backend.kill()

    async def start_server(self) -> None:
        command = [sys.executable, "-m", "chaoslab", "serve", "--port", str(self._port)]
        command += ["--workers", self.backend, "--ledger", str(self.ledger.path), *self.options]
        launch = self.private.launch
        command += [f"--{name}={value}" for name, value in launch.options.items()]
        self._log.unlink(missing_ok=True)
        self._server = _Killable(
            self._nursery,
            lambda: run_supervised(
                "serve", command, self.folder, dict(launch.environment), hidden=launch.hidden
            ),
        )
        await until(lambda: "Serving" in self.said)

    async def kill_server(self) -> None:
        await self._server.kill()

    async def wait_for_worker(self) -> None:
        await until(lambda: self.embedded or self.worker_ids)

    async def kill_worker(self) -> None:
        """Kill the worker's process, which for an embedded back end is the server."""
        if self.embedded:
            await self.kill_server()
        else:
            self._workers_killed = len(self.worker_ids)
            os.kill(self.worker_ids[-1], signal.SIGKILL)

    async def replace_worker(self) -> None:
        if self.embedded:
            await trio.sleep(1)  # as long as `serve` waits with the others
            await self.start_server()
        else:
            await until(lambda: len(self.worker_ids) > self._workers_killed)

    async def call(
        self, target: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        """Send a request: a POST if it has a body."""
        method, data = ("GET", b"") if body is None else ("POST", json.dumps(body).encode())
        fields = {"Authorization": "Bearer trial", **(headers or {})}
        request = Request(method, f"http://{LOOPBACK}", target, fields, data)
        with closing(DirectSocket(await trio.open_tcp_stream(LOOPBACK, self._port))) as socket:
            response = await Http1Connection(socket).open(request)
            return await response.read_all()

    async def ask(self, target: str, body: object = None, key: str | None = None) -> Any:
        answer = await self.call(target, body, {"Idempotency-Key": key} if key else None)
        assert answer.status in (200, 202), answer
        return json.loads(answer.body)


@asynccontextmanager
async def stack_of(
    backend: str, folder: Path, *options: str, started: bool = True
) -> AsyncIterator[Stack]:
    async with trio.open_nursery() as nursery:
        stack = Stack(backend, folder, options, nursery)
        if started:
            await stack.start_backend()
            await stack.start_server()
            await stack.wait_for_worker()
        yield stack
        nursery.cancel_scope.cancel()
