"""The metrics of how soon the person saw a job's progress and its end."""

import math
from dataclasses import replace

from chaoslab_reports.checker.metrics.record import (
    SECONDS,
    SHARE,
    Bounds,
    CostThreshold,
    Metric,
    PercentileOf,
    Scope,
    ShareOf,
    Times,
)
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.stats.comparison import Margin
from chaoslab_reports.stats.confidence import percentile, ratio
from chaoslab_reports.wording import percent, seconds


def median_and_p99(stem: str, label: str, median: PercentileOf, meaning: str) -> list[Metric]:
    """The two metrics of one kind of time: `STEM_p50_s` and `STEM_p99_s`."""
    p99, tail = median._replace(rank=99), f"The 99th percentile of the same times as `{stem}_p50_s`"
    return [
        _percentile(f"{stem}_p50_s", f"median {label}", median, f"The median {meaning}"),
        _percentile(f"{stem}_p99_s", f"99th percentile of the {label}", p99, tail),
    ]


def _percentile(name: str, label: str, of: PercentileOf, meaning: str) -> Metric:
    def bounds(scope: Scope, found: float) -> Bounds | None:
        """The percentile's bounds. What was still awaited may take no time, or for ever."""
        known, unknown = of.pooled(scope.operations)
        low, high = (percentile([*known, *[time] * unknown], of.rank) for time in (0.0, math.inf))
        return None if low is None or high is None else Bounds(low, high)

    return Metric(
        name=name,
        label=label,
        meaning=meaning,
        unit=SECONDS,
        measure=lambda scope: percentile(of.sample(scope.operations), of.rank),
        bounds=bounds,
        estimator=of,
    )


def _wait(operation: Operation) -> Times:
    return Times([], 1) if operation.outcome == "undecided" else Times([operation.wait_s], 0)


def _notice(operation: Operation) -> Times:
    return Times([], 1) if operation.outcome == "undecided" else _notice_so_far(operation)


def _notice_so_far(operation: Operation) -> Times:
    """An operation's time to notice, once its job has ended."""
    return Times([] if operation.notice_s is None else [operation.notice_s], 0)


def _progress(operation: Operation) -> tuple[int, int]:
    return operation.progress_seen, operation.progress_made


_NOTICE_P50, _NOTICE_P99 = median_and_p99(
    "notice",
    "time to notice",
    PercentileOf(50, _notice, _notice_so_far),
    "foreground time from a job's end to the screen, by nearest rank, over the jobs that ended. "
    "It includes outages. A result never shown, or shown wrongly, ranks last",
)

METRICS = (
    *median_and_p99(
        "wait",
        "wait from tap to result",
        PercentileOf(50, _wait, never_if_overdue=True),
        "foreground time from the tap to the true end on the screen, over all operations. One "
        "that never showed it ranks last",
    ),
    replace(
        _NOTICE_P50,
        from_job_end=True,
        baseline=CostThreshold("time to notice", Margin(relative=0.25, absolute=1), seconds),
    ),
    replace(_NOTICE_P99, from_job_end=True),
    Metric(
        name="progress_seen",
        label="share of progress seen",
        meaning="The share, 0 to 1, of progress events whose own value was on the screen within "
        "2 s. Events made in the background, or in the run's last 2 s, are left out",
        unit=SHARE,
        measure=lambda scope: ratio(map(_progress, scope.operations)),
        bounds=lambda scope, found: Bounds(0, 1) if scope.undecided else Bounds(found, found),
        estimator=ShareOf(_progress, None),
        worse="lower",
        baseline=CostThreshold("progress seen", Margin(absolute=0.1), percent),
    ),
)
