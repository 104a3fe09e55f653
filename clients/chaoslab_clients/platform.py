"""What an app needs from the device that it runs on."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from random import Random
from typing import Literal, Protocol

EndState = Literal["completed", "failed"]


class Timeout(Protocol):
    def restart(self, seconds: float | None) -> None: ...


class Clock(Protocol):
    """Apps sleep and time out through this alone, so that a device can stop their time."""

    def now(self) -> float: ...

    def wall_time(self) -> float:
        """Unlike `now`, it goes on while the app is suspended."""

    async def sleep(self, seconds: float) -> None: ...

    def timeout(self, seconds: float | None) -> AbstractContextManager[Timeout]:
        """Raises TimeoutError when the time is up. None is no limit."""


class Socket(Protocol):
    @property
    def readable(self) -> bool:
        """Whether `receive` would return at once."""

    def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """b"" once the other end has closed. Raises OSError if the connection broke."""

    def close(self) -> None: ...


class Network(Protocol):
    async def connect(self, origin: str) -> Socket:
        """A new connection. Raises OSError."""


class Storage(Protocol):
    """Text that outlives the app."""

    def save(self, name: str, text: str) -> None: ...

    def remove(self, name: str) -> None: ...

    def saved(self) -> list[str]: ...


class Screen(Protocol):
    def accepted(self, operation: str, job: str) -> None: ...

    def progress(self, operation: str, job: str, progress: float) -> None: ...

    def end(self, operation: str, job: str, state: EndState) -> None: ...

    def error(self, operation: str) -> None:
        """The app has given up, and says so."""


class LogEntry(Protocol):
    def finish(self, result: str, *, ok: bool) -> None: ...


class NetworkLog(Protocol):
    def begin(self, operation: str, route: str) -> LogEntry: ...


@dataclass(frozen=True)
class Platform:
    clock: Clock
    network: Network
    storage: Storage
    screen: Screen
    log: NetworkLog
    random: Random
    browser: bool  # a page in Chromium, and not a native app
