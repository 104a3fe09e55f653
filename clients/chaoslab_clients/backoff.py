"""How long to wait before trying again."""

from collections.abc import Callable
from random import Random

from chaoslab_clients.platform import Platform
from chaoslab_clients.strategy import BackoffKind

FIRST_S = 1.0
CAP_S = 15.0


class Backoff:
    def __init__(self, kind: BackoffKind, random: Random) -> None:
        self._kind = kind
        self._random = random
        self._ceiling = FIRST_S

    def reset(self) -> None:
        self._ceiling = FIRST_S

    def next_delay(self, retry_after: float = 0.0) -> float:
        if self._kind == "fixed":
            return FIRST_S
        ceiling, self._ceiling = self._ceiling, min(self._ceiling * 2, CAP_S)
        if self._kind == "exponential":
            return ceiling
        if self._kind == "mean-of-jitter":
            return retry_after + ceiling / 2
        # Jitter comes on top of Retry-After, or all who were told the same would return together.
        return retry_after + self._random.uniform(0, ceiling)


class Embargo:
    """The time before which, by `Retry-After`, an operation must send nothing.

    A pause in one retry loop is not enough: coming back, a second tap and a relaunch each start
    another. It is on the wall clock, which goes on while the app is suspended.
    """

    def __init__(
        self,
        kind: BackoffKind,
        platform: Platform,
        until: float = 0.0,
        save: Callable[[float], None] = lambda until: None,
    ) -> None:
        self._kind = kind
        self._platform = platform
        self._until = until
        self._save = save

    def extend(self, retry_after: float) -> None:
        if retry_after and self._kind not in ("fixed", "exponential"):
            self._until = max(self._until, self._platform.clock.wall_time() + retry_after)
            self._save(self._until)

    async def wait(self) -> None:
        clock = self._platform.clock
        while (left := self._until - clock.wall_time()) > 0:
            await clock.sleep(Backoff(self._kind, self._platform.random).next_delay(left))

    async def pause(self, backoff: Backoff, retry_after: float) -> None:
        """Wait after a failure: for the backoff, and for whatever the server has asked."""
        self.extend(retry_after)
        await self._platform.clock.sleep(backoff.next_delay(retry_after))
        await self.wait()
