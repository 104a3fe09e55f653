"""The guests of this process, and the lock-step with the lab that runs one of them at a time."""

import itertools
import json
import os
import random
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from chaoslab_guest import guards, scheduler

Message = list[Any]

real_getpid = os.getpid

_OUR_FOLDER = os.path.dirname(__file__) + os.sep  # noqa: PTH120
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=repr).encode
_decode = json.JSONDecoder().raw_decode


class Guest:
    """One life of one copy of a user's code."""

    def __init__(self, number: int, seed: str, options: dict[str, Any]) -> None:
        self.number, self.seed, self.options = number, seed, options
        self.now = 0.0  # its monotonic time
        self.wall = 0.0  # seconds since the epoch of the run
        self.ticks = 0  # the microseconds by which reading has put its finer clocks ahead
        self.entropy = random.Random(f"{seed} entropy")  # stands in for the system's
        self.random = random.Random(f"{seed} random")  # the random module's own generator
        self.numbers = itertools.count()  # that its objects hash by
        self.threads = scheduler.Threads(seed)
        self.address: tuple[str, int] | None = None  # the one that it may connect to
        self.network: Any = None  # its `transport.Network`, made on first use
        self.outbox: list[Message] = []
        self.told_long_wait: float | None = None
        # By kind of message. They run between threads, so they must not block.
        self.handlers: dict[str, Callable[..., object]] = {
            "slow": self._slow_down,
            "locate": guards.stop_in_own_code,
        }
        self.waiting: list[Message] = []  # for a handler to be set

    def send(self, message: Message) -> None:
        self.outbox.append(message)

    def deliver(self) -> bool:
        """Hands over each waiting message that has a handler. Says whether there was one."""
        messages, self.waiting = self.waiting, []
        for message in messages:
            handler = self.handlers.get(message[0])
            if handler is None:
                self.waiting.append(message)
            else:
                handler(*message[1:])
        return len(self.waiting) < len(messages)

    def _slow_down(self, seconds: float, write_delay: float = 0.0) -> None:
        self.threads.slowness, self.threads.write_delay = seconds, write_delay
        # So that spells at other times draw other delays, and a hunt meets many orders of events.
        self.threads.random.seed(f"{self.seed} slow at {self.now:.6f}")


guest = Guest(-1, "", {})  # the one that runs; before the first step, a stand-in
epoch = 1_767_225_600.0  # Unix time at 0 s, until the lab says
before_step: list[Callable[[], None]] = []
after_step: list[Callable[[], None]] = []

_guests: dict[int, Guest] = {}
_lab: socket.socket | None = None
_unread = b""
_body: Callable[[Guest], object] | None = None


def current() -> Guest:
    return guest


def started() -> bool:
    """Whether a guest runs. Before that, the process is still being prepared."""
    return guest.number >= 0


def begin(lab: socket.socket, body: Callable[[Guest], object] | None = None) -> None:
    """Joins the lock-step.

    With a `body`, each guest runs it on a thread of its own, and this never returns. Without, it
    returns in the first step, and the calling thread belongs to that step's guest.
    """
    global _lab, _body
    _lab, _body = lab, body
    if body is None:
        scheduler.begin(_take_step(), _exchange, stop)
        return
    scheduler.begin(guest.threads, _exchange, stop)
    while True:
        scheduler.park(None)


def stop(text: str) -> NoReturn:
    """Ends the run, from anywhere, and the user reads `text`. It cannot be caught."""
    with suppress(OSError):
        if _lab is None:
            os.write(2, f"{text}\n".encode(errors="backslashreplace"))
        else:
            _lab.sendall(_line([None, [["stop", text]]]))
    os._exit(2)


def user_traceback(error: BaseException) -> str:
    """An exception as Python prints it, without the frames that only led to the user's code."""
    report = traceback.TracebackException.from_exception(error)
    parts = [report]
    for part in parts:
        frames = [frame for frame in part.stack if not _is_machinery(frame.filename)]
        part.stack = traceback.StackSummary.from_list(frames)
        parts += filter(None, (part.__cause__, part.__context__, *(part.exceptions or ())))
    return "".join(report.format()).rstrip()


def _is_machinery(filename: str) -> bool:
    return filename.startswith((_OUR_FOLDER, "<frozen importlib")) or filename.endswith(
        ("importlib/__init__.py", "asyncio/base_events.py", "asyncio/events.py")
    )


def _exchange(next_timer: float | None) -> "scheduler.Threads":
    """Answers the step whose guest has gone idle, and takes the next."""
    try:
        if guest.waiting and guest.deliver():
            return guest.threads
        if guest.number >= 0:
            for hook in after_step:
                hook()
            due = guest.threads.end_of_long_wait()
            if _body is None and not guest.outbox and due != guest.told_long_wait:
                guest.told_long_wait = due
                guest.send(["long_wait", due])
            answer, guest.outbox = _line([next_timer, guest.outbox]), []
            assert _lab
            _lab.sendall(answer)
        return _take_step()
    except ConnectionError:
        os._exit(0)
    except Exception:  # it must not surface in whichever of the user's threads was last to wait
        stop(f"chaoslab failed in its guest process:\n{traceback.format_exc()}")


def _take_step() -> "scheduler.Threads":
    global guest
    number, now, wall, messages = _decode(_read_line().decode())[0]
    if number not in _guests:
        _, seed, options = messages.pop(0)
        guest = _guests[number] = new = Guest(number, seed, options)
        new.now = new.threads.now = now
        new.wall, new.threads.owner = wall, new
        if body := _body:
            new.threads.spawn(lambda: body(new))
    guest = _guests[number]
    guest.ticks = max(0, guest.ticks - int((now - guest.now) * 1e6))
    guest.now = guest.threads.now = now
    guest.wall = wall
    for hook in before_step:
        hook()
    if ["kill"] in messages:
        guest.threads.kill()
        guest.waiting.clear()
        guest.outbox.clear()
        del _guests[number]
    elif messages:
        guest.waiting += messages
        guest.deliver()
    return guest.threads


def _read_line() -> bytes:
    global _unread
    assert _lab
    parts = [_unread]
    while b"\n" not in parts[-1]:
        parts.append(_lab.recv(1 << 16))
        if not parts[-1]:
            os._exit(0)  # the lab has gone
    line, _, _unread = b"".join(parts).partition(b"\n")
    return line


def _line(value: object) -> bytes:
    return (_encode(value) + "\n").encode()
