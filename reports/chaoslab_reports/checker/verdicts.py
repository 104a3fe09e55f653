"""Whether a run met its expectations, or cannot tell.

Proven harm is never hidden. On a target, only harm that the scenario expects or accepts can pass.
"""

import math
from dataclasses import dataclass
from typing import Literal

from chaoslab_reports.checker.doubts import Doubt, proves_harm
from chaoslab_reports.checker.metrics import HARM_OF, METRICS
from chaoslab_reports.checker.metrics.record import Scope
from chaoslab_reports.checker.outcomes import OUTCOME_METRICS, Operation
from chaoslab_reports.history.events import OPERATORS, DeviceKind, Expectation, RunStarted
from chaoslab_reports.wording import counted

Verdict = Literal["pass", "fail", "inconclusive", "none"]


@dataclass(frozen=True)
class Check:
    """One expectation, and how the run stood against it."""

    expectation: Expectation
    found: float | None
    result: Verdict
    reason: str  # one sentence, fit for a log or a pull request
    needs_harm: bool = False  # it is a control's
    found_worse: bool = False  # if it failed: because things went badly, and not too well


def implied(start: RunStarted, operations: list[Operation]) -> list[Expectation]:
    """The expectations that a target gets unasked: no harm of which the scenario says nothing."""
    if not start.on_target:
        return _no_crash(start, operations)
    # A control that is too rare to insist on here still says that its harm is no surprise.
    controls = (each for each in start.skipped if _needs_harm(each, len(operations)))
    stated = [*start.expectations, *controls]
    kinds = sorted({operation.kind for operation in operations})
    silent: dict[str, list[DeviceKind]] = {}
    for metric, harm in HARM_OF.items():
        if not (harm.applies(start) or any(harm.word in each.harms for each in operations)):
            continue
        covering = {each.kind for each in stated if speaks_of(each, metric)}
        silent[metric] = [kind for kind in kinds if covering.isdisjoint((None, kind))]
    del silent["missed_terminal"]  # its two parts stand for it, unless they agree
    if silent["late"] == silent["never_shown"]:
        silent["missed_terminal"] = silent.pop("late")
        del silent["never_shown"]
    blamed = {operation.kind for operation in operations if operation.failed_by_fault}
    silent["failed_jobs"] = [kind for kind in silent.get("failed_jobs", ()) if kind in blamed]
    return [
        Expectation(metric, "==", 0, kind)
        for metric, which in silent.items()
        for kind in ([None] if which and which == kinds else which)
    ]


def _no_crash(start: RunStarted, operations: list[Operation]) -> list[Expectation]:
    """A crash fails any run that does not expect it, though the lack of one passes none."""
    covering = {each.kind for each in start.expectations if each.metric == "crashed"}
    kinds = {each.kind for each in operations if each.crashes} - covering
    return [Expectation("crashed", "==", 0)] * (bool(kinds) and None not in covering)


def speaks_of(expectation: Expectation, metric: str) -> bool:
    """Whether an expectation says how much to expect of the harm that a metric counts."""
    harm = HARM_OF[metric]
    # A scenario can also speak of a bad outcome as a whole, or by how many are shown.
    others = (OUTCOME_METRICS[harm.word], "shown") if harm.word in OUTCOME_METRICS else ()
    return expectation.metric in (metric, *others) or harm.accepted_by(expectation)


def check(expectation: Expectation, scope: Scope, found: float | None) -> Check:
    """Judges one expectation, given the devices that it is about and its metric's value on them."""
    metric, size = METRICS[expectation.metric], len(scope.operations)
    target = size if expectation.value == "all" else expectation.value
    result, reason = _compare(expectation, target, scope, found)
    too_high = found is not None and (found > target or expectation.comparison in ("<", "<="))
    worse = found is not None and metric.worse == ("higher" if too_high else "lower")
    return Check(expectation, found, result, reason, _needs_harm(expectation, size), worse)


def _needs_harm(expectation: Expectation, operations: int) -> bool:
    """Whether it is a control's: a run in which nothing went wrong would violate it."""
    metric, holds = METRICS.get(expectation.metric), OPERATORS[expectation.comparison]
    target = operations if expectation.value == "all" else expectation.value
    if metric and metric.counts_operations and metric.higher_is_better:
        # Asking for more results than there are operations is a mistake, not a control.
        possible = target < operations or expectation.comparison == "<"
        return possible and not holds(operations, target)
    harms = HARM_OF.values()
    of_harm = expectation.metric in HARM_OF or any(h.accepted_by(expectation) for h in harms)
    return of_harm and not holds(0, target)


def _compare(
    expectation: Expectation, target: float, scope: Scope, found: float | None
) -> tuple[Verdict, str]:
    """The result and its reason: decided only if all values within the metric's bounds agree."""
    metric = METRICS[expectation.metric]
    if found is None or not scope.operations or not (bounds := metric.bounds(scope, found)):
        return "inconclusive", f"expected {expectation}, but the run gave nothing to measure it on"
    doubt = scope.history.start.end_precision_s if metric.from_job_end else 0.0
    low, high = bounds.low, bounds.high + doubt
    holds = OPERATORS[expectation.comparison]
    # Testing the target too covers "==", which can hold between two bounds where it does not.
    answers = {holds(value, target) for value in (low, high, min(max(target, low), high))}
    # Rounding must not turn a near miss into "expected <= 1, found 1".
    rounded = found if round(found, 3) == target else round(found, 3)
    amount = "never" if found == math.inf else f"{rounded:.10g}"
    if metric.counts_operations:
        amount += f" of {len(scope.operations)}"
    reason = f"expected {expectation}, found {amount}"
    if len(answers) == 1:
        return "pass" if True in answers else "fail", reason
    if not scope.undecided and doubt:
        reason += f", which may be {doubt:g} s too short (fewer --devices are timed more closely)"
        return "inconclusive", reason
    awaited = "messages that were still on their way"
    if scope.undecided:
        awaited = counted(scope.undecided, "undecided operation")
    reason += f"; {bounds.awaited or awaited} could still change that (raise `duration`)"
    return "inconclusive", reason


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
    """Whether the doubt could be why the check failed."""
    harm = HARM_OF.get(failed.expectation.metric)
    return doubt.could_cause(harm) if failed.found_worse else doubt.hides_harm
