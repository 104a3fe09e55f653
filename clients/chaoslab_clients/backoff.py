"""How long to wait before trying again."""

from random import Random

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
