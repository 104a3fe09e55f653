"""The runs of one sweep, arranged by point and strategy."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.estimates import estimate
from chaoslab_reports.history.events import SweepPoint, SweptKey
from chaoslab_reports.stats.confidence import Estimate
from chaoslab_reports.wording import counted

Point = tuple[str, ...]  # a label for each axis


@dataclass(frozen=True)
class Axis:
    key: str
    labels: list[str]
    amounts: list[float] | None  # rising; None unless every value is an amount


class Reading(NamedTuple):
    """One metric of one strategy at one point."""

    estimate: Estimate
    inconclusive: bool
    went_wrong: bool


Readings = dict[Point, dict[str, Reading]]


class SweptCell(Cell):
    """One strategy over a whole sweep. It counts points: a rate over all would describe none."""

    def __init__(self, scenario: str, points: list[Cell]) -> None:
        runs = [run for point in points for run in point.runs]
        super().__init__(scenario, points[0].strategy, runs)
        self.points = points

    @property
    def kinds_differ(self) -> bool:
        return False

    @property
    def least_sample(self) -> int:
        return min(point.least_sample for point in self.points)

    def findings(self, of: str = " of ") -> list[str]:
        wrong = (point for point in self.points if point.standing == "went wrong")
        counts = Counter(harm for point in wrong for harm in point.tally.harms).most_common()
        if unclear := sum(point.standing == "unclear" for point in self.points):
            counts.append(("unclear", unclear))
        whole = counted(len(self.points), "point")
        found = [f"{name} at {count:,}{of}{whole}" for name, count in counts]
        return found or [f"all shown at {len(self.points):,}{of}{whole}"]


class Sweep:
    """A key that has one value in these runs, as after `--point`, is part of the name."""

    def __init__(self, rows: Sequence[list[Cell]], suffix: str = "") -> None:
        places = [place for row in rows if (place := row[0].runs[0].start.point)]
        axes = [_axis(keys) for keys in zip(*(place.keys for place in places), strict=True)]
        self.axes = [axis for axis in axes if len(axis.labels) > 1]
        fixed = ",".join(f"{a.key}={a.labels[0]}" for a in axes if a not in self.axes)
        self.stem = places[0].sweep + suffix
        self.name = f"{places[0].sweep}[{fixed}]{suffix}" if fixed else self.stem
        found = {self._point(place): row for place, row in zip(places, rows, strict=True)}
        self.points = {
            point: {cell.strategy: cell for cell in found[point]}
            for point in sorted(found, key=self.indices)
        }
        self.strategies = list(dict.fromkeys(cell.strategy for row in rows for cell in row))
        self.cells = [
            SweptCell(self.name, [row[name] for row in self.points.values() if name in row])
            for name in self.strategies
        ]
        # A history from a later chaoslab may name a metric that this one lacks.
        self.asked = [metric for metric in places[0].metrics if metric in METRICS]
        readings = {metric: self._read(metric) for metric in self.asked}
        self.readings = {metric: each for metric, each in readings.items() if any(each.values())}

    @property
    def rows(self) -> dict[str, list[Cell]]:
        return {self.place(point): list(row.values()) for point, row in self.points.items()}

    def indices(self, point: Point) -> list[int]:
        return [axis.labels.index(label) for axis, label in zip(self.axes, point, strict=True)]

    def place(self, point: Point) -> str:
        pairs = zip(self.axes, point, strict=True)
        return ", ".join(f"{axis.key}={label}" for axis, label in pairs)

    def _point(self, place: SweepPoint) -> Point:
        labels = {swept.key: swept.label for swept in place.keys}
        return tuple(labels[axis.key] for axis in self.axes)

    def _read(self, metric: str) -> Readings:
        return {
            point: {name: found for name, cell in row.items() if (found := _reading(metric, cell))}
            for point, row in self.points.items()
        }


def _axis(keys: Sequence[SweptKey]) -> Axis:
    values = {swept.label: swept.value for swept in keys}
    amounts = {label: value for label, value in values.items() if value is not None}
    if len(amounts) < len(values):
        return Axis(keys[0].key, list(values), None)
    return Axis(keys[0].key, sorted(amounts, key=amounts.__getitem__), sorted(amounts.values()))


def _reading(metric: str, cell: Cell) -> Reading | None:
    found = estimate(metric, cell.runs)
    if found is None:
        return None
    allowed_for = METRICS[metric].interval_allows_for_undecided
    cut_short = any(
        operation.is_open or operation.awaits_messages
        for run in cell.runs
        for operation in run.operations
    )
    unsure = cut_short and not (allowed_for and found.value < math.inf)
    return Reading(
        found, any(run.in_doubt for run in cell.runs) or unsure, cell.standing == "went wrong"
    )
