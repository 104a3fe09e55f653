"""One run, measured and judged: what tables, charts and pages are made from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache

from chaoslab_reports.checker.causes import causes, limitations
from chaoslab_reports.checker.doubts import Doubt, doubts_of, proves_harm
from chaoslab_reports.checker.exposure import FaultEffect, fault_effects
from chaoslab_reports.checker.metrics import HARMS, METRICS
from chaoslab_reports.checker.metrics.record import MeanOf, Scope
from chaoslab_reports.checker.outcomes import Operation, judge_outcomes
from chaoslab_reports.checker.tracebacks import LoggedException, exceptions_in
from chaoslab_reports.checker.verdicts import Check, Verdict, check, decide, implied
from chaoslab_reports.history.events import (
    DeviceKind,
    Diverged,
    Event,
    Expectation,
    HistoryError,
    RunStarted,
)
from chaoslab_reports.history.index import FaultWindow, HistoryIndex
from chaoslab_reports.stats.confidence import Part

Metrics = dict[str, float | None]  # each metric's value, by name

_DIVERGED = "two runs of one seed differed, so a replay may not give these results"
_UNSTATED = " (on a target, harm is expected only where an [[expect]] table says so)"


@dataclass(frozen=True)
class Run:
    """A run's figures and verdict. It holds no history, so that many runs fit in memory at once."""

    start: RunStarted
    simulated_s: float
    wall_s: float
    replay: str  # the command that runs it again
    operations: list[Operation]
    metrics: Metrics
    metrics_by_kind: dict[DeviceKind, Metrics]  # the kinds that the run has
    requests_per_second: dict[int, int]  # seconds without a request are left out
    by_device: dict[str, Mapping[int, Part]]  # for each metric that is a mean over devices
    fault_windows: list[FaultWindow]
    checks: list[Check]
    verdict: Verdict
    reasons: list[str]  # why it failed or is inconclusive
    doubts: list[Doubt]
    fault_effects: list[FaultEffect]
    proves_harm: bool  # that no doubt could have caused
    in_doubt: bool  # its figures cannot be relied on, even if it proves a failure
    limitations: list[str]  # what the verdict leaves out
    exceptions: list[LoggedException]  # one of each kind that a user's own code logged
    diverged: Diverged | None  # if a second play of its seed differed

    @property
    def peak_rps(self) -> int:
        return max(self.requests_per_second.values(), default=0)


def operations_by_device(run: Run) -> dict[int, list[Operation]]:
    """The operations of each device that has any."""
    found = defaultdict[int, list[Operation]](list)
    for operation in run.operations:
        found[operation.device].append(operation)
    return found


def judge_operations(history: HistoryIndex) -> list[Operation]:
    """Judges every operation: its outcome, and the harms that befell it."""

    def with_harms(each: Operation) -> Operation:
        harms = tuple(harm.word for harm in HARMS.values() if harm.befell(each, history))
        return replace(each, harms=harms) if harms else each

    return list(map(with_harms, judge_outcomes(history)))


def assess(
    events: Iterable[Event] | HistoryIndex,
    *,
    wall_s: float = 0.0,
    replay: str = "",
    by_kind: bool = True,
) -> Run:
    """Measures and judges a history. Without `by_kind`, `metrics_by_kind` is left empty."""
    history = events if isinstance(events, HistoryIndex) else HistoryIndex(events)
    if unknown := [e.metric for e in history.start.expectations if e.metric not in METRICS]:
        raise HistoryError(f"it expects {unknown[0]}, a metric that this chaoslab does not have")
    operations = judge_operations(history)
    kinds = sorted(set(history.start.devices), reverse=True) if by_kind else []
    stated, unstated = history.start.expectations, implied(history.start, operations)
    metrics = METRICS
    if history.start.real_app:  # it has figures of its own, and is judged while it runs
        metrics = {each.metric: METRICS[each.metric] for each in (*stated, *unstated)}

    @cache
    def scope(kind: DeviceKind | None) -> Scope:
        return Scope(history, operations, kind)

    @cache
    def measured(kind: DeviceKind | None) -> Metrics:
        return {name: metric.measure(scope(kind)) for name, metric in metrics.items()}

    def judged(each: Expectation) -> Check:
        return check(each, scope(each.kind), measured(each.kind)[each.metric])

    checks = [*map(judged, stated), *_as_unstated([*map(judged, unstated)], history.start)]
    doubts = doubts_of(history, operations)
    verdict, reasons = decide(checks, doubts, operations)
    open_doubts = [doubt.reason for doubt in doubts if doubt.hides_harm]
    if verdict in ("fail", "inconclusive"):
        reasons += causes(history, operations)
    if verdict == "fail":
        reasons += [f"not settled, though it cannot explain that: {each}" for each in open_doubts]
    return Run(
        start=history.start,
        simulated_s=history.end,
        wall_s=wall_s,
        replay=replay,
        operations=operations,
        metrics=measured(None),
        metrics_by_kind={kind: measured(kind) for kind in kinds},
        requests_per_second=dict(history.requests_per_second),
        by_device={
            name: metric.estimator.parts(scope(None))
            for name, metric in metrics.items()
            if isinstance(metric.estimator, MeanOf)
        },
        fault_windows=history.windows,
        checks=checks,
        verdict=verdict,
        reasons=reasons,
        doubts=doubts,
        fault_effects=fault_effects(history, [operation.faults for operation in operations]),
        proves_harm=proves_harm(operations, doubts),
        in_doubt=verdict == "inconclusive" or (verdict == "fail" and bool(open_doubts)),
        limitations=limitations(history, operations)
        + (open_doubts if verdict in ("pass", "none") else [])
        + [_DIVERGED] * (history.diverged is not None),
        exceptions=exceptions_in(history.logged),
        diverged=history.diverged,
    )


def _as_unstated(checks: list[Check], start: RunStarted) -> list[Check]:
    """Marks implied checks as such. Undecided operations leave all open, which is told once."""
    unsure = [each for each in checks if each.result == "inconclusive"]
    return [
        replace(each, reason=each.reason + _UNSTATED * (each.result == "fail" and start.on_target))
        for each in checks
        if each not in unsure[1:]
    ]
