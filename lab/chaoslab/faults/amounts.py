"""Random amounts and plainer ones, for `hunt` and for the keys that faults let it vary."""

import math
from random import Random

_ROUND_TIMES = (0.0, 1.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0)


def log_uniform(random: Random, low: float, high: float) -> float:
    """A draw that is even on a logarithmic scale, so that blips are as likely as long spells."""
    return round(math.exp(random.uniform(math.log(low), math.log(high))), 2)


def plainer_times(time: float) -> list[float]:
    """Times to try in its place: round ones first, then the same time with fewer digits."""
    if time in _ROUND_TIMES:
        return [other for other in _ROUND_TIMES if other < time]
    rounder = (round(time, digits) for digits in (0, 1, 2))
    return [*(t for t in _ROUND_TIMES if t <= max(10, 3 * time)), *rounder]
