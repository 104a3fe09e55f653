"""Trio on a virtual clock, with a seeded scheduler. The one place that uses Trio's internals."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio
import trio._core._run as scheduler
from trio.testing import MockClock

Result = TypeVar("Result")


def run_seeded(main: Callable[[], Awaitable[Result]], seed: int) -> Result:
    """Trio shuffles each batch of tasks; seeded, it does so alike in every process."""
    was_deterministic = scheduler._ALLOW_DETERMINISTIC_SCHEDULING
    scheduler._ALLOW_DETERMINISTIC_SCHEDULING = True  # type: ignore[misc]
    scheduler._r.seed(seed)
    try:
        return trio.run(main, clock=MockClock(autojump_threshold=0))
    finally:
        scheduler._ALLOW_DETERMINISTIC_SCHEDULING = was_deterministic  # type: ignore[misc]
