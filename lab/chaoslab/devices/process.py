"""One life of an app: its storage, screen and network log, all of which a kill takes away."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal

from chaoslab.network.exposure import ConnectionUse
from chaoslab.runtime.recorder import Recorder
from chaoslab_reports.history.events import (
    TIMED_OUT,
    Accepted,
    Attempted,
    DeadConnection,
    EndShown,
    EndState,
    ProgressShown,
    ReaderStopped,
    Stall,
)


class LogEntry:
    """One request or stream, and what befell the connections that it used."""

    __slots__ = (
        "_process", "_resent_at", "_stack_timed_out_at", "_uses", "operation", "route",
        "started_at",
    )  # fmt: skip

    def __init__(self, process: "AppProcess", operation: str, route: str) -> None:
        self._process = process
        self.operation = operation
        self.route = route
        self.started_at = process.recorder.now()
        self._uses: list[tuple[ConnectionUse, float]] = []  # each from then until the next
        self._resent_at: tuple[float, ...] = ()
        self._stack_timed_out_at: float | None = None

    @property
    def is_open(self) -> bool:
        return self._process.open_entries.get(self, False)

    def use(self, connection: ConnectionUse, since: float | None = None) -> None:
        if not self._uses or self._uses[-1][0] is not connection:
            self._uses.append(
                (connection, self._process.recorder.now() if since is None else since)
            )

    def forget(self) -> None:
        """Ends it with no record."""
        self._process.open_entries.pop(self, None)

    def note_resend(self) -> None:
        self._resent_at += (self._process.recorder.now(),)

    def note_stack_timeout(self) -> None:
        self._stack_timed_out_at = self._process.recorder.now()

    def finish(self, result: str, *, ok: bool, timed_out: bool = False) -> None:
        process = self._process
        if process.open_entries.pop(self, False):
            at, result = process.recorder.now(), TIMED_OUT if timed_out else result
            dead: tuple[DeadConnection, ...] = ()
            stalls: tuple[Stall, ...] = ()
            until = at
            for connection, since in reversed(self._uses):
                if (death := connection.death) and death.at < until:
                    dead = (DeadConnection(death.at, death.fault, since, until), *dead)
                if connection.stalls:
                    stalls = (*connection.stalls_between(since, until), *stalls)
                until = since
            by_stack = timed_out and self._stack_timed_out_at == at
            seen = (self.operation, self.route, self.started_at, result, ok)
            process.recorder.add(Attempted(at, *seen, dead, stalls, self._resent_at, by_stack))
            self._uses.clear()


# What the running task of an app is asking for. Its sockets read this, so the app need not tell.
CURRENT_EXCHANGE = ContextVar[LogEntry | None]("exchange", default=None)


def note_stack_timeout() -> None:
    """Notes that one of the stack's own time limits is up, for the running task's request."""
    if entry := CURRENT_EXCHANGE.get():
        entry.note_stack_timeout()


class AppProcess:
    """An app's storage, screen and network log, which write what it does to the history."""

    __slots__ = ("_alive", "_disk", "_on_accepted", "_on_end_shown", "open_entries", "recorder")

    def __init__(
        self,
        recorder: Recorder,
        disk: dict[str, str],
        on_accepted: Callable[[], None],
        on_end_shown: Callable[[str], None],
    ) -> None:
        self.recorder = recorder
        self.open_entries: dict[LogEntry, bool] = {}
        self._disk = disk
        self._on_accepted = on_accepted
        self._on_end_shown = on_end_shown
        self._alive = True

    def cut_off(self, reason: str) -> None:
        """Ends the process.

        Nothing that the app's clean-up code does from now on has any effect.
        """
        for entry in list(self.open_entries):
            entry.finish(reason, ok=True)
        self._alive = False
        self._disk = {}

    def save(self, name: str, text: str) -> None:
        self._disk[name] = text

    def remove(self, name: str) -> None:
        self._disk.pop(name, None)

    def saved(self) -> list[str]:
        return list(self._disk.values())

    def open(self, operation: str, route: str) -> LogEntry:
        entry = LogEntry(self, operation, route)
        self.open_entries[entry] = self._alive
        return entry

    def begin(self, operation: str, route: str) -> LogEntry:
        """Opens the entry for what the running task is about to ask."""
        entry = self.open(operation, route)
        CURRENT_EXCHANGE.set(entry)
        return entry

    def reader_stopped(self, operation: str) -> None:
        if self._alive:
            self.recorder.add(ReaderStopped(self.recorder.now(), operation))

    def accepted(self, operation: str, job: str) -> None:
        if self._alive:
            self.recorder.add(Accepted(self.recorder.now(), operation, job))
            self._on_accepted()

    def progress(self, operation: str, job: str, progress: float) -> None:
        if self._alive:
            self.recorder.add(ProgressShown(self.recorder.now(), operation, job, progress))

    def end(self, operation: str, job: str | None, state: EndState) -> None:
        self._show_end(operation, state, job)

    def error(self, operation: str) -> None:
        self._show_end(operation, "error", None)

    def _show_end(
        self, operation: str, state: EndState | Literal["error"], job: str | None
    ) -> None:
        if self._alive:
            self.recorder.add(EndShown(self.recorder.now(), operation, state, job))
            self._on_end_shown(operation)
