"""The delays between the tries of a retry loop: their settings, their names and their words."""

from dataclasses import dataclass
from random import Random
from typing import Literal

# "full" draws from zero up to the delay, and "mean" is half of it. A share draws that far to each
# side of the delay, and the cap comes after that.
Jitter = Literal["none", "full", "mean"] | float


@dataclass(frozen=True, kw_only=True)
class BackoffPolicy:
    """How the delays grow. Times are in seconds."""

    first: float = 1.0
    cap: float = 15.0
    factor: float = 2.0
    jitter: Jitter = "full"
    retry_after: bool = True  # it obeys that header

    @property
    def name(self) -> str | None:
        return next((name for name, each in BACKOFFS.items() if each == self), None)

    @property
    def words(self) -> str:
        if self.name:
            return f"{self.name} backoff"
        if self.factor == 1 or self.first == self.cap:
            growth = f"a steady backoff of {self.first:g} s"
        else:
            growth = f"backoff from {self.first:g} s, times {self.factor:g}, up to {self.cap:g} s"
        if isinstance(self.jitter, str):
            jitter = {"none": "no", "full": "full", "mean": "the mean of"}[self.jitter]
        else:
            jitter = f"±{self.jitter * 100:g}%"
        return f"{growth}, with {jitter} jitter" + ", ignoring Retry-After" * (not self.retry_after)


FIXED = BackoffPolicy(cap=1.0, jitter="none", retry_after=False)  # an app that does not back off
FULL_JITTER = BackoffPolicy()
BACKOFFS = {
    "full-jitter": FULL_JITTER,
    "mean-of-jitter": BackoffPolicy(jitter="mean"),
    "exponential": BackoffPolicy(jitter="none", retry_after=False),
    "fixed": FIXED,
}


class Backoff:
    """The growing delays of one retry loop."""

    __slots__ = ("_policy", "_random", "_uncapped")

    def __init__(self, policy: BackoffPolicy, random: Random) -> None:
        self._policy = policy
        self._random = random
        self._uncapped = policy.first

    def reset(self) -> None:
        self._uncapped = self._policy.first

    def next_delay(self, retry_after: float = 0.0) -> float:
        # It comes on top of Retry-After, or all who were told the same would return together.
        delay = self._jittered(self._uncapped)
        self._uncapped = min(self._uncapped * self._policy.factor, 1e30)  # never infinite
        return retry_after + delay if self._policy.retry_after else delay

    def _jittered(self, uncapped: float) -> float:
        jitter, cap = self._policy.jitter, self._policy.cap
        if not isinstance(jitter, str):
            return min(uncapped * self._random.uniform(1 - jitter, 1 + jitter), cap)
        ceiling = min(uncapped, cap)
        if jitter == "full":
            return self._random.uniform(0, ceiling)
        return ceiling / 2 if jitter == "mean" else ceiling
