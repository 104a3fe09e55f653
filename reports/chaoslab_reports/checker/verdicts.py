"""Whether a run met its expectations, or cannot tell.

Proven harm is never hidden. On a target, only harm that the scenario expects or accepts can pass.
"""

import math
from dataclasses import dataclass
from typing import Literal

from chaoslab_reports.checker.doubts import Doubt, proves_harm
from chaoslab_reports.checker.measures import Metrics
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.times import PERCENTILES, percentile, times_of
from chaoslab_reports.history.events import RunStarted
from chaoslab_reports.history.expectations import (
    COMPARISONS,
    HIGHER_IS_BETTER,
    OPERATION_COUNTS,
    STEP_COUNTS,
    DeviceKind,
    Expectation,
)
from chaoslab_reports.wording import counted

Verdict = Literal["pass", "fail", "inconclusive", "none"]
Result = Literal["pass", "fail", "inconclusive"]

# More time could only have added to these.
_RISING = (
    *("duplicate_jobs", "requests", "connections", "peak_rps", "peak_connections", "overload_s"),
    *("failed_jobs", "bytes", "radio_joules"),
)
_MESSAGE_HARMS = ("messages_lost", "messages_repeated", "messages_reordered")
_NEITHER_GOOD_NOR_BAD = ("operations", "exposed", "undecided", "messages")
# What a target must not do, each with the other metrics by which a scenario can speak of it.
_NO_HARM = {
    "duplicate_jobs": (),
    "late": ("missed_terminal", "shown"),
    "never_shown": ("missed_terminal", "shown"),
    "wrong_outcome": ("shown",),
    "refused": ("shown",),
    "lost": ("shown",),
    "overdue_jobs": (),
    "failed_jobs": (),
}


@dataclass(frozen=True)
class Check:
    expectation: Expectation
    found: float | None
    result: Result
    reason: str  # one sentence, fit for a log or a pull request
    needs_harm: bool = False  # it is a control's
    found_worse: bool = False  # if it failed: because things went badly, and not too well


def implied(start: RunStarted, operations: list[Operation]) -> list[Expectation]:
    """On a target, no harm is expected of which the scenario says nothing."""
    if not start.on_target:
        return []
    # A control that is too rare to insist on here still says that its harm is no surprise.
    controls = (each for each in start.skipped if each.needs_harm(len(operations)))
    stated = [*start.expectations, *controls]
    kinds = sorted({operation.kind for operation in operations})
    silent: dict[str, list[DeviceKind]] = {}
    for metric, others in _NO_HARM.items():
        covering = {each.kind for each in stated if each.metric in (metric, *others)}
        silent[metric] = [kind for kind in kinds if covering.isdisjoint((None, kind))]
    if silent["late"] == silent["never_shown"]:
        silent["missed_terminal"] = silent.pop("late")
        del silent["never_shown"]
    blamed = {operation.kind for operation in operations if operation.failed_by_fault}
    silent["failed_jobs"] = [kind for kind in silent["failed_jobs"] if kind in blamed]
    return [
        Expectation(metric, "==", 0, kind)
        for metric, which in silent.items()
        for kind in ([None] if which and which == kinds else which)
    ]


def check(
    expectation: Expectation, metrics: Metrics, operations: list[Operation], end_precision_s: float
) -> Check:
    """`metrics` and `operations` are those of the devices that the expectation is about."""
    found = metrics[expectation.metric]
    target = len(operations) if expectation.value == "all" else expectation.value
    result, reason = _compare(expectation, target, metrics, operations, end_precision_s)
    worse = found is not None and _is_worse(expectation, found, target)
    return Check(expectation, found, result, reason, expectation.needs_harm(len(operations)), worse)


def _is_worse(expectation: Expectation, found: float, target: float) -> bool:
    too_high = found > target or expectation.comparison in ("<", "<=")
    metric = expectation.metric
    return metric not in _NEITHER_GOOD_NOR_BAD and too_high != (metric in HIGHER_IS_BETTER)


def _compare(
    expectation: Expectation,
    target: float,
    metrics: Metrics,
    operations: list[Operation],
    end_precision_s: float,
) -> tuple[Result, str]:
    found = metrics[expectation.metric]
    no_messages = expectation.metric in _MESSAGE_HARMS and not metrics["messages"]
    no_steps = expectation.metric in STEP_COUNTS and not any(o.work.attempts for o in operations)
    if found is None or not operations or no_messages or no_steps:
        reason = f"expected {expectation}, but the run gave nothing to measure it on"
        return "inconclusive", reason
    low, high = _bounds(expectation.metric, found, operations)
    doubt = end_precision_s if expectation.metric.startswith("notice_") else 0.0
    high += doubt
    compare = COMPARISONS[expectation.comparison]
    # Testing the target too covers "==", which can hold between two bounds where it does not.
    answers = {compare(value, target) for value in (low, high, min(max(target, low), high))}
    # Rounding must not turn a near miss into "expected <= 1, found 1".
    rounded = found if round(found, 3) == target else round(found, 3)
    amount = "never" if found == math.inf else f"{rounded:.10g}"
    if expectation.metric in OPERATION_COUNTS:
        amount += f" of {len(operations)}"
    reason = f"expected {expectation}, found {amount}"
    if len(answers) == 1:
        return "pass" if True in answers else "fail", reason
    if not metrics["undecided"] and doubt:
        reason += f", which may be {doubt:g} s too short (fewer --devices are timed more closely)"
        return "inconclusive", reason
    undecided = counted(int(metrics["undecided"] or 0), "undecided operation")
    unfinished = any(operation.work.unfinished for operation in operations)
    if unfinished and expectation.metric in (*STEP_COUNTS, "takeover_s"):
        undecided = "jobs that had not ended"
    elif not metrics["undecided"]:
        undecided = "messages that were still on their way"
    reason += f"; {undecided} could still change that (raise `duration`)"
    return "inconclusive", reason


def _bounds(metric: str, found: float, operations: list[Operation]) -> tuple[float, float]:
    """The least and the most that the metric could be once the undecided operations end."""
    undecided = sum(operation.outcome == "undecided" for operation in operations)
    awaited = sum(operation.up.awaited + operation.down.awaited for operation in operations)
    if metric in PERCENTILES:
        times, rank = PERCENTILES[metric]
        known, unknown = times_of(times, operations)
        low, high = (percentile(known + [bound] * unknown, rank) for bound in (0.0, math.inf))
        assert low is not None
        assert high is not None
        return low, high
    if metric in (*_MESSAGE_HARMS, "messages"):
        return found, math.inf if undecided else found + awaited * (metric != "messages")
    if metric in STEP_COUNTS:
        # A job can run on after its operation is decided, as a duplicate does.
        return found, math.inf if undecided or any(o.work.unfinished for o in operations) else found
    if metric == "takeover_s":
        return max(cut.least_s for operation in operations for cut in operation.work.cuts), found
    if metric == "overdue_jobs":
        return found, undecided
    if not undecided or metric in ("operations", "undecided", "storm_rate"):
        return found, found
    if metric in OPERATION_COUNTS:
        return found, found + undecided
    if metric in _RISING:
        return found, math.inf
    if metric == "progress_seen":
        return 0.0, 1.0
    return (0.0, math.inf) if found == math.inf else (found, found)


def decide(
    checks: list[Check], doubts: list[Doubt], operations: list[Operation]
) -> tuple[Verdict, list[str]]:
    """The verdict and, unless all is well, the reasons for it."""
    failed = [check for check in checks if check.result == "fail"]
    if proven := [check for check in failed if not any(_excuses(d, check) for d in doubts)]:
        return "fail", [check.reason for check in proven]
    if proves_harm(operations, doubts) and all(check.needs_harm for check in checks):
        # A fault that did nothing takes nothing from the harm that the others did.
        doubts = [doubt for doubt in doubts if not doubt.idle_fault or failed]
    if standing := [doubt.reason for doubt in doubts if doubt.hides_harm or failed]:
        return "inconclusive", standing + [f"{c.reason}, which that may explain" for c in failed]
    if not any(operation.jobs_created for operation in operations):
        return "inconclusive", ["no job ran"]
    if unsure := [check.reason for check in checks if check.result == "inconclusive"]:
        return "inconclusive", unsure
    return "pass" if checks else "none", []


def _excuses(doubt: Doubt, failed: Check) -> bool:
    return doubt.could_cause(failed.expectation.metric) if failed.found_worse else doubt.hides_harm
