"""What each metric's estimate is called, and how it is written."""

import math

from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import OverSeeds, PercentileOf
from chaoslab_reports.stats.confidence import Estimate
from chaoslab_reports.wording import between


def heading(metric: str) -> str:
    label = METRICS[metric].label
    return label[0].upper() + label[1:]


def worded(metric: str, value: float) -> str:
    return METRICS[metric].estimate_unit.worded(value)


def band(metric: str, found: Estimate) -> str:
    """Short enough for a cell of a heat map."""
    if not found.has_band:
        return "no interval"
    low = worded(metric, found.low)
    if found.high == math.inf:
        return low if found.low == math.inf else f"\N{GREATER-THAN OR EQUAL TO} {low}"
    high = worded(metric, found.high)
    return low if low == high else f"{low.rstrip(' %skBJ')}\N{EN DASH}{high}"


def span(metric: str, values: list[float]) -> str:
    return between([worded(metric, value) for value in sorted(values)])


def method(metric: str, seeds: int) -> str:
    """Where the intervals come from."""
    if isinstance(METRICS[metric].estimator, OverSeeds):
        if seeds == 1:
            return "One seed gives no interval for this metric: use --seeds."
        return f"Means of {seeds} seeds, with 95% intervals over the seeds."
    pooled = f", {seeds} seeds pooled" if seeds > 1 else ""
    if isinstance(METRICS[metric].estimator, PercentileOf):
        return f"95% intervals by order statistics{pooled}."
    return f"95% intervals {'by Wilson' if METRICS[metric].is_share else 'over devices'}{pooled}."
