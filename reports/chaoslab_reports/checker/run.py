"""One run, measured and judged: what tables, charts and pages are made from."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial

from chaoslab_reports.checker.causes import causes, limitations
from chaoslab_reports.checker.doubts import doubts_of, proves_harm
from chaoslab_reports.checker.exposure import FaultEffect, fault_effects
from chaoslab_reports.checker.measures import Load, Metrics, loads, measure, requests_per_second
from chaoslab_reports.checker.outcomes import Operation, judge_operations
from chaoslab_reports.checker.verdicts import Check, Verdict, check, decide, implied
from chaoslab_reports.history.events import ConnectionOpened, Event, RunStarted, Traffic
from chaoslab_reports.history.expectations import DeviceKind, Expectation
from chaoslab_reports.history.index import FaultWindow, HistoryIndex

_UNSTATED = " (on a target, harm is expected only where an [[expect]] table says so)"


@dataclass(frozen=True)
class Run:
    """Holds no history, so that many runs fit in memory at once."""

    start: RunStarted
    simulated_s: float
    wall_s: float
    replay: str  # the command that runs it again
    operations: list[Operation]
    metrics: Metrics
    metrics_by_kind: dict[DeviceKind, Metrics]  # the kinds that the run has
    requests_per_second: dict[int, int]  # seconds without a request are left out
    loads: dict[int, Load]  # by device
    traffic: dict[int, Traffic]  # by device
    connections: dict[int, int]  # how many each device opened
    fault_windows: list[FaultWindow]
    checks: list[Check]
    verdict: Verdict
    reasons: list[str]  # why it failed or is inconclusive
    fault_effects: list[FaultEffect]
    proves_harm: bool  # that no doubt could have caused
    in_doubt: bool  # its figures cannot be relied on, even if it proves a failure
    limitations: list[str]  # what the verdict leaves out


def assess(events: Iterable[Event], *, wall_s: float = 0.0, replay: str = "") -> Run:
    facts = HistoryIndex(events)
    operations = judge_operations(facts)
    measured = cache(partial(measure, facts, operations))  # for a kind of device, or None for all

    def judged(expectation: Expectation) -> Check:
        return check(
            expectation,
            measured(expectation.kind),
            [operation for operation in operations if expectation.kind in (None, operation.kind)],
            facts.start.end_precision_s,
        )

    checks = [*map(judged, facts.start.expectations)]
    checks += _as_unstated([*map(judged, implied(facts.start, operations))])
    doubts = doubts_of(facts, operations)
    verdict, reasons = decide(checks, doubts, operations)
    open_doubts = [doubt.reason for doubt in doubts if doubt.hides_harm]
    if verdict in ("fail", "inconclusive"):
        reasons += causes(facts, operations)
    if verdict == "fail":
        reasons += [f"not settled, though it cannot explain that: {each}" for each in open_doubts]
    kinds = sorted(set(facts.start.devices), reverse=True)
    return Run(
        start=facts.start,
        simulated_s=facts.end,
        wall_s=wall_s,
        replay=replay,
        operations=operations,
        metrics=measured(None),
        metrics_by_kind={kind: measured(kind) for kind in kinds},
        requests_per_second=dict(requests_per_second(facts.requests)),
        loads=loads(facts, operations),
        traffic={event.device: event for event in facts.traffic},
        connections=Counter(e.device for e in facts.connections if isinstance(e, ConnectionOpened)),
        fault_windows=facts.windows,
        checks=checks,
        verdict=verdict,
        reasons=reasons,
        fault_effects=fault_effects(facts, [operation.faults for operation in operations]),
        proves_harm=proves_harm(operations, doubts),
        in_doubt=verdict == "inconclusive" or (verdict == "fail" and bool(open_doubts)),
        limitations=limitations(facts, operations)
        + (open_doubts if verdict in ("pass", "none") else []),
    )


def _as_unstated(checks: list[Check]) -> list[Check]:
    """Undecided operations leave every harm open, and that is told only once."""
    unsure = [each for each in checks if each.result == "inconclusive"]
    return [
        replace(each, reason=each.reason + _UNSTATED * (each.result == "fail"))
        for each in checks
        if each not in unsure[1:]
    ]
