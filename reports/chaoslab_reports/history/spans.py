"""Arithmetic on stretches of time."""

import math
from bisect import bisect_left
from collections.abc import Iterable

Span = tuple[float, float]


def merge(spans: Iterable[Span]) -> list[Span]:
    """The same time as sorted spans that do not overlap."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def intersect(first: list[Span], second: list[Span]) -> list[Span]:
    pairs = ((max(a, c), min(b, d)) for a, b in first for c, d in second)
    return [(start, end) for start, end in pairs if start < end]


def subtract(spans: list[Span], gaps: list[Span]) -> list[Span]:
    """The parts of `spans` outside `gaps`, which must be merged."""
    edges = [-math.inf, *(edge for gap in gaps for edge in gap), math.inf]
    return intersect(spans, list(zip(edges[::2], edges[1::2], strict=True)))


def length(spans: Iterable[Span]) -> float:
    return sum(end - start for start, end in spans)


def time_outside(start: float, end: float, spans: list[Span]) -> float:
    """How much of the time from `start` to `end` lies outside the merged `spans`."""
    return max(0.0, end - start - length(intersect([(start, end)], spans)))


def count_within(spans: list[Span], moments: list[float]) -> int:
    """How many of the sorted moments are covered by spans, which must not overlap."""
    return sum(bisect_left(moments, end) - bisect_left(moments, start) for start, end in spans)


def covers(spans: list[Span], moment: float) -> bool:
    return any(start <= moment < end for start, end in spans)
