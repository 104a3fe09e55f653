"""A target's own server, which the lab starts, kills and restarts if the file has `start`.

One command of the lab may run several event loops, so the processes belong to none of them.
"""

import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import trio

from chaoslab.config.times import write_time
from chaoslab.errors import LabError, UsageError
from chaoslab.runtime.processes import supervised
from chaoslab.systems.target.execution_log import reader_of
from chaoslab.target_file.model import ExecutionsLog, Target
from chaoslab.target_file.origins import address_of

_POLL_S = 0.05
_GONE_WITHIN_S = 5.0
_LAST_LINES, _LONGEST_LINE = 15, 4096

_running: dict[object, "Deployment"] = {}


@contextmanager
def started(target: Target) -> Iterator[None]:
    """Keeps the target's server up meanwhile, if its file has `start`. Calls may nest."""
    if not target.start or deployment_of(target):
        yield
        return
    if sys.platform == "win32":
        raise UsageError(f"{target.argument}: `start` needs Linux, macOS or WSL.")
    deployment = _running[target.start] = Deployment(target)
    try:
        commands = "; ".join(map(shlex.join, target.start))
        print(f"Starting {target.redact.excerpt(commands, 300)}", file=sys.stderr)
        try:
            deployment.start()
        except LabError as error:
            raise UsageError(f"{target.argument}: {error}") from None
        yield
    finally:
        deployment.stop()
        del _running[target.start]


def deployment_of(target: Target) -> "Deployment | None":
    """The target's server, while it is `started`."""
    return _running.get(target.start)


class Deployment:
    """The processes of a target's `start`. It is the `Process` that a `restart` kills."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._programs: list[_Program] = []
        self._crashes = 0  # that are in force
        self._stopped = False
        self._lock = threading.Lock()  # a restart that was cancelled may go on in its thread

    def start(self) -> None:
        """Starts every command unless they are up, and waits until every replica listens."""
        with self._lock:
            if self._programs or self._stopped:
                return
            if taken := self._listening():
                # The lab would test that one, and a restart would leave it untouched.
                raise LabError(
                    f"something already listens at {taken[0]}. Stop it, or remove `start`."
                )
            self._programs = [_Program(each, self._target) for each in self._target.start]
            self._wait_until_up()

    def stop(self) -> None:
        self._stopped = True
        with self._lock:
            self._kill()

    async def crash(self) -> None:
        self._crashes += 1
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(self._crash)
        # The next process may begin its log anew, which would hide that work began before.
        if isinstance(log := self._target.executions, ExecutionsLog):
            reader_of(log).refresh()

    async def recover(self) -> None:
        self._crashes -= 1
        if not self._crashes:
            await trio.to_thread.run_sync(self.start, abandon_on_cancel=True)

    async def restore(self) -> None:
        """Brings the server back after a run, which may have ended in the middle of a restart."""
        self._crashes = 1
        await self.recover()

    def _crash(self) -> None:
        with self._lock:
            self._kill()
            deadline = time.monotonic() + _GONE_WITHIN_S
            while alive := self._listening():
                if time.monotonic() > deadline:
                    raise LabError(
                        f"{alive[0]} still listens after `start` was killed, so there was no "
                        "restart. Give a command that runs the server in the foreground, with no "
                        "daemon or container in between."
                    )
                time.sleep(_POLL_S)

    def _kill(self) -> None:
        while self._programs:
            self._programs.pop().kill()

    def _wait_until_up(self) -> None:
        limit = self._target.start_timeout
        deadline = time.monotonic() + limit
        while not self._stopped:
            for program in self._programs:
                if (status := program.exit_status) is not None:
                    raise LabError(f"`start` ended with status {status}.{program.last_words()}")
            listening = self._listening()
            if len(listening) == len(self._target.replicas):
                return
            if time.monotonic() > deadline:
                silent = next(each for each in self._named() if each not in listening)
                raise LabError(
                    f"nothing listened at {silent} within {write_time(limit)} (`start_timeout`). "
                    f"Check the port in `base_url`.{self._programs[-1].last_words()}"
                )
            time.sleep(_POLL_S)

    def _named(self) -> dict[str, str]:
        """Each replica's origin, by a name that is safe to show."""
        names = (self._target.redact(origin) for origin in self._target.replicas)
        if len(self._target.replicas) > 1:
            names = (f"{name} (replica {number})" for number, name in enumerate(names, 1))
        return dict(zip(names, self._target.replicas, strict=True))

    def _listening(self) -> list[str]:
        return [name for name, origin in self._named().items() if _listens(origin)]


def _listens(origin: str) -> bool:
    with suppress(OSError), socket.create_connection(address_of(origin), timeout=1):
        return True
    return False


class _Program:
    """One command, with whatever it starts, and the end of its output."""

    def __init__(self, command: Sequence[str], target: Target) -> None:
        self._redact = target.redact
        self._process = subprocess.Popen(
            supervised(command),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=target.folder,
            start_new_session=True,
        )
        self._lines = deque[bytes](maxlen=_LAST_LINES)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def last_words(self) -> str:
        self._reader.join(0.5)
        lines = [self._redact.excerpt(line.rstrip(), 300) for line in tuple(self._lines)]
        return "".join(["\nIts output ended:" * bool(lines), *(f"\n  {line}" for line in lines)])

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        assert self._process.stdin is not None
        self._process.stdin.close()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            whole = True
            while line := output.readline(_LONGEST_LINE):
                # The rest of a long line is dropped, as it could begin in the middle of a secret.
                self._lines.extend([line] * whole)
                whole = line.endswith(b"\n")
