"""Holds one metric of some runs to its threshold over a baseline.

What is sampled is one device in one run, since its operations share its faults.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import (
    CostThreshold,
    HarmThreshold,
    Metric,
    PercentileOf,
    ShareOf,
)
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.run import Run, operations_by_device
from chaoslab_reports.history.events import RunStarted
from chaoslab_reports.stats.comparison import Comparison, compare_unpaired
from chaoslab_reports.stats.confidence import Part, percentile, ratio, total

RANKS = (50, 75, 90, 99)  # at which a time is compared


class DeviceSample(NamedTuple):
    """One device in one run."""

    run: Run
    number: int
    operations: list[Operation]


class Group(NamedTuple):
    """Devices that are alike but for the side that they are on."""

    now: list[DeviceSample]
    baseline: list[DeviceSample]


class Change(NamedTuple):
    """A figure that looks worse than the baseline's by its margin, significantly or not."""

    threshold: HarmThreshold | CostThreshold
    comparison: Comparison
    now: Part  # a harm's count, out of the operations; or a cost's figure, out of 1
    baseline: Part
    rank: int | None = None  # if the figure is a percentile


def groups_of(now: Sequence[Run], baseline: Sequence[Run]) -> list[Group]:
    """One group, or with another device count, one for each kind of device and set of faults.

    Rounding gives another count another mix, so then like is compared with like.
    """
    same_mix = len(now[0].start.devices) == len(baseline[0].start.devices)
    groups = defaultdict[object, Group](lambda: Group([], []))
    for side, runs in enumerate((now, baseline)):
        for run in runs:
            faults = defaultdict[int | None, set[int]](set)
            for window in run.fault_windows:
                faults[window.began.device].add(window.began.fault)
            for number, own in operations_by_device(run).items():
                key = None if same_mix else (own[0].kind, frozenset(faults[number]))
                groups[key][side].append(DeviceSample(run, number, own))
    return list(groups.values())


def compared_metrics(*starts: RunStarted) -> list[Metric]:
    """Those with a threshold that applies to all these runs."""
    return [
        metric
        for metric in METRICS.values()
        if isinstance(threshold := metric.baseline, CostThreshold)
        or (threshold and all(map(threshold.applies, starts)))
    ]


def change_in(metric: Metric, groups: Sequence[Group], alpha: float) -> Change | None:
    """How the metric got worse; None if it is better, or within its margin."""
    changes: Iterator[Change] = iter(())
    if isinstance(metric.baseline, HarmThreshold):
        changes = _in_harm(metric.baseline, groups, alpha)
    elif metric.baseline:
        changes = _in_cost(metric, metric.baseline, groups, alpha)
    return next((each for each in changes if each.comparison.looks == "worse"), None)


def _in_harm(threshold: HarmThreshold, groups: Sequence[Group], alpha: float) -> Iterator[Change]:
    def rates(devices: list[DeviceSample]) -> list[float]:
        return [fmean(map(threshold.amount, device.operations)) for device in devices]

    new, old = (
        [threshold.amount(o) for d in side for o in d.operations] for side in _sides(groups)
    )
    strata = [(rates(now), rates(baseline)) for now, baseline in groups]
    found = compare_unpaired(fmean(new), fmean(old), strata, threshold.margin, alpha)
    yield Change(threshold, found, (sum(new), len(new)), (sum(old), len(old)))


def _in_cost(
    metric: Metric, threshold: CostThreshold, groups: Sequence[Group], alpha: float
) -> Iterator[Change]:
    sign = -1 if metric.higher_is_better else 1

    def values(devices: list[DeviceSample]) -> list[float]:
        parts = (_part(metric, device) for device in devices)
        return [sign * amount / whole for amount, whole in parts if whole]

    def standards(devices: list[DeviceSample]) -> list[float]:
        """An app that hangs is cheap, and curing it is no regression: it sets no standard."""
        sound = [d for d in devices if all(o.outcome == "shown" for o in d.operations)]
        return values(sound) + [math.inf] * (len(devices) - len(sound))

    strata = [(values(now), standards(baseline)) for now, baseline in groups]
    figures = (_figures(metric, side) for side in _sides(groups))
    for (rank, new), (_, old) in zip(*figures, strict=True):
        if new is not None and old is not None:
            found = compare_unpaired(
                sign * new, sign * old, strata, threshold.margin, alpha, margin_in_test=True
            )
            yield Change(threshold, found, (new, 1), (old, 1), rank)


def _sides(groups: Sequence[Group]) -> Group:
    return Group(*([device for group in groups for device in group[side]] for side in (0, 1)))


def _part(metric: Metric, device: DeviceSample) -> Part:
    if isinstance(metric.estimator, PercentileOf):
        times = metric.estimator.pooled(device.operations).known
        return sum(times), len(times)
    if isinstance(metric.estimator, ShareOf):
        return total(map(metric.estimator.part, device.operations))
    return device.run.by_device[metric.name].get(device.number, (0, 0))


def _figures(metric: Metric, devices: list[DeviceSample]) -> list[tuple[int | None, float | None]]:
    """The pooled figure; or of times, percentiles, since one "never" makes a mean infinite."""
    if isinstance(metric.estimator, PercentileOf):
        times = metric.estimator.pooled(o for device in devices for o in device.operations).known
        return [(rank, percentile(times, rank)) for rank in RANKS]
    return [(None, ratio(_part(metric, device) for device in devices))]
