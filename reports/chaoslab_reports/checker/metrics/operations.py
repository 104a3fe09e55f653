"""The metrics that count operations by how they ended, and their jobs by what went wrong."""

from collections.abc import Callable
from dataclasses import replace

from chaoslab_reports.checker.metrics.record import (
    COUNT,
    Bounds,
    HarmThreshold,
    Metric,
    OverSeeds,
    ShareOf,
    exact,
    rising,
    share_of_operations,
)
from chaoslab_reports.checker.outcomes import OUTCOME_METRICS, Operation


def count_exposed(operations: list[Operation]) -> int | None:
    """None if the history did not record what its faults did."""
    each = [operation.exposed for operation in operations]
    return None if None in each else each.count(True)


def _operations(name: str, which: str, counts: Callable[[Operation], int], meaning: str) -> Metric:
    """A count of harmed operations, to which each undecided one could add one."""
    return Metric(
        name=name,
        label=f"share of {which}",
        meaning=meaning,
        unit=COUNT,
        measure=lambda scope: scope.total(counts),
        bounds=lambda scope, found: Bounds(found, found + scope.undecided),
        estimator=share_of_operations(counts),
        is_harm=True,
        counts_operations=True,
    )


def _outcome(outcome: str, which: str) -> Metric:
    meaning = f"Operations whose [outcome](#outcomes) is `{outcome}`"
    return _operations(OUTCOME_METRICS[outcome], which, lambda o: o.outcome == outcome, meaning)


def _jobs(name: str, which: str, count: Callable[[Operation], int], meaning: str) -> Metric:
    """A count of jobs, of which an operation can have any number."""
    return replace(_operations(name, which, count, meaning), bounds=rising, counts_operations=False)


def _duplicates(operation: Operation) -> int:
    return max(0, operation.jobs_created - 1)


METRICS = (
    Metric(
        name="operations",
        label="operations in a run",
        meaning="The sum of the six outcome counts",
        unit=COUNT,
        measure=lambda scope: len(scope.operations),
        bounds=exact,
        estimator=OverSeeds(),
        worse=None,
    ),
    replace(
        _operations(
            "exposed",
            "operations exposed to a fault",
            lambda operation: bool(operation.exposed),
            "Operations on which any fault [had its effect](#exposure)",
        ),
        measure=lambda scope: count_exposed(scope.operations),
        worse=None,
        is_harm=False,
    ),
    replace(
        _outcome("shown", "results shown"),
        worse="lower",
        is_harm=False,
        baseline=HarmThreshold("results not shown", lambda operation: operation.outcome != "shown"),
    ),
    _outcome("missed", "results missed"),
    _operations(
        "late",
        "results shown late",
        lambda operation: operation.late,
        "The part of `missed_terminal` that was shown after patience ran out",
    ),
    _operations(
        "never_shown",
        "results never shown",
        lambda operation: operation.never_shown,
        "The part of `missed_terminal` that was not shown by the run's end",
    ),
    replace(
        _outcome("wrong", "results shown wrongly"),
        baseline=HarmThreshold("wrong results", lambda operation: operation.outcome == "wrong"),
    ),
    _outcome("refused", "operations refused"),
    _outcome("lost", "operations lost"),
    replace(
        _outcome("undecided", "operations undecided"),
        bounds=exact,
        estimator=ShareOf(lambda o: (o.outcome == "undecided", 1), lambda o: 0),
        worse=None,
        is_harm=False,
    ),
    replace(
        _jobs(
            "duplicate_jobs",
            "operations duplicated",
            _duplicates,
            "Jobs beyond the first for each operation, leaving out any that the lab's own server "
            "forgot unfinished. Three jobs for one payment count 2 here, and 1 where a report "
            'counts "duplicated" operations',
        ),
        baseline=HarmThreshold("duplicate jobs", _duplicates),
    ),
    replace(
        _jobs(
            "overdue_jobs",
            "jobs overdue",
            lambda operation: operation.overdue,
            "Undecided operations whose job is still not over, a whole patience after it was due. "
            "A blocked worker pool shows here. On a target, those whose job has "
            "[stopped](targets.md#jobs-that-fail-or-stop)",
        ),
        bounds=lambda scope, found: Bounds(found, scope.undecided),
    ),
    replace(
        _jobs(
            "failed_jobs",
            "operations with a failed job",
            lambda operation: operation.failed_jobs,
            "Jobs that ended as failed. That is harm only where "
            "[a fault did it to a target](targets.md#jobs-that-fail-or-stop)",
        ),
        baseline=HarmThreshold("failed jobs", lambda o: o.failed_jobs, lambda run: run.on_target),
    ),
)
