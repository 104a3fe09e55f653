"""How much a count says about the rate behind it."""

import math
from statistics import NormalDist

from chaoslab_reports.wording import percent

_Z = NormalDist().inv_cdf(0.975)


def interval(count: float, sample: float) -> tuple[float, float]:
    """Wilson's two-sided 95% interval, which stays useful at 0 and at all."""
    if not sample:
        return 0.0, 1.0
    centre = (count + _Z**2 / 2) / (sample + _Z**2)
    reach = _Z * math.sqrt(count * (sample - count) / sample + _Z**2 / 4) / (sample + _Z**2)
    return (centre - reach if count else 0.0), (centre + reach if count < sample else 1.0)


def bound(count: int, sample: int) -> str:
    low, high = interval(count, sample)
    if not count:
        return f"up to {percent(high)}"
    return f"at least {percent(low)}" if count == sample else f"{percent(low)} to {percent(high)}"


def may_be_chance(count: int, sample: int, unharmed_sample: int) -> bool:
    """Whether `count` in one sample and none in another is no clear difference (Fisher, 5%)."""
    return math.comb(sample, count) / math.comb(sample + unharmed_sample, count) >= 0.05
