"""Counts the requests of each whole second, which is what `capacity` limits."""

from collections.abc import Callable
from typing import Protocol


class RequestCounter(Protocol):
    """Numbers requests within their second. Gateways that share a capacity share the count."""

    def count(self, second: int, then: Callable[[int], None]) -> None:
        """Calls `then`, now or shortly, with the request's place in that second, from 1."""


class OwnCounter:
    """The counter of a gateway that has the whole run."""

    def __init__(self) -> None:
        self._second = self._requests = 0

    def count(self, second: int, then: Callable[[int], None]) -> None:
        if second != self._second:
            self._second, self._requests = second, 0
        self._requests += 1
        then(self._requests)
