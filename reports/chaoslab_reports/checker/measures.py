"""The metrics of a run.

A time that never came is infinite here, so that it compares as later than any limit.
None means that the metric does not apply.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.times import PERCENTILES, percentile, sample_of
from chaoslab_reports.history.events import ConnectionOpened, RequestSeen
from chaoslab_reports.history.expectations import METRIC_UNITS, OUTCOME_METRICS, DeviceKind
from chaoslab_reports.history.index import HistoryIndex
from chaoslab_reports.history.spans import Span, covers, intersect, length, merge, subtract

Metrics = dict[str, float | None]


class Load(NamedTuple):
    """What one device asked of the gateway. "Under fault" is while it also waited for a result."""

    requests: int
    requests_under_fault: int
    minutes_under_fault: float


def measure(
    facts: HistoryIndex, operations: list[Operation], kind: DeviceKind | None = None
) -> Metrics:
    """Over all devices, or those of one kind."""
    devices = {index for index, found in enumerate(facts.start.devices) if kind in (None, found)}
    operations = [operation for operation in operations if operation.device in devices]
    requests = [request for request in facts.requests if request.device in devices]
    traffic = [event for event in facts.traffic if event.device in devices]
    joules = [event.radio_joules for event in traffic if event.radio_joules is not None]
    outcomes = Counter[str](operation.outcome for operation in operations)
    changes = [
        1 if isinstance(event, ConnectionOpened) else -1
        for event in facts.connections
        if event.device in devices
    ]
    metrics: Metrics = {
        "operations": len(operations),
        "exposed": count_exposed(operations),
        "late": sum(operation.late for operation in operations),
        "never_shown": sum(operation.never_shown for operation in operations),
        "failed_jobs": sum(operation.failed_jobs for operation in operations),
        **{metric: outcomes[outcome] for outcome, metric in OUTCOME_METRICS.items()},
        "duplicate_jobs": sum(max(0, operation.jobs_created - 1) for operation in operations),
        "overdue_jobs": sum(operation.overdue for operation in operations),
        **{
            metric: percentile(sample_of(times, operations), rank)
            for metric, (times, rank) in PERCENTILES.items()
        },
        "progress_seen": _ratio(
            sum(operation.progress_seen for operation in operations),
            sum(operation.progress_made for operation in operations),
        ),
        "requests": len(requests),
        "connections": changes.count(1),
        "peak_rps": max(requests_per_second(requests).values(), default=0),
        "peak_connections": max(accumulate(changes), default=0),
        "storm_rate": _storm_rate(facts, operations),
        "overload_s": _overload(facts),
        "recovery_s": _recovery(facts, operations),
        "bytes": _ratio(sum(e.bytes for e in traffic), len(operations)) if traffic else None,
        "radio_joules": _ratio(sum(joules), len(operations)) if joules else None,
        **_messages(operations, two_way=facts.start.two_way),
        **_steps(operations, facts.start.steps),
    }
    return {name: metrics[name] for name in METRIC_UNITS}


def count_exposed(operations: list[Operation]) -> int | None:
    each = [operation.exposed for operation in operations]
    return None if None in each else each.count(True)


def _messages(operations: list[Operation], *, two_way: bool) -> Metrics:
    ways = [way for operation in operations for way in (operation.up, operation.down)]
    counts = {
        "messages": sum(way.sent for way in ways),
        "messages_lost": sum(way.lost for way in ways),
        "messages_repeated": sum(way.repeated for way in ways),
        "messages_reordered": sum(way.reordered for way in ways),
    }
    return {name: count if two_way else None for name, count in counts.items()}


def _steps(operations: list[Operation], steps: int) -> Metrics:
    works = [operation.work for operation in operations]
    return {
        "steps_repeated": sum(len(work.repeats) for work in works) if steps else None,
        "compensations_missed": sum(w.compensations_missed for w in works) if steps > 1 else None,
        "takeover_s": max((cut.takeover_s for work in works for cut in work.cuts), default=None),
    }


def requests_per_second(requests: Iterable[RequestSeen]) -> Counter[int]:
    return Counter(int(request.at) for request in requests)


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _overload(facts: HistoryIndex) -> int:
    capacity = facts.start.capacity or math.inf
    return sum(count > capacity for count in requests_per_second(facts.requests).values())


def loads(facts: HistoryIndex, operations: list[Operation]) -> dict[int, Load]:
    """By device, for those that have one of the operations."""
    waiting: dict[int, list[Span]] = defaultdict(list)
    for operation in operations:
        until = facts.end if operation.shown_at is None else operation.shown_at
        waiting[operation.device].append((operation.submitted_at, until))
    sent: dict[int, list[float]] = defaultdict(list)
    for request in facts.requests:
        sent[request.device].append(request.at)
    found = {}
    for device, spans in waiting.items():
        exposed = intersect(merge(spans), facts.under(device, lambda fault: fault.lasts))
        # An app that is not running cannot storm, and its time would only water the rate down.
        exposed = subtract(exposed, facts.under(device, lambda fault: fault.background))
        under_fault = sum(covers(exposed, at) for at in sent[device])
        found[device] = Load(len(sent[device]), under_fault, length(exposed) / 60)
    return found


def _storm_rate(facts: HistoryIndex, operations: list[Operation]) -> float | None:
    each = loads(facts, operations).values()
    rate = _ratio(
        sum(load.requests_under_fault for load in each),
        sum(load.minutes_under_fault for load in each),
    )
    only_away = any(
        window.began.background and window.end > window.began.at
        for operation in operations
        for window in facts.windows_on(operation.device)
    )
    return 0.0 if rate is None and only_away else rate


def _recovery(facts: HistoryIndex, operations: list[Operation]) -> float | None:
    if not facts.windows or not all(window.healed for window in facts.windows):
        return None
    delays = []
    for operation in operations:
        # Each device's own last fault, or the few that healed last would speak for all.
        healed_at = max((w.end for w in facts.windows_on(operation.device)), default=-math.inf)
        if operation.server_done_at is None or operation.server_done_at > healed_at:
            continue
        if operation.shown_at is None:
            delays.append(math.inf)
        elif operation.shown_at > healed_at:
            delays.append(
                math.inf if operation.outcome == "wrong" else operation.shown_at - healed_at
            )
    return percentile(delays, 99)
