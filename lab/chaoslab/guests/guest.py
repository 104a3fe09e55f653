"""One guest, kept in step with the lab's clock. To the lab it is some connections and one timer."""

import errno
import math
import os
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from typing import Any, Protocol

import trio

from chaoslab.errors import LabError, UsageError
from chaoslab.guests.idling import Idling
from chaoslab.guests.process import GuestProcess
from chaoslab.runtime.scheduler import Scheduler, Timer
from chaoslab.runtime.streams import CallbackSink, Sink

Handlers = Mapping[str, Callable[..., object]]


class GuestClock(Protocol):
    """A guest's monotonic clock, if that is not simply the lab's."""

    def now(self) -> float: ...

    def deadline(self, due: float) -> float:
        """When, on the lab's clock, a timer will fire that is set for the guest's time `due`."""


class Guest:
    """One life of one copy of a user's code.

    `handlers` take the kinds of message that its role adds, and `on_output` what it prints.
    Some task must be in `run`, which raises whatever ends the guest before `end` does.
    """

    def __init__(
        self,
        process: GuestProcess,
        number: int,
        scheduler: Scheduler,
        seed: str,
        handlers: Handlers,
        on_output: Callable[[str], None],
        options: Mapping[str, object] | None = None,
        clock: GuestClock | None = None,
    ) -> None:
        self._process, self._number, self._scheduler = process, number, scheduler
        self._on_output, self._clock = on_output, clock
        self._handlers: Handlers = {
            "data": self._got_data,
            "close": self._got_close,
            "reset": self._got_reset,
            **handlers,
        }
        self._unsent: list[list[Any]] = []
        self._sinks: dict[int, Sink] = {}  # by connection: for what the guest sends
        self._accepted = count(1)
        self._due = self._wakes_at = math.inf  # in its time, and in the lab's
        self._long_wait = math.inf  # the first of a server's timers that is not just polling
        self._wake = Timer()
        self._paused = False
        self._over = trio.Event()
        self._failure: BaseException | None = None
        self.after_step: Callable[[], None] = lambda: None
        self.idling: Idling | None = None
        self.post("start", seed, dict(options or {}))

    async def run(self) -> None:
        try:
            await self._over.wait()
        finally:
            self._halt()
        if self._failure:
            raise self._failure

    def post(self, *message: object) -> None:
        """Sends a message, in one step with all others of this instant."""
        if not self._over.is_set():
            self._unsent.append(list(message))
            self.follow_clock()

    def accept(self, incoming: Sink) -> Sink:
        """Opens a connection to the guest. It is a `Dial`."""
        connection = next(self._accepted)
        self.post("accept", connection)
        return self.join(connection, incoming)

    def join(self, connection: int, incoming: Sink) -> Sink:
        """Gives `incoming` what the guest sends on a connection, and gives the sink for replies."""
        self._sinks[connection] = incoming
        return CallbackSink(
            partial(self._send_data, connection),
            partial(self._hang_up, connection, "close"),
            lambda error: self._hang_up(connection, "reset", _errno_name(error)),
        )

    def _send_data(self, connection: int, data: bytes) -> None:
        if data and connection in self._sinks:
            self.post("data", connection, data.decode("latin-1"))

    def _hang_up(self, connection: int, how: str, *details: object) -> None:
        if self._sinks.pop(connection, None) is not None:
            self.post(how, connection, *details)

    def pause(self) -> None:
        """Stops stepping it. Messages wait."""
        self._paused = True
        self.follow_clock()

    def resume(self) -> None:
        self._paused = False
        self.follow_clock()

    def follow_clock(self) -> None:
        """Schedules its next step. Call it whenever its clock changes pace."""
        now = self._scheduler.now()
        if self._paused or self._over.is_set():
            at = math.inf
        elif self._unsent:
            at = now
        else:
            at = self._clock.deadline(self._due) if self._clock else self._due
        if at != self._wakes_at:
            self._wake.cancel()
            self._wakes_at = at
            if at < math.inf:
                self._wake = self._scheduler.after(max(0.0, at - now), self._step)

    def catch_up(self) -> None:
        """Takes at once the step that its messages of this instant are waiting for."""
        if self._unsent and self._wake.pending:
            self._wake.cancel()
            self._step()

    def kill(self) -> None:
        """Ends one guest of a process that goes on. None of its code runs again."""
        self.interrupt("kill")
        self.end()

    def interrupt(self, *message: object) -> None:
        """Steps it at once, even if it is paused, with this message in place of any that wait."""
        if not self._over.is_set():
            self._wake.cancel()
            self._unsent = [list(message)]
            self._step()

    def end(self) -> None:
        """Steps it no more, and closes its connections, as the system does for a dead process."""
        self._halt()
        sinks, self._sinks = self._sinks, {}
        for sink in sinks.values():
            sink.close()

    def _halt(self) -> None:
        self._over.set()
        self._wake.cancel()

    def _step(self) -> None:
        """Runs inside the scheduler, where an exception would reach no task."""
        wall = self._scheduler.now()
        now = self._clock.now() if self._clock else wall
        if abs(now - self._due) < 1e-6:
            now = max(now, self._due)  # or rounding could leave its timer a hair in the future
        messages, self._unsent, self._wakes_at = self._unsent, [], math.inf
        try:
            due, answers, output = self._process.step(self._number, now, wall, messages)
            self._due = math.inf if due is None else due
            if answers and answers[0][0] == "long_wait":  # which comes alone
                self._long_wait = answers.pop()[1] or math.inf
            if self.idling:
                spoke = bool(messages or answers)
                self._due = self.idling.next_step(now, self._due, self._long_wait, spoke=spoke)
            if output:
                self._on_output(output)
            self.after_step()
            for kind, *arguments in answers:
                self._handlers[kind](*arguments)
        except (UsageError, LabError, KeyboardInterrupt) as error:
            self._failure = error
            self._halt()
        self.follow_clock()

    def _got_data(self, connection: int, text: str) -> None:
        if (sink := self._sinks.get(connection)) is not None:
            sink.feed(text.encode("latin-1"))

    def _got_close(self, connection: int) -> None:
        if (sink := self._sinks.pop(connection, None)) is not None:
            sink.close()

    def _got_reset(self, connection: int, name: str = "ECONNRESET") -> None:
        if (sink := self._sinks.pop(connection, None)) is not None:
            code = getattr(errno, name)
            sink.reset(OSError(code, os.strerror(code)))


def _errno_name(error: OSError) -> str:
    if error.errno and error.errno in errno.errorcode:
        return errno.errorcode[error.errno]
    if isinstance(error, TimeoutError):
        return "ETIMEDOUT"
    return "ECONNREFUSED" if isinstance(error, ConnectionRefusedError) else "ECONNRESET"
