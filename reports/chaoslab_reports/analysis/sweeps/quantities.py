"""What each metric's estimate is called, and how it is written."""

import math

from chaoslab_reports.checker.times import PERCENTILES
from chaoslab_reports.estimates import OVER_SEEDS, SHARES
from chaoslab_reports.history.expectations import METRIC_UNITS
from chaoslab_reports.stats.confidence import Estimate
from chaoslab_reports.wording import between, figure, joules, kilobytes, percent, seconds

_TIMES = {
    "wait": "wait from tap to result",
    "notice": "time to notice",
    "send": "delay of messages to the server",
    "receive": "delay of messages to the screen",
}
NAMES = {
    "operations": "operations in a run",
    "shown": "share of results shown",
    "missed_terminal": "share of results missed",
    "late": "share of results shown late",
    "never_shown": "share of results never shown",
    "exposed": "share of operations exposed to a fault",
    "failed_jobs": "share of operations with a failed job",
    "wrong_outcome": "share of results shown wrongly",
    "refused": "share of operations refused",
    "lost": "share of operations lost",
    "undecided": "share of operations undecided",
    "duplicate_jobs": "share of operations duplicated",
    "overdue_jobs": "share of jobs overdue",
    "progress_seen": "share of progress seen",
    "requests": "requests per operation",
    "connections": "connections per operation",
    "peak_rps": "peak requests a second",
    "peak_connections": "peak connections",
    "storm_rate": "requests a minute per waiting device",
    "overload_s": "time over capacity",
    "recovery_s": "time to recover",
    "bytes": "data per operation",
    "radio_joules": "modelled radio energy per operation",
    "messages": "messages per operation",
    "messages_lost": "share of messages lost",
    "messages_repeated": "share of operations with a repeated message",
    "messages_reordered": "share of messages out of order",
    "steps_repeated": "share of operations with a repeated step",
    "compensations_missed": "share of operations with a missed compensation",
    "takeover_s": "time to take over from a killed worker",
    **{
        metric: f"{'median' if rank == 50 else '99th percentile of the'} {_TIMES[kind]}"
        for metric, (kind, rank) in PERCENTILES.items()
    },
}


def heading(metric: str) -> str:
    return NAMES[metric][0].upper() + NAMES[metric][1:]


def worded(metric: str, value: float) -> str:
    if metric in SHARES:
        return percent(value)
    if METRIC_UNITS[metric] == "seconds":
        return seconds(value)
    return {"bytes": kilobytes, "radio_joules": joules}.get(metric, figure)(value)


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
    if metric in OVER_SEEDS:
        if seeds == 1:
            return "One seed gives no interval for this metric: use --seeds."
        return f"Means of {seeds} seeds, with 95% intervals over the seeds."
    pooled = f", {seeds} seeds pooled" if seeds > 1 else ""
    if metric in PERCENTILES:
        return f"95% intervals by order statistics{pooled}."
    return f"95% intervals {'by Wilson' if metric in SHARES else 'over devices'}{pooled}."
