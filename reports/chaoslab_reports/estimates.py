"""A metric over the seeds of one strategy in one scenario, with its 95% interval.

Totals are given per operation, and counts as shares, so that runs of any size compare:

- an outcome, `late`, `never_shown`, `exposed`, `failed_jobs` or `overdue_jobs`: the share of
  operations;
- `duplicate_jobs`, `messages_repeated`, `steps_repeated`, `compensations_missed`: the share of
  operations with at least one;
- `messages_lost`, `messages_reordered`: the share of messages;
- `requests`, `connections`, `messages`, `bytes`, `radio_joules`: the mean per operation;
- `operations`, the peaks, `overload_s`, `recovery_s`, `takeover_s`: the mean over the seeds.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.run import Run
from chaoslab_reports.checker.times import PERCENTILES, percentile, sample_of, times_of
from chaoslab_reports.history.expectations import OUTCOME_METRICS, STEP_COUNTS
from chaoslab_reports.stats.confidence import (
    Estimate,
    Part,
    effective_sizes,
    interval,
    order_bounds,
    ratio_reach,
)


class _Device(NamedTuple):
    run: Run
    number: int
    operations: list[Operation]


def _has_outcome(outcome: str) -> Callable[[Operation], bool]:
    return lambda operation: operation.outcome == outcome


_OF_OPERATIONS: dict[str, Callable[[Operation], bool]] = {
    **{metric: _has_outcome(outcome) for outcome, metric in OUTCOME_METRICS.items()},
    "exposed": lambda o: bool(o.exposed),
    "late": lambda o: o.late,
    "never_shown": lambda o: o.never_shown,
    "failed_jobs": lambda o: o.failed_jobs > 0,
    "overdue_jobs": lambda o: o.overdue,
    "duplicate_jobs": lambda o: o.jobs_created > 1,
    "messages_repeated": lambda o: bool(o.up.repeated or o.down.repeated),
    "steps_repeated": lambda o: bool(o.work.repeats),
    "compensations_missed": lambda o: o.uncompensated,
}
_OF_EVENTS: dict[str, Callable[[Operation], Part]] = {
    "progress_seen": lambda o: (o.progress_seen, o.progress_made),
    "messages_lost": lambda o: (o.up.lost + o.down.lost, o.up.sent + o.down.sent),
    "messages_reordered": lambda o: (o.up.reordered + o.down.reordered, o.up.sent + o.down.sent),
}
_PER_OPERATION: dict[str, Callable[[_Device], float]] = {
    "requests": lambda d: d.run.loads[d.number].requests if d.operations else 0,
    "connections": lambda d: d.run.connections.get(d.number, 0),
    "messages": lambda d: sum(o.up.sent + o.down.sent for o in d.operations),
    "bytes": lambda d: t.bytes if (t := d.run.traffic.get(d.number)) else 0,
    "radio_joules": lambda d: (t.radio_joules or 0) if (t := d.run.traffic.get(d.number)) else 0,
}

SHARES = (*_OF_OPERATIONS, *_OF_EVENTS)
OVER_SEEDS = (
    "operations",
    "peak_rps",
    "peak_connections",
    "overload_s",
    "recovery_s",
    "takeover_s",
)


def estimate(metric: str, runs: Sequence[Run]) -> Estimate | None:
    """None if the runs gave nothing to measure. Leaving out inconclusive runs is up to you."""
    runs = [run for run in runs if run.metrics[metric] is not None]
    if metric in OVER_SEEDS:
        return _mean([(run.metrics[metric] or 0, 1) for run in runs])
    devices = [device for run in runs for device in _devices(run)]
    if metric in _OF_OPERATIONS:
        return _share_of_operations(metric, devices)
    if metric in _OF_EVENTS:
        return _share_of_events(metric, devices)
    if metric in PERCENTILES:
        return _percentile(*PERCENTILES[metric], devices)
    if metric == "storm_rate":
        loads = (load for run in runs for load in run.loads.values())
        parts = [(load.requests_under_fault, load.minutes_under_fault) for load in loads]
        # A run has a rate without such minutes only if its apps were away throughout.
        return _mean([part for part in parts if part[1]] or [(0, 1)] * bool(runs))
    return _mean([(_PER_OPERATION[metric](device), len(device.operations)) for device in devices])


def _devices(run: Run) -> list[_Device]:
    operations = defaultdict[int, list[Operation]](list)
    for operation in run.operations:
        operations[operation.device].append(operation)
    return [_Device(run, number, operations[number]) for number in range(len(run.start.devices))]


def _share_of_operations(metric: str, devices: list[_Device]) -> Estimate | None:
    counts, of_steps = _OF_OPERATIONS[metric], metric in STEP_COUNTS
    others = (o for device in devices for o in device.operations if not counts(o))
    could = sum(o.is_open or (of_steps and o.work.unfinished) for o in others)
    parts = [(sum(map(counts, d.operations)), len(d.operations)) for d in devices]
    return _share(parts, 0 if metric == "undecided" else could)


def _share_of_events(metric: str, devices: list[_Device]) -> Estimate | None:
    each = ([_OF_EVENTS[metric](o) for o in device.operations] for device in devices)
    parts: list[Part] = [(sum(p[0] for p in own), sum(p[1] for p in own)) for own in each]
    awaited = 0
    if metric != "progress_seen":
        awaited = sum(o.up.awaited + o.down.awaited for d in devices for o in d.operations)
    return _share(parts, awaited)


def _share(parts: Sequence[Part], undecided: int) -> Estimate | None:
    """`undecided` more may yet count, so the upper bound counts them."""
    count, whole = (sum(column) for column in zip((0, 0), *parts, strict=True))
    if not whole:
        return None
    below, above = effective_sizes(parts)
    low = interval(min(below, count * below / whole), below)[0]
    high = interval(min(above, (count + undecided) * above / whole), above)[1]
    return Estimate(count / whole, low, high)


def _percentile(kind: str, rank: int, devices: list[_Device]) -> Estimate | None:
    samples = [sample_of(kind, device.operations) for device in devices]
    value = percentile([time for sample in samples for time in sample], rank)
    if value is None:
        return None
    operations = [operation for device in devices for operation in device.operations]
    known, unknown = times_of(kind, operations)
    if kind == "wait":
        overdue = sum(operation.overdue for operation in operations)
        known, unknown = known + [math.inf] * overdue, unknown - overdue

    def size_at(time: float, side: int) -> int:
        beyond: list[Part] = [(sum(each > time for each in own), len(own)) for own in samples]
        return round(effective_sizes(beyond)[side])

    def bound(times: list[float], side: int) -> float:
        """Devices can be alike at the percentile and unalike at its bound, so both are asked."""
        size = size_at(value, side)
        first = order_bounds(times, rank, size)[side]
        return order_bounds(times, rank, min(size, size_at(first, side)))[side]

    # What was still awaited may take no time, or for ever.
    low = bound(sorted(known + [0.0] * unknown), 0)
    high = bound(sorted(known + [math.inf] * unknown), 1)
    return Estimate(value, min(low, value), max(high, value))


def _mean(parts: list[Part]) -> Estimate | None:
    if not (whole := sum(size for _, size in parts)):
        return None
    value = sum(amount for amount, _ in parts) / whole
    if value == math.inf:
        return Estimate(value, 0.0, value)
    reach = ratio_reach(parts)
    return Estimate(value, max(0.0, value - reach), value + reach)
