"""How much time, memory and output a guest process may take before the run is stopped.

A loaded machine must not change a result. So a process is judged by the CPU time that it uses, and
by the time in which it asks for none, and never by how long a step takes.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from chaoslab.errors import UsageError

SCALE_VARIABLE = "CHAOSLAB_CODE_LIMITS"  # a factor on each limit
LOOK_EVERY_S = 0.1

_STEP_CPU_S = 10
_START_CPU_S = 60
_BLOCKED_S = 10
_MEMORY = 2e9
_OUTPUT = 64e6
_LINE = 100  # what a line of output counts as at least: the lab keeps more than its bytes
_SENT_AT_ONCE = 100e6
_SENT = 1e9
_CONNECTIONS_AT_ONCE = 1000
# Steps with no input. A guest earns some each second, and more for each connection that it has
# had, until it has been silent for a while.
_WAKES = 100_000
_WAKES_A_SECOND = {"server": 2000, "client": 100}  # Gradio polls each millisecond
_WAKES_FOR_A_CONNECTION = 100
_SILENCE_S = 600


class Exceeded(Exception):
    """A limit was passed. The text follows the program's name in a message."""


class Limits:
    """What one process has used of them."""

    def __init__(self, role: str) -> None:
        self._pid, self._scale = 0, _scale()
        self._wakes_a_second = _WAKES_A_SECOND[role]
        self._process: Any = None
        self._look_at = time.monotonic() + LOOK_EVERY_S
        self._cpu_s = self._cpu_before_step_s = self._blocked_s = 0.0
        self._step_was_seen = False
        self._printed = self._sent = self._sent_before_step = 0
        self._wakes_left = _WAKES * self._scale
        self._guests: dict[int, _Activity] = {}
        self.is_starting = True

    def follow(self, pid: int) -> None:
        self._pid = pid

    def begin_step(self) -> None:
        self._step_was_seen, self._sent_before_step = False, self._sent

    def watch(self) -> None:
        """Looks at the process, if it is time to."""
        if time.monotonic() < self._look_at:
            return
        import psutil  # type: ignore[import-untyped]

        self._look_at = time.monotonic() + LOOK_EVERY_S
        try:
            self._process = self._process or psutil.Process(self._pid)
            cpu_s, memory = sum(self._process.cpu_times()[:2]), self._process.memory_info().rss
        except psutil.Error:
            return  # its socket tells of its death
        if memory > (most := _MEMORY * self._scale):
            raise Exceeded(f"uses more than {_size(most)} of memory")
        used_s, self._cpu_s = cpu_s - self._cpu_s, cpu_s
        if not self._step_was_seen:
            self._step_was_seen, self._cpu_before_step_s, self._blocked_s = True, cpu_s, 0.0
            return
        most = (_START_CPU_S if self.is_starting else _STEP_CPU_S) * self._scale
        if cpu_s - self._cpu_before_step_s > most:
            when = "while it starts" if self.is_starting else "without waiting for anything"
            raise Exceeded(f"spins: it has used {most:g} s of CPU time {when}")
        # Looks are counted, so that a laptop's sleep is not.
        if used_s < LOOK_EVERY_S / 2 and not self._wants_to_run(used_s):
            self._blocked_s += LOOK_EVERY_S
        if self._blocked_s > (most := _BLOCKED_S * self._scale):
            raise Exceeded(
                f"hangs: it has waited {most:g} s of real time for something that is not on the "
                "virtual clock, such as a pipe, or a lock or a sleep in compiled code"
            )

    def count_printed(self, output: bytes) -> None:
        self._printed += max(len(output), _LINE * output.count(b"\n"))
        if self._printed > (most := _OUTPUT * self._scale):
            raise Exceeded(
                f"floods its output: it has printed more than {_size(most)}, "
                f"or {most / _LINE:,.0f} lines"
            )

    def count_sent(self, size: int) -> None:
        self._sent += size
        if self._sent - self._sent_before_step > (most := _SENT_AT_ONCE * self._scale):
            raise Exceeded(f"floods its connections: it has sent {_size(most)} at one instant")
        if self._sent > (most := _SENT * self._scale):
            raise Exceeded(f"floods its connections: it has sent more than {_size(most)}")

    def count_step(self, guest: int, now: float, given: list[Any], answered: list[Any]) -> None:
        activity = self._guests.get(guest) or self._guests.setdefault(guest, _Activity(now))
        if given or answered:
            activity.spoke_at = now
            opened = sum(message[0] == "connect" for message in answered)
            if opened > (most := _CONNECTIONS_AT_ONCE * self._scale):
                raise Exceeded(f"opens more than {most:,.0f} connections at one instant")
            activity.connections += sum(message[0] in ("accept", "opened") for message in given)
        if not given:
            connections = activity.connections if now - activity.spoke_at < _SILENCE_S else 0
            rate = self._wakes_a_second + connections * _WAKES_FOR_A_CONNECTION
            earned = (now - activity.woke_at) * rate * self._scale
            self._wakes_left = min(self._wakes_left + earned, _WAKES * self._scale) - 1
            activity.woke_at = now

    @property
    def wakes_too_often(self) -> str | None:
        """The problem, if its timers are so dense that the run does not get on."""
        if self._wakes_left >= 0:
            return None
        return (
            "has timers so dense that the run does not get on: it keeps waking more than "
            f"{self._wakes_a_second * self._scale:,.0f} times a second. Wait for an event, or poll "
            "less often"
        )

    def _wants_to_run(self, used_s: float) -> bool:
        """Whether any of its threads is waiting for a core, or for the disk, or has been paused."""
        states = []
        for thread in Path(f"/proc/{self._pid}/task").glob("*/stat"):
            with suppress(OSError):
                states.append(thread.read_bytes().rpartition(b") ")[2][:1])
        return any(state != b"S" for state in states) if states else used_s > LOOK_EVERY_S / 100


class _Activity:
    __slots__ = ("connections", "spoke_at", "woke_at")

    def __init__(self, now: float) -> None:
        self.connections, self.spoke_at, self.woke_at = 0, now, now


def _scale() -> float:
    text = os.environ.get(SCALE_VARIABLE) or "1"
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise UsageError(f"{SCALE_VARIABLE} must be a number above 0, such as 10, but is {text!r}.")


def _size(size: float) -> str:
    return f"{size / 1e9:g} GB" if size >= 1e9 else f"{size / 1e6:g} MB"
