"""What a sweep says about one metric. A gap is claimed only between intervals that do not meet."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from chaoslab_reports.analysis.sweeps import LEAST_GAP, PointLabels, Region, SweepResults
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import Metric, OverSeeds
from chaoslab_reports.stats.comparison import Margin, compare_estimates
from chaoslab_reports.stats.confidence import Estimate

_MOST_LEADS = 3
_BY_CHANCE = 0.01  # of the points

_Row = dict[str, Estimate]  # by strategy


@dataclass(frozen=True)
class Lead:
    """Strategies that are clearly ahead of all the others at some points."""

    leaders: tuple[str, ...]
    region: Region
    went_wrong: list[str]  # a leader can be cheap or quick because it gave up
    wrong_points: int


@dataclass(frozen=True)
class NoLead:
    """Why nobody leads at some points."""

    reason: Literal["none_clear", "open_ended", "tie", "tie_within_margin"]
    region: Region
    went_wrong: list[str]  # harm is known from one case, long before the bands of its share part


@dataclass(frozen=True)
class Trend:
    """How a lone strategy's figure changes over the points."""

    ends: list[tuple[PointLabels, float]]  # the lowest and highest; none if no two clearly differ
    open_ended: bool
    went_wrong: Region | None  # as for `NoLead`


class SweepFinding:
    """What can be claimed of one metric, and what stands in the way.

    Strategies are compared at the points that are conclusive for all those that have a value.
    """

    def __init__(self, sweep: SweepResults, metric: str) -> None:
        self._sweep, self._metric, self._readings = sweep, METRICS[metric], sweep.readings[metric]
        self.strategies = names = sweep.measured(metric)
        self._clear = {
            point: {name: row[name].estimate for name in names}
            for point, row in self._readings.items()
            if len(row) == len(names) and not any(each.inconclusive for each in row.values())
        }
        self.obstacle, alone = self._obstacle(), len(names) == 1
        self.trend = self._trend() if alone and not self.obstacle else None
        self.leads, self.no_lead = ([], None) if self.obstacle or alone else self._leads()
        self.never = self._nevers()
        empty = [point for point, row in self._readings.items() if not row]
        self.no_value = sweep.region(empty) if empty else None
        # Points that lack a strategy, or are inconclusive for one.
        self.not_compared = len(self._readings) - len(self._clear) - len(empty)

    @property
    def crosses_over(self) -> bool:
        return any(not {*a.leaders} & {*b.leaders} for a, b in combinations(self.leads, 2))

    def _obstacle(self) -> Literal["no_clear_point", "one_seed", "no_band"] | None:
        if not self._clear:
            return "no_clear_point"
        if any(found.has_band for row in self._clear.values() for found in row.values()):
            return None
        seeds = max(len(point.runs) for each in self._sweep.results for point in each.points)
        over_seeds = isinstance(self._metric.estimator, OverSeeds)
        return "one_seed" if over_seeds and seeds == 1 else "no_band"

    def _leads(self) -> tuple[list[Lead], NoLead | None]:
        fewest = {point: self._leaders(row) for point, row in self._clear.items()}
        leads = {
            leaders: [point for point, row in self._clear.items() if self._ahead(leaders, row)]
            for leaders in dict.fromkeys(filter(None, fewest.values()))
        }
        # Among hundreds of points, a few gaps open by chance alone.
        solid = [leaders for leaders in leads if len(leads[leaders]) > _BY_CHANCE * len(fewest)]
        most = sorted(solid, key=lambda leaders: -len(leads[leaders]))[:_MOST_LEADS]
        told = [self._lead(leaders, leads[leaders]) for leaders in leads if leaders in most]
        level = [point for point, leaders in fewest.items() if not leaders]
        # Beside leads it stands for every other point, so it goes if a lead or point is left out.
        complete = len(told) == len(leads) and len(fewest) == len(self._readings)
        return told, self._no_lead(level) if level and (complete or not told) else None

    def _leaders(self, row: _Row) -> tuple[str, ...]:
        """The fewest strategies that a gap sets ahead of all the others."""
        order = sorted(row, key=lambda n: row[n].value, reverse=self._metric.higher_is_better)
        groups = (tuple(name for name in row if name in order[:cut]) for cut in range(1, len(row)))
        return next((group for group in groups if self._ahead(group, row)), ())

    def _ahead(self, leaders: tuple[str, ...], row: _Row) -> bool:
        return all(self._beats(row[a], row[b]) for a in leaders for b in row if b not in leaders)

    def _beats(self, a: Estimate, b: Estimate) -> bool:
        return beats(self._metric, a, b)

    def _lead(self, leaders: tuple[str, ...], points: list[PointLabels]) -> Lead:
        # To lead in operations that went well is not to have given up.
        counts_good = self._metric.counts_operations and self._metric.higher_is_better
        suspects = () if counts_good else leaders
        wrong = [point for point in points if self._went_wrong(suspects, [point])]
        region = self._sweep.region(points)
        return Lead(leaders, region, self._went_wrong(suspects, points), len(wrong))

    def _no_lead(self, points: list[PointLabels]) -> NoLead:
        rows = [self._clear[point].values() for point in points]
        pairs = [(a, b) for row in rows for a in row for b in row]
        region = self._sweep.region(points)
        harmed = self._went_wrong(self.strategies, points) if self._metric.is_share else []
        if any(self._beats(a, b) for a, b in pairs):
            return NoLead("none_clear", region, harmed)
        if _open_ended(found for row in rows for found in row):
            return NoLead("open_ended", region, harmed)
        apart = any(compare_estimates(a, b).significant for a, b in pairs)
        return NoLead("tie_within_margin" if apart else "tie", region, harmed)

    def _trend(self) -> Trend:
        found = {point: row[self.strategies[0]] for point, row in self._clear.items()}
        pairs = (
            [(a, found[a].value), (b, found[b].value)]
            for a in found
            for b in found
            if compare_estimates(found[a], found[b]).result == "better"
        )
        ends = min(pairs, key=lambda pair: (pair[0][1], -pair[1][1]), default=[])
        wrong = [point for point in found if self._went_wrong(self.strategies, [point])]
        region = self._sweep.region(wrong) if wrong and self._metric.is_share else None
        return Trend(ends, _open_ended(found.values()), region)

    def _nevers(self) -> list[tuple[list[str], Region]]:
        """Who reaches "never", and where."""
        alike = defaultdict[tuple[PointLabels, ...], list[str]](list)
        for name in self.strategies:
            own = ((point, row[name]) for point, row in self._readings.items() if name in row)
            never = (at for at, e in own if e.estimate.value == math.inf and not e.inconclusive)
            alike[tuple(never)].append(name)
        return [(names, self._sweep.region(points)) for points, names in alike.items() if points]

    def _went_wrong(self, names: Iterable[str], points: list[PointLabels]) -> list[str]:
        return [name for name in names if any(self._readings[p][name].went_wrong for p in points)]


def beats(metric: Metric, a: Estimate, b: Estimate) -> bool:
    """Whether the first is better by a margin that matters, with intervals that do not meet."""
    margin = Margin(relative=0 if metric.is_share else LEAST_GAP)
    found = compare_estimates(a, b, margin, higher_is_better=metric.higher_is_better)
    return found.result == "better"


def _open_ended(estimates: Iterable[Estimate]) -> bool:
    """Whether a band has no end. Such bands meet whatever the truth is, which shows no tie."""
    return any(found.low < found.high == math.inf for found in estimates)
