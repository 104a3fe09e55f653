"""A guest process, as the lab sees it: a step is sent, and its answer awaited."""

import codecs
import os
import select
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from chaoslab.errors import UsageError
from chaoslab.guests.program import Program

__all__ = ["EPOCH", "GuestProcess", "Message", "Program"]

Message = list[Any]

EPOCH = 1_767_225_600.0  # the guests' wall clock at 0 s: the start of 2026, UTC

_CHUNK = 1 << 16
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


class GuestProcess:
    """A child process that runs a user's code, one step at a time."""

    def __init__(
        self, program: Program, folder: Path, *, epoch: float = EPOCH, fresh: bool = False
    ) -> None:
        """`fresh` asks for a process that shares nothing, not even addresses, with earlier ones."""
        self.program = program
        self._socket, theirs = socket.socketpair()
        self._output, written = os.pipe()
        try:
            with theirs:
                command = [*program.command(), str(theirs.fileno())]
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=written,
                    stderr=written,
                    cwd=folder,
                    env=program.environment(),
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
        except OSError as error:
            raise UsageError(f"Cannot run {command[0]}: {error.strerror}.") from None
        finally:
            os.close(written)
        self._ended = False
        self._text = codecs.getincrementaldecoder("utf-8")("replace").decode
        os.set_blocking(self._output, False)
        self._poll = select.poll()
        # In this order, so that whatever was printed before an answer is seen with it.
        self._poll.register(self._socket, select.POLLIN)
        self._poll.register(self._output, select.POLLIN)
        settings = {
            "role": program.role,
            "entry": program.entry,
            "path": str(program.path),
            "folder": str(folder),
            "epoch": epoch,
        }
        self._send(settings)

    def step(
        self, guest: int, now: float, wall: float, messages: list[Any]
    ) -> tuple[float | None, list[Message], str]:
        """Runs one guest until it is idle. Gives its next timer, its messages and what it printed.

        Raises UsageError, with the process ended, if the guest stops the run or dies.
        """
        self._send((guest, now, wall, messages))
        answer, output = b"", ""
        while not answer.endswith(b"\n"):
            for descriptor, _ in self._poll.poll():
                if descriptor == self._output:
                    output += self._drain()
                    continue
                chunk = b""
                with suppress(ConnectionError):
                    chunk = self._socket.recv(_CHUNK)
                if not chunk:
                    status = self._process.wait()
                    output += self._drain()
                    self._fail(f"{self.program.entry} ended with status {status}.\n{output}")
                answer += chunk
        timer, replies = _decode(answer)
        for reply in replies:
            if reply[0] == "stop":
                self._fail(reply[1])
        return timer, replies, output

    def kill(self) -> None:
        """Ends the process at once. It may be called again."""
        if self._ended:
            return
        self._ended = True
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._socket.close()
        os.close(self._output)

    def _send(self, line: object) -> None:
        with suppress(ConnectionError):  # the next read finds that it has died
            self._socket.sendall(_encode(line) + b"\n")

    def _drain(self) -> str:
        printed = b""
        with suppress(BlockingIOError):
            while chunk := os.read(self._output, _CHUNK):
                printed += chunk
        return self._text(printed)

    def _fail(self, problem: str) -> NoReturn:
        self.kill()
        raise UsageError(problem.strip())
