"""Some of a sweep's points, in as few words as are true of exactly those."""

import math
from collections.abc import Collection

from chaoslab_reports.analysis.sweeps.sweep import Axis, Point, Sweep
from chaoslab_reports.wording import listed

_MOST_NAMED = 3


def where(sweep: Sweep, points: Collection[Point]) -> str:
    if len(points) == len(sweep.points):
        return "throughout"
    chosen = [
        [label for label in axis.labels if any(point[index] == label for point in points)]
        for index, axis in enumerate(sweep.axes)
    ]
    parts = [
        _values(axis, labels)
        for axis, labels in zip(sweep.axes, chosen, strict=True)
        if labels != axis.labels
    ]
    # Values can stand for the points only if every combination of them is meant.
    if math.prod(map(len, chosen)) == len(points) and all(parts):
        return f"at {' with '.join(parts)}"
    return f"at {len(points):,} of {len(sweep.points):,} points"


def _values(axis: Axis, labels: list[str]) -> str:
    first = axis.labels.index(labels[0])
    if axis.amounts and len(labels) > 2 and axis.labels[first : first + len(labels)] == labels:
        return f"{axis.key} {labels[0]} to {labels[-1]}"
    return f"{axis.key} {listed(labels)}" if len(labels) <= _MOST_NAMED else ""
