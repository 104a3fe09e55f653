"""One run, measured and judged: what tables, charts and pages are made from."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from chaoslab_reports.expectations import DeviceKind
from chaoslab_reports.facts import Facts, FaultWindow
from chaoslab_reports.history import ConnectionOpened, Event, RunStarted, Traffic
from chaoslab_reports.measures import Load, Metrics, loads, measure, requests_per_second
from chaoslab_reports.outcomes import Operation, judge_operations
from chaoslab_reports.verdicts import Check, Verdict, check, decide, doubts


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


def assess(events: Iterable[Event], *, wall_s: float = 0.0, replay: str = "") -> Run:
    facts = Facts(events)
    operations = judge_operations(facts)
    metrics = measure(facts, operations)
    checks = [
        check(
            expectation,
            measure(facts, operations, expectation.kind) if expectation.kind else metrics,
            [operation for operation in operations if expectation.kind in (None, operation.kind)],
            facts.start.end_precision_s,
        )
        for expectation in facts.start.expectations
    ]
    verdict, reasons = decide(checks, doubts(facts, operations), operations)
    kinds = sorted(set(facts.start.devices), reverse=True)
    return Run(
        start=facts.start,
        simulated_s=facts.end,
        wall_s=wall_s,
        replay=replay,
        operations=operations,
        metrics=metrics,
        metrics_by_kind={kind: measure(facts, operations, kind) for kind in kinds},
        requests_per_second=dict(requests_per_second(facts.requests)),
        loads=loads(facts, operations),
        traffic={event.device: event for event in facts.traffic},
        connections=Counter(e.device for e in facts.connections if isinstance(e, ConnectionOpened)),
        fault_windows=facts.windows,
        checks=checks,
        verdict=verdict,
        reasons=reasons,
    )
