"""How the strategies in one scenario stand on one metric: which gaps are significant."""

import math
from collections.abc import Iterable, Sequence
from itertools import permutations

from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.analysis.sweep_findings import beats
from chaoslab_reports.analysis.sweeps import reading_of
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import PercentileOf
from chaoslab_reports.checker.run import operations_by_device
from chaoslab_reports.stats.comparison import ALPHA, Margin, compare_unpaired

# A p99 must be a tenth higher to be worse, and so must the devices behind it, up to a second.
_TAIL_MARGIN = Margin(relative=0.1, at_least=0.05)
_TAIL = 0.02  # the share of the slowest devices that is compared
_DEVICE_MARGIN = _TAIL_MARGIN._replace(at_most=1.0)


class Ranking:
    """The readings of one scenario's strategies, and which of them are clearly ahead of which.

    Only those that are conclusive, and whose sample says something of the spread, are compared.
    """

    def __init__(self, row: Sequence[StrategyResult], metric: str) -> None:
        self.metric = METRICS[metric]
        self.results = {result.strategy: result for result in row}
        self.readings = {r.strategy: found for r in row if (found := reading_of(metric, r))}
        self.conclusive = [name for name, each in self.readings.items() if not each.inconclusive]
        self._slowest = {name: self._slowest_by_device(name) for name in self.conclusive}
        self.compared = [
            name
            for name in self.conclusive
            if self.readings[name].estimate.has_band or self._slowest[name]
        ]
        self.gaps = [pair for pair in permutations(self.compared, 2) if self._beats(*pair)]
        self.behind = [name for name in self.compared if any(name == b for _, b in self.gaps)]
        # No two of these can be told apart.
        self.front = [name for name in self.compared if name not in self.behind]

    @property
    def is_clean_split(self) -> bool:
        """Whether every strategy that ran is in front or behind, with a gap between any two."""
        pairs = [(a, b) for a in self.front for b in self.behind]
        whole = len(self.compared) == len(self.results)
        return whole and bool(pairs) and all(pair in self.gaps for pair in pairs)

    def did_harm(self, name: str) -> bool:
        """Whether a strategy did harm that the metric does not count, and so may look good."""
        result, own = self.results[name], self.metric.harm and self.metric.harm.word
        return result.did_harm and any(harm != own for harm in result.tally.harms)

    def labels(self, names: Iterable[str]) -> list[str]:
        return [self.results[name].label for name in names]

    @property
    def gap_within_intervals(self) -> bool:
        """Whether some gap is significant although its two intervals meet."""
        found = {name: each.estimate for name, each in self.readings.items()}
        return not all(beats(self.metric, found[a], found[b]) for a, b in self.gaps)

    def _beats(self, a: str, b: str) -> bool:
        # In a storm the devices share one fate, so their times are no sample of another seed's.
        if self.results[a].stormed and isinstance(self.metric.estimator, PercentileOf):
            return False
        first, second = (self.readings[name].estimate for name in (a, b))
        if beats(self.metric, first, second):
            return True
        tails = self._slowest[a] and self._slowest[b]
        if not (tails and _TAIL_MARGIN.separates(first.value, second.value)):
            return False
        # The interval of a p99 is too wide to show most gaps, so the devices are asked too. The
        # figures chose the pair, so every ordered pair has had its chance of a false gap.
        alpha = ALPHA / math.perm(len(self.compared), 2)
        strata = [(self._slowest[a], self._slowest[b])]
        found = compare_unpaired(
            first.value,
            second.value,
            strata,
            _DEVICE_MARGIN,
            alpha,
            margin_in_test=True,
            tail=_TAIL,
        )
        return found.result == ("worse" if self.metric.higher_is_better else "better")

    def _slowest_by_device(self, name: str) -> list[float]:
        """Each device's longest time, for a percentile in the tail of times that are all known."""
        of, runs = self.metric.estimator, self.results[name].runs
        if not isinstance(of, PercentileOf) or of.rank <= 50:
            return []
        times = [of.pooled(own) for run in runs for own in operations_by_device(run).values()]
        if any(each.unknown for each in times):
            return []
        return [max(each.known) for each in times if each.known]
