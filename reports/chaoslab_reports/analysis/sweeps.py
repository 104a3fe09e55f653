"""The runs of one sweep, arranged by point and strategy."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.analysis.sweep_keys import key_words, value_words
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.history.events import RunStarted, SweepPoint, SweptKey
from chaoslab_reports.stats.comparison import Margin
from chaoslab_reports.stats.confidence import Estimate

# Without loss the sim gives intervals of no width, and a few bytes would make a lead.
LEAST_GAP = 0.02

PointLabels = tuple[str, ...]  # a label for each axis


@dataclass(frozen=True)
class ResultAxis:
    """A key that a sweep varies, and its values."""

    words: str  # such as "packet loss"
    labels: list[str]  # each value, in words
    amounts: list[float] | None  # rising; None unless every value is an amount


@dataclass(frozen=True)
class Region:
    """Some of a sweep's points."""

    size: int
    out_of: int
    # The values of each axis that bounds it, if it has every combination of them. Otherwise none.
    values: list[tuple[ResultAxis, list[str]]]


class PointReading(NamedTuple):
    """One metric of one strategy at one point."""

    estimate: Estimate
    inconclusive: bool
    went_wrong: bool  # by more than a few missed results


PointReadings = dict[PointLabels, dict[str, PointReading]]


class SweptResult(StrategyResult):
    """One strategy over a whole sweep. It counts points: a rate over all would describe none."""

    def __init__(self, scenario: str, points: list[StrategyResult]) -> None:
        runs = [run for point in points for run in point.runs]
        super().__init__(scenario, points[0].strategy, runs, points[0].label)
        self.points = points

    @property
    def did_harm(self) -> bool:
        return any(point.did_harm for point in self.points)

    @property
    def kinds_differ(self) -> bool:
        return False

    @property
    def least_sample(self) -> int:
        return min(point.least_sample for point in self.points)

    @property
    def harmed_points(self) -> Counter[str]:
        """At how many points each harm was done."""
        return Counter(harm for at in self.points if at.went_wrong for harm in at.tally.harms)


class SweepResults:
    """A sweep's results by point and strategy, and the readings of each metric that it asks for.

    A key that has one value in these runs, as after `--point`, is part of the name.
    """

    def __init__(self, rows: Sequence[list[StrategyResult]], suffix: str = "") -> None:
        places = [place for row in rows if (place := row[0].start.point)]
        columns = zip(*(place.keys for place in places), strict=True)
        axes = {keys[0].key: _axis(keys, rows[0][0].start) for keys in columns}
        self._varied = [key for key, axis in axes.items() if len(axis.labels) > 1]
        self.axes = [axes[key] for key in self._varied]
        fixed = ", ".join(f"{a.words} {a.labels[0]}" for a in axes.values() if a not in self.axes)
        self.stem = places[0].sweep + suffix
        self.name = f"{places[0].sweep} ({fixed}){suffix}" if fixed else self.stem
        found = {self._point(place): row for place, row in zip(places, rows, strict=True)}
        self.points = {
            point: {result.strategy: result for result in found[point]}
            for point in sorted(found, key=self._indices)
        }
        self.strategies = list(dict.fromkeys(result.strategy for row in rows for result in row))
        self.results = [
            SweptResult(self.name, [row[name] for row in self.points.values() if name in row])
            for name in self.strategies
        ]
        self.labels = {result.strategy: result.label for result in self.results}
        # A history from a later chaoslab may name a metric that this one lacks.
        self.asked = [metric for metric in places[0].metrics if metric in METRICS]
        readings = {metric: self._read(metric) for metric in self.asked}
        self.readings = {metric: each for metric, each in readings.items() if any(each.values())}

    @property
    def rows(self) -> dict[str, list[StrategyResult]]:
        return {self.place(point): list(row.values()) for point, row in self.points.items()}

    def all_readings(self, metric: str) -> list[PointReading]:
        return [reading for row in self.readings[metric].values() for reading in row.values()]

    def varies(self, metric: str) -> bool:
        """Whether a chart of the metric would show anything but one level line."""
        readings = self.all_readings(metric)
        values = [each.estimate.value for each in readings]
        marked = len({(each.inconclusive, each.went_wrong) for each in readings}) > 1
        return marked or Margin(relative=LEAST_GAP).separates(min(values), max(values))

    def measured(self, metric: str) -> list[str]:
        """The strategies that have a value at some point."""
        rows = self.readings[metric].values()
        return [name for name in self.strategies if any(name in row for row in rows)]

    def region(self, points: Collection[PointLabels]) -> Region:
        values = [
            (axis, [label for label in axis.labels if any(at[index] == label for at in points)])
            for index, axis in enumerate(self.axes)
        ]
        whole = math.prod(len(labels) for _, labels in values) == len(points)
        bounding = [(axis, labels) for axis, labels in values if labels != axis.labels]
        return Region(len(points), len(self.points), bounding if whole else [])

    def place(self, point: PointLabels) -> str:
        """A point's name."""
        pairs = zip(self.axes, point, strict=True)
        return ", ".join(f"{axis.words} {label}" for axis, label in pairs)

    def _indices(self, point: PointLabels) -> list[int]:
        return [axis.labels.index(label) for axis, label in zip(self.axes, point, strict=True)]

    def _point(self, place: SweepPoint) -> PointLabels:
        return tuple(value_words(swept) for swept in place.keys if swept.key in self._varied)

    def _read(self, metric: str) -> PointReadings:
        return {
            point: {
                name: found for name, result in row.items() if (found := reading_of(metric, result))
            }
            for point, row in self.points.items()
        }


def _axis(keys: Sequence[SweptKey], start: RunStarted) -> ResultAxis:
    words = key_words(keys[0].key, start)
    values = {value_words(swept): swept.value for swept in keys}
    amounts = {label: value for label, value in values.items() if value is not None}
    if len(amounts) < len(values):
        return ResultAxis(words, list(values), None)
    labels = sorted(amounts, key=amounts.__getitem__)
    return ResultAxis(words, labels, sorted(amounts.values()))


def reading_of(metric: str, result: StrategyResult) -> PointReading | None:
    """A result's estimate, and how far it can be trusted. None if there is nothing to measure."""
    found = result.estimate(metric)
    if found is None:
        return None
    allowed_for = METRICS[metric].interval_allows_for_undecided
    cut_short = any(
        operation.is_open or operation.awaits_messages
        for run in result.runs
        for operation in run.operations
    )
    unsure = cut_short and not (allowed_for and found.value < math.inf)
    in_doubt = any(run.in_doubt for run in result.runs)
    return PointReading(found, in_doubt or unsure, result.did_harm)
