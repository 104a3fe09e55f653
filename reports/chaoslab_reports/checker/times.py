"""The metrics that are percentiles of a time, and the times behind each."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from chaoslab_reports.checker.outcomes import Operation


class Times(NamedTuple):
    known: list[float]  # infinite for what never came
    unknown: int  # the run ended too soon to tell


def percentile(values: Sequence[float], rank: int) -> float | None:
    """By nearest rank, so that the answer is always a value that occurred."""
    return sorted(values)[math.ceil(len(values) * rank / 100) - 1] if values else None


def _of_operations(time: Callable[[Operation], float | None]) -> Callable[[Operation], Times]:
    def times(operation: Operation) -> Times:
        if operation.outcome == "undecided":
            return Times([], 1)
        return Times([] if (found := time(operation)) is None else [found], 0)

    return times


_SOURCES: dict[str, Callable[[Operation], Times]] = {
    "wait": _of_operations(lambda operation: operation.wait_s),
    "notice": _of_operations(lambda operation: operation.notice_s),
    "send": lambda operation: Times(list(operation.up.delays), operation.up.awaited),
    "receive": lambda operation: Times(list(operation.down.delays), operation.down.awaited),
}

# Each metric's kind of time, and its rank.
PERCENTILES = {f"{kind}_p{rank}_s": (kind, rank) for kind in _SOURCES for rank in (50, 99)}


def times_of(kind: str, operations: Iterable[Operation]) -> Times:
    each = [_SOURCES[kind](operation) for operation in operations]
    known = [time for times in each for time in times.known]
    return Times(known, sum(times.unknown for times in each))


def sample_of(kind: str, operations: Sequence[Operation]) -> list[float]:
    """What the metric is a percentile of. Whatever had not come by the run's end ranks last."""
    if kind == "notice":  # there is nothing to notice until the job has ended
        return [each.notice_s for each in operations if each.notice_s is not None]
    known, unknown = times_of(kind, operations)
    return known + [math.inf] * unknown
