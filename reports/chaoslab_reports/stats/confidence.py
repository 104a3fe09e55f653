"""Two-sided 95% confidence intervals for a share, a mean and a percentile.

A device's operations and messages share its link, so the device is what is sampled.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

from chaoslab_reports.wording import percent

Part = tuple[float, float]  # one device's or seed's amount, and what that is out of

_TAIL = 0.025
_Z = NormalDist().inv_cdf(1 - _TAIL)
P99_BOUNDED_FROM = math.ceil(math.log(_TAIL, 0.99))  # devices
_FIRST_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447)


class Estimate(NamedTuple):
    """A figure and its interval. An infinite `value` is "never"; an infinite `high`, no bound."""

    value: float
    low: float
    high: float

    @property
    def has_band(self) -> bool:
        """Whether the sample says anything of the spread, which a peak from one seed does not."""
        return self.low > 0 or self.high < math.inf


def total(parts: Iterable[Part]) -> Part:
    """The sum of the amounts, and that of what they are out of."""
    amount, whole = (sum(column) for column in zip((0, 0), *parts, strict=True))
    return amount, whole


def ratio(parts: Iterable[Part]) -> float | None:
    """The pooled ratio; None if it is out of nothing."""
    amount, whole = total(parts)
    return amount / whole if whole else None


def percentile(values: Sequence[float], rank: int) -> float | None:
    """The percentile by nearest rank, so that it is always a value that occurred."""
    return sorted(values)[math.ceil(len(values) * rank / 100) - 1] if values else None


def interval(count: float, sample: float) -> tuple[float, float]:
    """Wilson's two-sided 95% interval, which stays useful at 0 and at all."""
    if not sample:
        return 0.0, 1.0
    centre = (count + _Z**2 / 2) / (sample + _Z**2)
    reach = _Z * math.sqrt(count * (sample - count) / sample + _Z**2 / 4) / (sample + _Z**2)
    return (centre - reach if count else 0.0), (centre + reach if count < sample else 1.0)


def rate(count: int, sample: int) -> Estimate:
    """The share of independent trials that `count` is, with Wilson's interval."""
    return Estimate(count / max(1, sample), *interval(count, sample))


def bound(count: int, sample: int) -> str:
    """Wilson's interval in words, such as "up to 3.7%"."""
    low, high = interval(count, sample)
    if not count:
        return f"up to {percent(high)}"
    return f"at least {percent(low)}" if count == sample else f"{percent(low)} to {percent(high)}"


def ratio_reach(parts: Sequence[Part]) -> float:
    """Half the width of Student's interval for the pooled ratio; infinite for a single part."""
    count = len(parts)
    if count < 2:
        return math.inf
    return _student(count - 1) * math.sqrt(_variance(parts) * count / (count - 1))


def effective_sizes(parts: Sequence[Part]) -> tuple[float, float]:
    """How many independent trials the pooled share is worth: for its lower bound, and its upper.

    The spread among a few devices misses the kind of device that was not drawn. So, as in
    Wilson's interval, a bound is tested with the spread that there would be if it were the truth:
    that of these devices, mixed with enough at 0% or at 100% to move the share there. With one
    trial to a device, both sizes are the count of devices.
    """
    whole = sum(size for _, size in parts)
    share = sum(count for count, _ in parts) / whole
    devices = whole**2 / sum(size**2 for _, size in parts)  # Kish's: fewer, if a few weigh most
    spread, slack = _variance(parts) * devices, _Z**2 / devices

    def size_toward(room: float) -> float:
        """The effective sample size toward one end, which is `room` away from the share."""
        if not 0 < room < 1:
            return devices
        # It solves reach² = slack * (spread + reach * room) * (1 - reach / room).
        half = slack * (room - spread / room) / 2
        reach = (half + math.sqrt(half**2 + (1 + slack) * slack * spread)) / (1 + slack)
        bound = room - reach
        # Rounded, so that a size which is a whole number comes out as one.
        return round(min(whole, max(1, _Z**2 * bound * (1 - bound) / reach**2)), 9)

    return size_toward(share), size_toward(1 - share)


def order_bounds(ordered: Sequence[float], rank: int, size: int) -> tuple[float, float]:
    """Bounds on a percentile of times that are worth `size` independent ones.

    They are 0 and infinity where the sample is too small to have one.
    """
    first, last = _ranks(size, rank)
    scale = len(ordered) / size
    low = ordered[max(1, math.floor(first * scale)) - 1] if first else 0.0
    high = ordered[min(len(ordered), math.ceil(last * scale)) - 1] if last <= size else math.inf
    return low, high


@cache
def _ranks(size: int, rank: int) -> tuple[int, int]:
    """The order statistics, counted from 1, that enclose the percentile: the exact binomial."""
    share, below, first = rank / 100, 0.0, 0
    for count in range(size + 1):
        ways = log_choose(size, count)
        below += math.exp(ways + count * math.log(share) + (size - count) * math.log(1 - share))
        if below <= _TAIL:
            first = count + 1
        elif below >= 1 - _TAIL:
            break
    return first, count + 1


def log_choose(size: int, count: int) -> float:
    return math.lgamma(size + 1) - math.lgamma(count + 1) - math.lgamma(size - count + 1)


def _variance(parts: Sequence[Part]) -> float:
    whole = sum(size for _, size in parts)
    mean = sum(amount for amount, _ in parts) / whole
    return sum((amount - mean * size) ** 2 for amount, size in parts) / whole**2


def _student(freedom: int) -> float:
    if freedom <= len(_FIRST_T):
        return _FIRST_T[freedom - 1]
    # Cornish and Fisher's series, which is right to three digits from here on.
    z = _Z
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))
