"""The one rule for "is A worse than B".

A is worse if its figure is worse by at least a margin, and the gap is significant. The test is
Fisher's exact test within strata, which holds for any distribution, for ties, for "never" and for
samples of very different sizes. Pairs are strata of two, and then it is the sign test. Figures
that come as confidence intervals differ significantly only if those do not overlap.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from chaoslab_reports.stats.confidence import Estimate, log_choose

Direction = Literal["worse", "better"]
Stratum = tuple[Sequence[float], Sequence[float]]  # values of A and of B, from like devices

ALPHA = 0.05  # the chance of a false "worse"; that of a false "better" is the same
_NEGLIGIBLE = 1e-18
_LEAST_TAIL = 12  # values; fewer could not be significant among several pairs


class Margin(NamedTuple):
    """The least gap that matters: `absolute` plus `relative` of the smaller figure, in limits."""

    relative: float = 0.0
    absolute: float = 0.0
    at_least: float = 0.0
    at_most: float = math.inf

    def above(self, figure: float) -> float:
        """The least figure that is higher by the margin."""
        if math.isinf(figure):
            return figure
        gap = self.absolute + self.relative * abs(figure)
        return figure + min(max(gap, self.at_least), self.at_most)

    def separates(self, a: float, b: float) -> bool:
        low, high = sorted((a, b))
        return _rounded(high) > _rounded(low) and _rounded(high) >= _rounded(self.above(low))


NO_MARGIN = Margin()


class Comparison(NamedTuple):
    """How A stands against B, with the evidence."""

    a: float
    b: float
    looks: Direction | None = None  # by the figures alone; None if they are within the margin
    significant: bool = False
    p_value: float | None = None  # one-sided, the way that it looks; None if no test was run

    @property
    def result(self) -> Direction | Literal["not significant", "within the margin"]:
        if self.looks is None:
            return "within the margin"
        return self.looks if self.significant else "not significant"


class _Table(NamedTuple):
    """One stratum's 2x2 table: on each side, how many values are high, and of how many."""

    high_a: int
    size_a: int
    high_b: int
    size_b: int


def compare_paired(
    a: Sequence[float], b: Sequence[float], margin: Margin = NO_MARGIN, alpha: float = ALPHA
) -> Comparison:
    """Compares the means of finite values, of which `a[i]` and `b[i]` met the same plan.

    Higher is worse. A pair whose gap is under a tenth of the margin has no vote, or changes too
    small to matter could outvote those that do.
    """
    means = fmean(a), fmean(b)
    slight = (margin.above(min(means)) - min(means)) / 10
    gaps = [x - y for x, y in zip(a, b, strict=True) if abs(x - y) > slight]

    def test(sign: int) -> float:
        return _fisher(_Table(sign * gap > 0, 1, sign * gap < 0, 1) for gap in gaps)

    return _decide(*means, margin, alpha, test)


def compare_unpaired(
    a: float,
    b: float,
    strata: Sequence[Stratum],
    margin: Margin = NO_MARGIN,
    alpha: float = ALPHA,
    *,
    margin_in_test: bool = False,
    tail: float | None = None,
) -> Comparison:
    """Compares two figures, such as means or percentiles, by the values of the devices behind them.

    Higher is worse. With `margin_in_test`, the values must differ by the margin too, so that
    jitter which is slight but steady lends no weight to an outlier. For a high percentile, `tail`
    is the share of the values to look at.
    """

    def test(sign: int) -> float:
        raised = (margin if margin_in_test else NO_MARGIN).above
        sides = (stratum[::sign] for stratum in strata)
        return p_value_of_higher([(high, [*map(raised, low)]) for high, low in sides], tail)

    return _decide(a, b, margin, alpha, test)


def compare_counts(a: tuple[int, int], b: tuple[int, int], alpha: float = ALPHA) -> Comparison:
    """The unpaired form for two rates of harm, each given as a count and its sample's size."""

    def test(sign: int) -> float:
        return _fisher([_Table(*a, *b) if sign > 0 else _Table(*b, *a)])

    return _decide(a[0] / max(1, a[1]), b[0] / max(1, b[1]), NO_MARGIN, alpha, test)


def compare_estimates(
    a: Estimate, b: Estimate, margin: Margin = NO_MARGIN, *, higher_is_better: bool = False
) -> Comparison:
    """The unpaired form for figures that come with their confidence intervals.

    It is the most cautious, and the one that allows for undecided operations, as those do.
    """
    if not margin.separates(a.value, b.value):
        return Comparison(a.value, b.value)
    looks: Direction = "worse" if (a.value > b.value) != higher_is_better else "better"
    return Comparison(a.value, b.value, looks, a.high < b.low or b.high < a.low)


def can_be_significant(sizes: Iterable[tuple[int, int]], alpha: float) -> bool:
    """Whether strata of these sizes could show anything, were all of A harmed and none of B."""
    return _is_significant(math.exp(-sum(log_choose(a + b, a) for a, b in sizes)), alpha)


def p_value_of_higher(strata: Sequence[Stratum], tail: float | None = None) -> float:
    """How likely chance alone is to put as many of the high values on A's side."""
    strata = [([*map(_rounded, a)], [*map(_rounded, b)]) for a, b in strata if a and b]
    pooled = sorted((value for a, b in strata for value in (*a, *b)), reverse=True)
    above_least = [value for value in pooled if value > pooled[-1]]
    if not above_least:
        return 1.0
    # One cut for a change in most devices, and two for a change in the slowest few. They depend
    # on the pooled values alone, so paying once for each keeps the test exact.
    sizes = [sum(len(a) for a, _ in strata), len(pooled) // 5, len(pooled) // 16]
    if tail is not None:
        sizes = [min(sizes[0], max(_LEAST_TAIL, round(tail * len(pooled))))]
    cuts = {above_least[min(size, len(above_least)) - 1] for size in sizes if size}

    def table(a: Sequence[float], b: Sequence[float], cut: float) -> _Table:
        return _Table(sum(x >= cut for x in a), len(a), sum(x >= cut for x in b), len(b))

    least = min(_fisher(table(a, b, cut) for a, b in strata) for cut in cuts)
    return min(1.0, len(cuts) * least)


def _decide(
    a: float, b: float, margin: Margin, alpha: float, test: Callable[[int], float]
) -> Comparison:
    """Applies the margin, and then the test.

    `test` gives the p-value of A's being higher for 1, and of its being lower for -1.
    """
    if not margin.separates(a, b):
        return Comparison(a, b)
    p_value = test(1 if a > b else -1)
    looks: Direction = "worse" if a > b else "better"
    return Comparison(a, b, looks, _is_significant(p_value, alpha), p_value)


def _is_significant(p_value: float, alpha: float) -> bool:
    return p_value <= alpha * (1 + 1e-9)  # 3 of 3 against 0 of 3 is 5% exactly, but for rounding


def _rounded(value: float) -> float:
    """Rounds to six places, so that the last bits of a float cannot break a tie."""
    return round(value, 6)


def _fisher(tables: Iterable[_Table]) -> float:
    """The chance that, over all the tables, as many of the high values fall on A's side."""
    seen = 0
    totals = {0: 1.0}
    for high_a, size_a, high_b, size_b in tables:
        seen += high_a
        high = high_a + high_b
        ways = log_choose(size_a + size_b, high)
        summed = defaultdict[int, float](float)
        for count in range(max(0, high - size_b), min(high, size_a) + 1):
            chance = math.exp(log_choose(size_a, count) + log_choose(size_b, high - count) - ways)
            for total, so_far in totals.items() if chance > _NEGLIGIBLE else ():
                summed[total + count] += so_far * chance
        totals = {total: chance for total, chance in summed.items() if chance > _NEGLIGIBLE}
    return min(1.0, sum(chance for total, chance in totals.items() if total >= seen))
