"""The metrics of jobs' steps, in runs that keep a ledger."""

import math
from collections.abc import Callable

from chaoslab_reports.checker.ledger import KilledAttempt
from chaoslab_reports.checker.metrics.record import (
    COUNT,
    SECONDS,
    Bounds,
    Harm,
    HarmThreshold,
    Metric,
    OverSeeds,
    Scope,
    share_of_operations,
)
from chaoslab_reports.checker.outcomes import Operation


def _unfinished(scope: Scope) -> str:
    """What is still awaited. A job can run on after its operation is decided, as duplicates do."""
    return "jobs that had not ended" if scope.total(lambda o: o.work.unfinished) else ""


def _count_bounds(scope: Scope, found: float) -> Bounds | None:
    if not scope.total(lambda operation: operation.work.attempts):
        return None
    awaited = _unfinished(scope)
    return Bounds(found, math.inf if awaited or scope.undecided else found, awaited)


def _count(
    name: str,
    noun: str,
    count: Callable[[Operation], int],
    meaning: str,
    *,
    from_steps: int,
    harm: Harm | None = None,
) -> Metric:
    """A count from the ledger, which applies to jobs of at least `from_steps` steps."""
    return Metric(
        name=name,
        label=f"share of operations with a {noun}",
        meaning=meaning,
        unit=COUNT,
        measure=lambda s: s.total(count) if s.history.start.steps >= from_steps else None,
        bounds=_count_bounds,
        estimator=share_of_operations(count, lambda o: o.is_open or o.work.unfinished),
        harm=harm,
        baseline=HarmThreshold(f"{noun}s", count, lambda start: start.steps >= from_steps),
    )


def _cuts(scope: Scope) -> list[KilledAttempt]:
    return [cut for operation in scope.operations for cut in operation.work.cuts]


def _takeover_bounds(scope: Scope, found: float) -> Bounds:
    return Bounds(max(cut.least_s for cut in _cuts(scope)), found, _unfinished(scope))


METRICS = (
    _count(
        "steps_repeated",
        "repeated step",
        lambda operation: len(operation.work.repeats),
        "Effects beyond the first for one job and step, compensations included. That is "
        "at-least-once delivery: it is no duplicate job, and does not count as going wrong",
        from_steps=1,
    ),
    _count(
        "compensations_missed",
        "missed compensation",
        lambda operation: operation.work.compensations_missed,
        "Steps left in the wrong state by a many-step job: still in effect if it failed or the "
        'server forgot it unfinished, or undone if it completed. Its operation is "uncompensated"',
        from_steps=2,
        harm=Harm(
            "uncompensated",
            "compensations were missed",
            "no compensation was missed",
            "A job that failed or was forgotten left a step in effect, or one that completed left "
            "a step undone.",
            lambda operation, _: operation.uncompensated,
            applies=lambda start: start.steps > 1,
        ),
    ),
    Metric(
        name="takeover_s",
        label="time to take over from a killed worker",
        meaning="From the kill of a worker until the last attempt that it cut short is taken up, "
        "by the job's next attempt or its end. The worst over the run's kills; \"never\" if one is "
        "not taken up",
        unit=SECONDS,
        measure=lambda scope: max((cut.takeover_s for cut in _cuts(scope)), default=None),
        bounds=_takeover_bounds,
        estimator=OverSeeds(),
    ),
)
