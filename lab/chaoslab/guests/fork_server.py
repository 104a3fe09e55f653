"""The lab's handles on a fork server, and on the processes that it starts.

`chaoslab_guest.fork_server` is the other end, and describes what they say.
"""

import atexit
import os
import select
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from chaoslab.errors import UsageError
from chaoslab.guests.program import Program
from chaoslab.runtime.interrupts import raise_if_interrupted


class Child:
    """One process: its socket, the pipes for its output and its stacks, and its end."""

    def __init__(self, pid: int, channel: socket.socket, lab: socket.socket, *pipes: int) -> None:
        self.pid, self._channel, self.socket = pid, channel, lab
        self.output, self.stacks = pipes

    def end(self) -> int | None:
        """Kills it, if it lives, and waits until it has gone. Gives its status, if known."""
        with suppress(OSError):
            self._channel.send(b"\n")
        return _read_number(self._channel)

    def has_hung_up(self) -> bool:
        waiting = select.poll()
        waiting.register(self.socket, select.POLLHUP)
        return bool(waiting.poll(0))

    def close(self) -> None:
        self._channel.close()
        self.socket.close()
        os.close(self.output)
        os.close(self.stacks)


class ForkServer:
    """A process that has done what all lives of a program share, and forks them.

    Pool workers that are forked after it has started use it too.
    """

    def __init__(self, program: Program) -> None:
        self._program, self._owner = program, os.getpid()
        self._spares: dict[int, Child] = {}  # by the lab's process, since workers inherit this
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed with the server)
        self._control, theirs = socket.socketpair()
        with theirs:
            command = program.command(theirs.fileno())
            try:
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    env=program.environment(),
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            except OSError as error:
                self._control.close()
                self._log.close()
                raise UsageError(f"Cannot run {command[0]}: {error.strerror}.") from None
        atexit.register(self._stop)

    def spawn(self, folder: Path, notes: int | None = None) -> Child:
        """Starts a process. With a file for `notes`, it is a rehearsal."""
        if (spare := self._spares.get(os.getpid())) and not spare.has_hung_up():
            return self._spares.pop(os.getpid())
        self._end_spare()
        with ExitStack() as given, ExitStack() as kept:
            sockets, pipes, theirs = [], [], []
            for ours, other in (socket.socketpair() for _ in range(2)):
                sockets.append(kept.enter_context(ours))
                theirs.append(other.detach())
            for read, written in (os.pipe() for _ in range(2)):
                os.set_blocking(read, False)
                kept.callback(os.close, read)
                pipes.append(read)
                theirs.append(written)
            theirs.append(os.open(folder, os.O_RDONLY))
            for descriptor in theirs:
                given.callback(os.close, descriptor)
            self._ask(b"g", theirs if notes is None else [*theirs, notes])
            given.close()
            child = Child(self._answer(sockets[0]), sockets[0], sockets[1], *pipes)
            kept.pop_all()
        return child

    def keep(self, child: Child) -> None:
        """Has the next `spawn` give this process, which must be as good as new."""
        self._end_spare()
        self._spares[os.getpid()] = child
        if self._control.fileno() < 0:
            self._end_spare()

    def preload(self, notes: int) -> None:
        """Has it import the libraries that a rehearsal noted."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._ask(b"p", [theirs.fileno(), notes])
            self._answer(ours)

    def close(self) -> None:
        """Lets it end, which it does once its processes have."""
        self._end_spare()
        self._control.close()
        self._log.close()

    def _end_spare(self) -> None:
        if spare := self._spares.pop(os.getpid(), None):
            spare.end()
            spare.close()

    def _ask(self, kind: bytes, descriptors: Sequence[int]) -> None:
        with suppress(ConnectionError):  # no answer will come
            socket.send_fds(self._control, [kind], descriptors)

    def _answer(self, channel: socket.socket) -> int:
        waiting = select.poll()
        waiting.register(channel, select.POLLIN)
        while not waiting.poll(100):
            raise_if_interrupted()
        number = _read_number(channel)
        if number is None:
            size = os.fstat(self._log.fileno()).st_size
            said = os.pread(self._log.fileno(), 4000, max(0, size - 4000)).decode(errors="replace")
            raise UsageError(
                f"The process that starts {self._program.entry} has ended. "
                + (f"It said:\n{said.strip()}" if said else "Was it killed for want of memory?")
            )
        return number

    def _stop(self) -> None:
        if os.getpid() != self._owner:
            return
        self.close()
        try:
            self._process.wait(0.5)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


def _read_number(channel: socket.socket) -> int | None:
    with suppress(OSError, ValueError):
        return int(channel.recv(32))
    return None
