"""How far a mean or a percentile may be from the truth, at 95%, two-sided.

A device's operations and messages share its link, so the device is what is sampled.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

Part = tuple[float, float]  # one device's or seed's amount, and what that is out of

_TAIL = 0.025
P99_BOUNDED_FROM = math.ceil(math.log(_TAIL, 0.99))  # independent times
_FIRST_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447)


def ratio_reach(parts: Sequence[Part]) -> float:
    """Half the width of Student's interval for the pooled ratio; infinite for a single part."""
    count = len(parts)
    if count < 2:
        return math.inf
    return _student(count - 1) * math.sqrt(_variance(parts) * count / (count - 1))


def effective_size(parts: Sequence[Part]) -> float:
    """How many independent trials would pin the pooled share down as well as these do."""
    parts = [part for part in parts if part[1]]
    whole = sum(size for _, size in parts)
    share = sum(count for count, _ in parts) / whole
    if share in (0, 1) or len(parts) == 1:
        return len(parts)  # nothing shows that a device's trials are independent
    variance = _variance(parts)
    return min(whole, share * (1 - share) / variance) if variance else whole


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
        ways = math.lgamma(size + 1) - math.lgamma(count + 1) - math.lgamma(size - count + 1)
        below += math.exp(ways + count * math.log(share) + (size - count) * math.log(1 - share))
        if below <= _TAIL:
            first = count + 1
        elif below >= 1 - _TAIL:
            break
    return first, count + 1


def _variance(parts: Sequence[Part]) -> float:
    whole = sum(size for _, size in parts)
    ratio = sum(amount for amount, _ in parts) / whole
    return sum((amount - ratio * size) ** 2 for amount, size in parts) / whole**2


def _student(freedom: int) -> float:
    if freedom <= len(_FIRST_T):
        return _FIRST_T[freedom - 1]
    # Cornish and Fisher's series, which is right to three digits from here on.
    z = NormalDist().inv_cdf(1 - _TAIL)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))
