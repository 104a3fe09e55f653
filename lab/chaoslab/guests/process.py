"""A guest process, as the lab sees it: a step is sent, and its answer awaited."""

import codecs
import json
import os
import select
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from chaoslab.errors import UsageError
from chaoslab.guests import node
from chaoslab.guests.folder import working_folder
from chaoslab.guests.fork_server import ForkServer
from chaoslab.guests.limits import LOOK_EVERY_S, SCALE_VARIABLE, Exceeded, Limits
from chaoslab.guests.program import Program
from chaoslab.guests.stacks import describe_stack
from chaoslab.runtime.interrupts import raise_if_interrupted

__all__ = ["EPOCH", "GuestProcess", "Message", "Program", "apart"]

Message = list[Any]

EPOCH = 1_767_225_600.0  # the guests' wall clock at 0 s: the start of 2026, UTC

_CHUNK = 1 << 16
_LAST_WORDS = 2000  # characters
_MOST_SERVERS = 6
_STEPS_TO_LOCATE = 200
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(tuple[float | None, list[Message]]).decode

_servers: dict[object, ForkServer] = {}
_is_apart = False


class _Runaway(UsageError):
    """A guest passed a limit."""


@contextmanager
def apart() -> Iterator[None]:
    """Has guest processes come from a second fork server, with addresses and imports of its own."""
    global _is_apart
    before, _is_apart = _is_apart, True
    try:
        yield
    finally:
        _is_apart = before


class GuestProcess:
    """A process that runs a user's code, one step at a time. It starts at its first step."""

    def __init__(self, program: Program, folder: Path) -> None:
        self.program = program
        self._folder, self._is_apart = folder, _is_apart
        self._running: _Running | None = None
        self._ending: BaseException | None = None  # which each of its guests is told

    def step(
        self, guest: int, now: float, wall: float, messages: list[Any]
    ) -> tuple[float | None, list[Message], str]:
        """Runs one guest until it is idle. Gives its next timer, its messages and what it printed.

        Raises UsageError, with the process ended, if it stops the run, dies or passes a limit.
        """
        if self._ending:
            raise self._ending
        try:
            if self._running is None:
                server = _server_for(self.program, self._is_apart)
                self._running = _Running(server, self.program, self._folder)
            return self._running.step(guest, now, wall, messages)
        except BaseException as error:
            self._ending = error
            if self._running:
                self._running.is_reusable = False
            self.kill()
            raise

    def kill(self) -> None:
        """Ends all its guests, and returns once they have gone. It may be called again."""
        self._ending = self._ending or UsageError(f"{self.program.entry} has been stopped.")
        running, self._running = self._running, None
        if running:
            running.close()


def _server_for(program: Program, is_apart: bool) -> ForkServer:
    if sys.platform == "win32":
        raise UsageError(
            f"{program.entry} cannot run on the virtual clock on Windows. Use WSL, Linux or macOS."
        )
    key = (program, is_apart, tuple(os.environ.items()))
    server = _servers.pop(key, None) or _start_server(program)
    _servers[key] = server
    if len(_servers) > _MOST_SERVERS:
        _servers.pop(next(iter(_servers))).close()
    return server


def _start_server(program: Program) -> ForkServer:
    with ExitStack() as on_failure:
        server = on_failure.enter_context(closing(ForkServer(program)))
        # On macOS, a fork is not safe once a library has used the system's frameworks.
        if sys.platform == "linux" and not program.is_javascript:
            with tempfile.TemporaryFile() as notes:
                _rehearse(server, program, notes.fileno())
                server.preload(notes.fileno())
        on_failure.pop_all()
    return server


def _rehearse(server: ForkServer, program: Program, notes: int) -> None:
    """Boots the program once, in a folder of its own, for the server to learn what it imports."""
    options = {"address": "http://rehearsal.invalid", "headers": {}, "storage": {}, "http": "1.1"}
    start = ["start", "rehearsal", options if program.role == "client" else {}]
    with working_folder() as folder, closing(_Running(server, program, folder, notes)) as it:
        try:
            timer, answers, _ = it.step(0, 0.0, 0.0, [start])
            for _ in range(1000):
                if timer is None or program.role == "client" or ["ready"] in answers:
                    return
                timer, answers, _ = it.step(0, timer, timer, [])
        except _Runaway:
            raise
        except UsageError:
            pass  # the first real boot tells of it, if it meets it too


class _Running:
    """A guest process that has started, under watch."""

    def __init__(
        self, server: ForkServer, program: Program, folder: Path, notes: int | None = None
    ) -> None:
        self._server, self._program = server, program
        # Node cannot fork and is slow to start, but it can drop all that a run has left in it.
        self.is_reusable = program.is_javascript
        self._limits = Limits(program.role)
        self._child = server.spawn(folder, notes)
        self._limits.follow(self._child.pid)
        self._text = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._last_words = ""
        self._steps_to_locate = 0 if program.is_javascript else _STEPS_TO_LOCATE
        self._child.socket.setblocking(False)
        self._poll = select.poll()
        # In this order, so that whatever was printed before an answer is seen with it.
        self._poll.register(self._child.socket, select.POLLIN)
        self._poll.register(self._child.output, select.POLLIN)
        settings = {"role": program.role, "entry": program.entry, "path": str(program.path)}
        self._unsent = _encode(settings | {"folder": str(folder), "epoch": EPOCH}) + b"\n"

    def step(
        self, guest: int, now: float, wall: float, messages: list[Any]
    ) -> tuple[float | None, list[Message], str]:
        limits = self._limits
        try:
            sent = messages
            if problem := limits.wakes_too_often:
                if not self._steps_to_locate:
                    raise _Runaway(self._over_limit(problem))
                self._steps_to_locate -= 1
                sent = [*messages, ["locate", self._over_limit(problem)]]
            limits.begin_step()
            self._unsent += _encode((guest, now, wall, sent)) + b"\n"
            answer, output = self._exchange()
            timer, answers = self._read(answer)
            limits.count_step(guest, now, messages, answers)
        except Exceeded as problem:
            raise _Runaway(self._over_limit(str(problem)) + self._whereabouts()) from None
        if limits.is_starting:
            limits.is_starting = self._program.role == "server" and ["ready"] not in answers
        return timer, answers, output

    def close(self) -> None:
        is_kept = False
        try:
            with suppress(UsageError):
                if self.is_reusable and self.step(0, 0.0, 0.0, [["retire"]])[1] == [["reusable"]]:
                    self._server.keep(self._child)
                    is_kept = True
        finally:
            if not is_kept:
                self._child.end()
                self._child.close()

    def _exchange(self) -> tuple[bytes, str]:
        answer: list[bytes] = []
        output: list[str] = []
        self._send()
        while not self._wait(answer, output):
            self._limits.watch()
            raise_if_interrupted()
        self._limits.watch()
        return b"".join(answer), "".join(output)

    def _wait(self, answer: list[bytes], output: list[str]) -> bool:
        """Takes what comes next, if anything soon does. Gives whether the answer is whole."""
        is_whole = False
        for descriptor, events in self._poll.poll(LOOK_EVERY_S * 1000):
            if descriptor == self._child.output:
                output.append(self._drain())
            elif events == select.POLLOUT:
                self._poll.modify(descriptor, select.POLLIN)
                self._send()
            else:
                try:
                    chunk = self._child.socket.recv(_CHUNK)
                except ConnectionError:
                    chunk = b""
                if not chunk:
                    raise UsageError(self._death())
                self._limits.count_sent(len(chunk))
                answer.append(chunk)
                is_whole = chunk.endswith(b"\n")
        return is_whole

    def _send(self) -> None:
        try:
            self._unsent = self._unsent[self._child.socket.send(self._unsent) :]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._unsent = b""  # the next read finds why
        if self._unsent:
            self._poll.modify(self._child.socket, select.POLLIN | select.POLLOUT)

    def _read(self, answer: bytes) -> tuple[float | None, list[Message]]:
        # A thread that is not on the virtual clock may send `stop` right after an answer.
        last = answer[answer.rfind(b"\n", 0, -1) + 1 :]
        try:
            timer, answers = _decode(last)
        except msgspec.DecodeError:
            timer, answers = self._read_loosely(last)
        for message in answers:
            if message[0] == "stop":
                raise UsageError(message[1].strip())
        return timer, answers

    def _read_loosely(self, line: bytes) -> tuple[float | None, list[Message]]:
        """For what Python writes and strict JSON lacks: NaN, and halves of surrogate pairs."""
        try:
            timer, answers = json.loads(line)
        except (ValueError, TypeError):
            raise UsageError(
                f"{self._program.entry} wrote to a descriptor that it did not open: {line[:80]!r}"
            ) from None
        return timer, answers

    def _drain(self) -> str:
        printed = []
        with suppress(BlockingIOError):
            while True:
                chunk = os.read(self._child.output, _CHUNK)
                if not chunk:
                    with suppress(KeyError):
                        self._poll.unregister(self._child.output)
                printed.append(text := self._text(chunk))
                self._last_words = (self._last_words + text)[-_LAST_WORDS:]
                self._limits.count_printed(chunk)
                if len(chunk) < _CHUNK:
                    break
        return "".join(printed)

    def _over_limit(self, problem: str) -> str:
        return (
            f"{self._program.entry} {problem}. If it is meant to, set {SCALE_VARIABLE}=10 for "
            "limits ten times as high."
        )

    def _whereabouts(self) -> str:
        """Its stack, to add to a message. Node prints its own, and ends."""
        if self._program.is_javascript:
            self._last_words = ""
            os.kill(self._child.pid, signal.SIGINT)
            with suppress(Exceeded):
                while select.select([self._child.output], [], [], 2)[0] and self._drain():
                    pass
            frames = node.users_frames(self._last_words)
            return f"\nIt was at:\n{frames}" if frames else ""
        stack = ""
        for _ in range(20):
            os.kill(self._child.pid, signal.SIGVTALRM)
            stack, is_own = describe_stack(self._read_stacks(2))
            if is_own or not stack:
                break
        return f"\nIt was at:\n{stack}" if stack else ""

    def _read_stacks(self, patience_s: float) -> str:
        dump, waiting = b"", select.poll()
        waiting.register(self._child.stacks, select.POLLIN)
        while waiting.poll(50 if dump else patience_s * 1000):
            if not (chunk := os.read(self._child.stacks, _CHUNK)):
                break
            dump += chunk
        return dump.decode(errors="replace")

    def _death(self) -> str:
        status = self._child.end()
        with suppress(Exceeded):
            self._drain()
        stack, _ = describe_stack(self._read_stacks(0))
        said = self._last_words.strip()
        if len(self._last_words) == _LAST_WORDS:
            said = said.partition("\n")[2]  # a secret that is cut in two could not be redacted
        return "".join(
            [
                f"{self._program.entry} {_ending(status)}",
                f"\nIt was at:\n{stack}" if stack else "",
                f"\nIts output ended:\n{said}" if said else "",
            ]
        )


def _ending(status: int | None) -> str:
    if status is None or status == -signal.SIGKILL:
        return "was killed, perhaps for want of memory, or it closed the lab's socket."
    if status == -signal.SIGSYS:
        return (
            "tried to open a connection or to start a program, in compiled code that had signals "
            "blocked, as ZeroMQ and C's system() do. That is outside the virtual clock, and the "
            "call was not made. Use a fake in its place, or the live engine, with `base_url`."
        )
    if status < 0:
        return f"crashed, with signal {-status} ({signal.strsignal(-status)})."
    return f"exited with status {status}."
