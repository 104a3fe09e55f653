"""Whether a run met its expectations, or cannot tell."""

import math
from dataclasses import dataclass
from typing import Literal

from chaoslab_reports.expectations import COMPARISONS, OUTCOME_METRICS, STEP_COUNTS, Expectation
from chaoslab_reports.facts import Facts
from chaoslab_reports.measures import Metrics
from chaoslab_reports.outcomes import Operation
from chaoslab_reports.times import PERCENTILES, percentile, times_of
from chaoslab_reports.wording import counted

Verdict = Literal["pass", "fail", "inconclusive", "none"]

# More time could only have added to these.
_RISING = (
    *("duplicate_jobs", "requests", "connections", "peak_rps", "peak_connections", "overload_s"),
    *("bytes", "radio_joules"),
)
_MESSAGE_HARMS = ("messages_lost", "messages_repeated", "messages_reordered")


@dataclass(frozen=True)
class Check:
    expectation: Expectation
    found: float | None
    result: Literal["pass", "fail", "inconclusive"]
    reason: str  # one sentence, fit for a log or a pull request


def check(
    expectation: Expectation, metrics: Metrics, operations: list[Operation], end_precision_s: float
) -> Check:
    """`metrics` and `operations` are those of the devices that the expectation is about."""
    found = metrics[expectation.metric]
    no_messages = expectation.metric in _MESSAGE_HARMS and not metrics["messages"]
    no_steps = expectation.metric in STEP_COUNTS and not any(o.work.attempts for o in operations)
    if found is None or not operations or no_messages or no_steps:
        reason = f"expected {expectation}, but the run gave nothing to measure it on"
        return Check(expectation, found, "inconclusive", reason)
    target = len(operations) if expectation.value == "all" else expectation.value
    low, high = _bounds(expectation.metric, found, operations)
    doubt = end_precision_s if expectation.metric.startswith("notice_") else 0.0
    high += doubt
    compare = COMPARISONS[expectation.comparison]
    # Testing the target too covers "==", which can hold between two bounds where it does not.
    answers = {compare(value, target) for value in (low, high, min(max(target, low), high))}
    # Rounding must not turn a near miss into "expected <= 1, found 1".
    rounded = found if round(found, 3) == target else round(found, 3)
    amount = "never" if found == math.inf else f"{rounded:.10g}"
    if expectation.metric in OUTCOME_METRICS.values():
        amount += f" of {len(operations)}"
    reason = f"expected {expectation}, found {amount}"
    if len(answers) == 1:
        return Check(expectation, found, "pass" if True in answers else "fail", reason)
    if not metrics["undecided"] and doubt:
        reason += f", which may be {doubt:g} s too short (fewer --devices are timed more closely)"
        return Check(expectation, found, "inconclusive", reason)
    undecided = counted(int(metrics["undecided"] or 0), "undecided operation")
    unfinished = any(operation.work.unfinished for operation in operations)
    if unfinished and expectation.metric in (*STEP_COUNTS, "takeover_s"):
        undecided = "jobs that had not ended"
    elif not metrics["undecided"]:
        undecided = "messages that were still on their way"
    reason += f"; {undecided} could still change that (raise `duration`)"
    return Check(expectation, found, "inconclusive", reason)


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
    if metric in OUTCOME_METRICS.values():
        return found, found + undecided
    if metric in _RISING:
        return found, math.inf
    if metric == "progress_seen":
        return 0.0, 1.0
    return (0.0, math.inf) if found == math.inf else (found, found)


def doubts(facts: Facts, operations: list[Operation]) -> list[str]:
    """Reasons why the run did not test what its scenario says, whatever it measured."""
    found = list(dict.fromkeys(facts.doubts))
    if facts.lags:
        worst = max(facts.lags, key=lambda lag: lag.seconds)
        found.append(
            f"the lab fell behind its clock ({worst.part}, by {worst.seconds:.1f} s at "
            f"{worst.at:.0f} s); use fewer devices or a quieter machine"
        )
    met = faults_met(facts, operations)
    crashes = {kill.began.fault for kill in facts.kills if kill.began.kind == "worker-crash"}
    idle = crashes - {cut.kill.fault for operation in operations for cut in operation.work.cuts}
    for index, fault in enumerate(facts.start.faults):
        if index not in met:
            found.append(f"the fault '{fault}' met no unfinished operation")
        elif index in idle:
            found.append(f"the fault '{fault}' cut no step short")
    return found


def faults_met(facts: Facts, operations: list[Operation]) -> set[int]:
    """Those that met an unfinished operation, by their index."""
    return {
        window.began.fault
        for operation in operations
        for window in facts.windows_on(operation.device)
        if operation.submitted_at <= window.end
        and window.began.at <= (facts.end if operation.shown_at is None else operation.shown_at)
    }


def decide(
    checks: list[Check], doubts: list[str], operations: list[Operation]
) -> tuple[Verdict, list[str]]:
    """The verdict and, unless all is well, the reasons for it."""
    if doubts:
        return "inconclusive", doubts
    if failed := [check.reason for check in checks if check.result == "fail"]:
        return "fail", failed
    if not any(operation.jobs_created for operation in operations):
        return "inconclusive", ["no job ran"]
    if unsure := [check.reason for check in checks if check.result == "inconclusive"]:
        return "inconclusive", unsure
    return "pass" if checks else "none", []
