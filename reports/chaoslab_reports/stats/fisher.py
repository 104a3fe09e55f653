"""How likely chance alone is to make one set of devices look this much worse than another.

The test is Fisher's, on the devices at or above a cut. It is exact for any distribution, for
ties, for "never", and for sets of very different sizes.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_NEGLIGIBLE = 1e-18


class Stratum(NamedTuple):
    """Values of devices that are alike but for the side that they are on. Higher is worse."""

    before: list[float]
    after: list[float]


def chance_of_worse(strata: Sequence[Stratum]) -> float:
    """A one-sided p-value."""
    strata = [stratum for stratum in strata if stratum.before and stratum.after]
    pooled = sorted((v for before, after in strata for v in before + after), reverse=True)
    above_least = [value for value in pooled if value > pooled[-1]]
    if not above_least:
        return 1.0
    # One cut for a change in most devices, and two for a change in the slowest few. They depend
    # on the pooled values alone, so paying once for each keeps the test exact.
    sizes = (sum(len(stratum.after) for stratum in strata), len(pooled) // 5, len(pooled) // 16)
    cuts = {above_least[min(size, len(above_least)) - 1] for size in sizes if size}
    return min(1.0, len(cuts) * min(_tail(strata, cut) for cut in cuts))


def least_chance(sizes: Iterable[tuple[int, int]]) -> float:
    """What `chance_of_worse` gives if every device goes from sound to harmed."""
    return math.exp(-sum(_log_choose(before + after, after) for before, after in sizes))


def _tail(strata: Sequence[Stratum], cut: float) -> float:
    """The chance that as many of the values that reach the cut fall on the `after` side."""
    seen = 0
    totals = {0: 1.0}
    for before, after in strata:
        high_after = sum(value >= cut for value in after)
        high = high_after + sum(value >= cut for value in before)
        seen += high_after
        summed = defaultdict[int, float](float)
        for count, chance in _hypergeometric(len(before), len(after), high):
            for total, so_far in totals.items():
                summed[total + count] += so_far * chance
        totals = {total: chance for total, chance in summed.items() if chance > _NEGLIGIBLE}
    return sum(chance for total, chance in totals.items() if total >= seen)


def _hypergeometric(before: int, after: int, high: int) -> Iterable[tuple[int, float]]:
    ways = _log_choose(before + after, high)
    for count in range(max(0, high - before), min(high, after) + 1):
        chance = math.exp(_log_choose(after, count) + _log_choose(before, high - count) - ways)
        if chance > _NEGLIGIBLE:
            yield count, chance


def _log_choose(size: int, count: int) -> float:
    return math.lgamma(size + 1) - math.lgamma(count + 1) - math.lgamma(size - count + 1)
