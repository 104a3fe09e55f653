"""What an app needs from the device that it runs on."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from random import Random
from typing import Literal, Protocol

from chaoslab_clients.stacks import HttpVersion, Stack

EndState = Literal["completed", "failed"]


class TimeLimitError(TimeoutError):
    """The app's own time limit is up. When TCP gives up, that is a plain TimeoutError."""


class Timeout(Protocol):
    """A running time limit."""

    def restart(self, seconds: float | None) -> None: ...


class Clock(Protocol):
    """The app's time. It sleeps and times out by this alone, so that a device can stop it."""

    def now(self) -> float: ...

    def wall_time(self) -> float:
        """The time of day, which unlike `now` goes on while the app is suspended."""

    async def sleep(self, seconds: float) -> None: ...

    async def running(self) -> None:
        """Waits while it is stopped."""

    def timeout(self, seconds: float | None) -> AbstractContextManager[Timeout]:
        """A time limit, or none, on a block. Raises TimeLimitError when it is up."""


class Socket(Protocol):
    """One connection's bytes."""

    @property
    def readable(self) -> bool:
        """Whether `receive` would return at once."""

    def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """The next bytes, or b"" once the other end has closed. Raises OSError if it broke."""

    def close(self) -> None: ...

    @property
    def delivered(self) -> int:
        """How many of its bytes the other end has acknowledged, if the system says."""
        return 0

    def begin_request(self, stream: int | None) -> None:
        """Notes that the running task sends a request, on that stream if this is HTTP/2."""
        return

    async def wait_for_app(self) -> None:
        """Waits while the app is suspended. On HTTP/2, `receive` waits only for the stack."""
        return

    def note_resend(self) -> None:
        """Notes that the stack will send the running task's request again, unknown to the app."""
        return


class Connector(Protocol):
    """The app's way onto the network."""

    async def connect(self, origin: str) -> Socket:
        """A new connection. Raises OSError."""


class Storage(Protocol):
    """Text that outlives the app."""

    def save(self, name: str, text: str) -> None: ...

    def remove(self, name: str) -> None: ...

    def saved(self) -> list[str]: ...


class Screen(Protocol):
    """What the person is shown."""

    def accepted(self, operation: str, job: str) -> None: ...

    def progress(self, operation: str, job: str, progress: float) -> None: ...

    def end(self, operation: str, job: str, state: EndState) -> None: ...

    def error(self, operation: str) -> None:
        """Shows that the app has given up."""


class LogEntry(Protocol):
    """A request or stream that has begun."""

    def finish(self, result: str, *, ok: bool, timed_out: bool = False) -> None: ...


class Tasks(Protocol):
    """Where an app starts its tasks, which end with it. A Trio nursery is one."""

    def start_soon(self, async_fn: Callable[[], Awaitable[object]], /) -> None: ...


class NetworkLog(Protocol):
    """The record of every try at a request or stream."""

    def begin(self, operation: str, route: str) -> LogEntry: ...

    def reader_stopped(self, operation: str) -> None:
        """Notes that the stack's stream reader will not reconnect."""


@dataclass(frozen=True, slots=True)
class Platform:
    """All that a device gives to its app."""

    clock: Clock  # for the app's own timers, which a hidden tab throttles
    stack_clock: Clock  # for those of the HTTP stack and of EventSource, which it does not
    network: Connector
    storage: Storage
    screen: Screen
    log: NetworkLog
    random: Random
    stack: Stack
    http: HttpVersion = "1.1"  # what the stack and the gateway agree on

    @property
    def browser(self) -> bool:
        """Whether the app is a page, and not a native app."""
        return self.stack.browser
