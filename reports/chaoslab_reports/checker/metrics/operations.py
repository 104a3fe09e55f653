"""The metrics that count operations by how they ended, and their jobs by what went wrong."""

from collections.abc import Callable
from dataclasses import replace

from chaoslab_reports.checker.metrics.record import (
    COUNT,
    Bounds,
    Harm,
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
    """The number of operations that a fault exposed.

    None if the history did not record what its faults did.
    """
    each = [operation.exposed for operation in operations]
    return None if None in each else each.count(True)


def _operations(
    name: str,
    which: str,
    counts: Callable[[Operation], int],
    meaning: str,
    harm: Harm | None = None,
) -> Metric:
    """A count of operations, to which each undecided one could add one."""
    return Metric(
        name=name,
        label=f"share of {which}",
        meaning=meaning,
        unit=COUNT,
        measure=lambda scope: scope.total(counts),
        bounds=lambda scope, found: Bounds(found, found + scope.undecided),
        estimator=share_of_operations(counts),
        harm=harm,
        counts_operations=True,
    )


def _outcome(outcome: str, which: str) -> Metric:
    meaning = f"Operations whose outcome is `{outcome}`"
    name, harm = OUTCOME_METRICS[outcome], _BAD_OUTCOMES.get(outcome)
    return _operations(name, which, lambda o: o.outcome == outcome, meaning, harm)


def _bad_outcome(outcome: str, present: str, meaning: str) -> Harm:
    return Harm(outcome, present, _ALL_SHOWN, meaning, lambda o, _: o.outcome == outcome)


def _jobs(
    name: str, which: str, count: Callable[[Operation], int], meaning: str, harm: Harm
) -> Metric:
    """A count of jobs, of which an operation can have any number."""
    metric = _operations(name, which, count, meaning, harm)
    return replace(metric, bounds=rising, counts_operations=False)


def _duplicates(operation: Operation) -> int:
    return operation.duplicates


def _crashed(operation: Operation) -> bool:
    return operation.crashes > 0


_ALL_SHOWN = "every result was shown"
_BAD_OUTCOMES = {
    "missed": _bad_outcome(
        "missed",
        "results were missed",
        "The job ended, and the person's patience ran out with nothing on the screen. "
        "A result that came later is still missed.",
    ),
    "wrong": _bad_outcome(
        "wrong",
        "the screen was wrong",
        'The screen contradicted every job made, such as "failed" for a payment that went through.',
    ),
    "refused": _bad_outcome(
        "refused", "operations were refused", "No job was made, and the person was told."
    ),
    "lost": _bad_outcome(
        "lost",
        "operations were lost",
        "No job was made and the person was not told, or the server forgot the job.",
    ),
}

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
            "Operations on which any fault had its effect",
        ),
        measure=lambda scope: count_exposed(scope.operations),
        worse=None,
    ),
    replace(
        _outcome("shown", "results shown"),
        worse="lower",
        baseline=HarmThreshold("results not shown", lambda operation: operation.outcome != "shown"),
    ),
    _outcome("missed", "results missed"),
    _operations(
        "late",
        "results shown late",
        lambda operation: operation.late,
        "The part of `missed_terminal` that was shown after patience ran out",
        _BAD_OUTCOMES["missed"],
    ),
    _operations(
        "never_shown",
        "results never shown",
        lambda operation: operation.never_shown,
        "The part of `missed_terminal` that was not shown by the run's end",
        _BAD_OUTCOMES["missed"],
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
    ),
    replace(
        _jobs(
            "duplicate_jobs",
            "operations duplicated",
            _duplicates,
            "Jobs beyond the first for each operation, leaving out any that the lab's own server "
            "forgot unfinished. Three jobs for one payment count 2 here, and 1 where a report "
            'counts "duplicated" operations',
            Harm(
                "duplicated",
                "jobs ran twice",
                "no job ran twice",
                "The server made more than one job for one operation.",
                lambda operation, _: operation.duplicates > 0,
                beyond_delay="everywhere",
            ),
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
            "stopped",
            Harm(
                "overdue",
                "jobs were overdue",
                _ALL_SHOWN,
                "The job was still not over, a whole patience after it was due; on a target, after "
                "its job_timeout.",
                lambda operation, _: operation.overdue,
                beyond_delay="on_target",  # only there is it a job that stopped
            ),
        ),
        bounds=lambda scope, found: Bounds(found, scope.undecided),
    ),
    replace(
        _jobs(
            "failed_jobs",
            "operations with a failed job",
            lambda operation: operation.failed_jobs,
            "Jobs that ended as failed. That is harm only where a fault did it to a target",
            Harm(
                "failed",
                "faults made jobs fail",
                "no fault failed a job",
                "A fault made the target's job fail.",
                lambda operation, _: operation.failed_by_fault,
                applies=lambda start: start.jobs_succeed,
                beyond_delay="everywhere",
            ),
        ),
        baseline=HarmThreshold("failed jobs", lambda o: o.failed_jobs, lambda run: run.on_target),
    ),
    replace(
        _operations(
            "crashed",
            "operations in which the client crashed",
            _crashed,
            "Operations in which an exception escaped your own `client`, or it broke its contract. "
            "Any fails the run, unless expected",
            Harm(
                "crashed",
                "the client crashed",
                "no client crashed",
                "An exception escaped the client's own code, or it broke its contract.",
                lambda operation, _: _crashed(operation),
                applies=lambda start: bool(start.client),
                beyond_delay="everywhere",
            ),
        ),
        measure=lambda scope: None if scope.history.start.real_app else scope.total(_crashed),
        baseline=HarmThreshold("crashes", _crashed, lambda run: bool(run.client)),
    ),
)
