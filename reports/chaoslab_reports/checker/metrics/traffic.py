"""The metrics of what the devices cost the gateway and themselves, and of their recovery."""

import math
from collections import Counter, defaultdict
from itertools import accumulate, chain

from chaoslab_reports.checker.metrics.record import (
    BYTES,
    COUNT,
    JOULES,
    NUMBER,
    SECONDS,
    Bounds,
    CostThreshold,
    Harm,
    MeanOf,
    Metric,
    OverSeeds,
    PercentileOf,
    Scope,
    Times,
    exact,
    rising,
    share_of_operations,
)
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.storms import STORM_REQUESTS, STORM_WITHIN_S, overloaded_seconds
from chaoslab_reports.history.events import ConnectionOpened, Expectation
from chaoslab_reports.history.spans import Span, count_within, intersect, length, merge, subtract
from chaoslab_reports.stats.comparison import Margin
from chaoslab_reports.stats.confidence import Part, percentile, ratio
from chaoslab_reports.wording import number


def _requests(scope: Scope) -> Counter[int]:
    return Counter({device: len(times) for device, times in scope.request_times.items()})


def _peak_rps(scope: Scope) -> int:
    per_second = Counter(map(int, chain.from_iterable(scope.request_times.values())))
    return max(per_second.values(), default=0)


def _connections(scope: Scope) -> Counter[int]:
    opened = (each for each in scope.history.connections if isinstance(each, ConnectionOpened))
    return Counter(each.device for each in opened if each.device in scope.devices)


def _peak_connections(scope: Scope) -> int:
    events = (each for each in scope.history.connections if each.device in scope.devices)
    return max(accumulate(1 if isinstance(e, ConnectionOpened) else -1 for e in events), default=0)


def _bytes(scope: Scope) -> dict[int, Part]:
    amounts = {e.device: e.bytes for e in scope.history.traffic if e.device in scope.devices}
    return scope.per_operation(amounts) if amounts else {}


def _joules(scope: Scope) -> dict[int, Part]:
    traffic = (each for each in scope.history.traffic if each.device in scope.devices)
    amounts = {each.device: each.radio_joules for each in traffic if each.radio_joules is not None}
    return scope.per_operation(amounts) if amounts else {}


def _under_fault(scope: Scope) -> dict[int, Part]:
    """By device: its requests while it waited under a lasting fault, and for how many minutes."""
    history = scope.history
    waiting: dict[int, list[Span]] = defaultdict(list)
    for operation in scope.operations:
        until = history.end if operation.shown_at is None else operation.shown_at
        waiting[operation.device].append((operation.submitted_at, until))
    parts: dict[int, Part] = {}
    for device, spans in waiting.items():
        exposed = intersect(merge(spans), history.under(device, lambda fault: fault.lasts))
        # An app that is not running cannot storm, and its time would only water the rate down.
        running = subtract(exposed, history.under(device, lambda fault: fault.stops_app))
        sent = count_within(running, scope.request_times.get(device, []))
        parts[device] = sent, length(running) / 60
    return parts


def _storm_rate(scope: Scope) -> float | None:
    rate = ratio(_under_fault(scope).values())
    only_away = any(
        window.began.stops_app and window.end > window.began.at
        for operation in scope.operations
        for window in scope.history.windows_on(operation.device)
    )
    return 0.0 if rate is None and only_away else rate


def _accepts_storms(expectation: Expectation) -> bool:
    """Whether it holds `storm_rate` to a figure that only a storm reaches."""
    high = expectation.value != "all" and expectation.value > STORM_REQUESTS * 60 / STORM_WITHIN_S
    return expectation.metric == "storm_rate" and high


def _recovery(operation: Operation) -> Times:
    if operation.recovery_s is None:
        return Times([], 0)
    return Times([], 1) if operation.outcome == "undecided" else Times([operation.recovery_s], 0)


def _recovery_bounds(scope: Scope, found: float) -> Bounds:
    """The bounds of the time to recover.

    A result that is still awaited has ranked last, so it can only change a "never".
    """
    return Bounds(0.0 if scope.undecided and found == math.inf else found, found)


_RECOVERY = PercentileOf(99, _recovery)
_STORM = f"{STORM_REQUESTS} requests or more in {STORM_WITHIN_S:g} s"

METRICS = (
    Metric(
        name="requests",
        label="requests per operation",
        meaning="Requests that reached the gateway, including those it refused",
        unit=COUNT,
        measure=lambda scope: _requests(scope).total(),
        bounds=rising,
        estimator=MeanOf(lambda s: s.per_operation(_requests(s))),
        baseline=CostThreshold("requests per operation", Margin(relative=0.25, absolute=1), number),
    ),
    Metric(
        name="connections",
        label="connections per operation",
        meaning="Connections opened to the gateway",
        unit=COUNT,
        measure=lambda scope: _connections(scope).total(),
        bounds=rising,
        estimator=MeanOf(lambda s: s.per_operation(_connections(s)), zero_is_unrecorded=True),
    ),
    Metric(
        name="peak_rps",
        label="peak requests a second",
        meaning="Requests in the busiest whole second",
        unit=COUNT,
        measure=_peak_rps,
        bounds=rising,
        estimator=OverSeeds(),
    ),
    Metric(
        name="peak_connections",
        label="peak connections",
        meaning="The most connections open at the gateway at once, including dead ones that it "
        "has not noticed",
        unit=COUNT,
        measure=_peak_connections,
        bounds=rising,
        estimator=OverSeeds(),
    ),
    Metric(
        name="storming",
        label="share of operations in a polling storm",
        meaning=f"Operations for which the app sent {_STORM}, each of them refused, cut off or "
        "sent to a gateway over its `capacity`. A second tap doubles the allowance, and a long "
        "poll that is answered starts the count again. The person's messages do not count",
        unit=COUNT,
        measure=lambda scope: scope.total(lambda operation: operation.pressure.is_storm),
        bounds=lambda scope, found: Bounds(
            found, scope.total(lambda each: each.pressure.is_storm or each.outcome == "undecided")
        ),
        estimator=share_of_operations(lambda operation: operation.pressure.is_storm),
        harm=Harm(
            "storming",
            "apps stormed the server",
            "no app stormed the server",
            f"The app sent {_STORM} to a server that was down, refusing or over capacity.",
            lambda operation, _: operation.pressure.is_storm,
            beyond_delay="everywhere",
            accepted_by=_accepts_storms,
        ),
        counts_operations=True,
    ),
    Metric(
        name="storm_rate",
        label="requests a minute per waiting device",
        meaning="Requests a minute from a device that is waiting for a result during a lasting "
        "fault. Time while the app is suspended or killed is left out",
        unit=NUMBER,
        measure=_storm_rate,
        # It is a rate over the time spent undecided, and under an endless outage all stay so.
        bounds=exact,
        estimator=MeanOf(_under_fault),
        baseline=CostThreshold(
            "storm rate", Margin(relative=0.25, absolute=2), lambda rate: f"{number(rate)} a minute"
        ),
    ),
    Metric(
        name="overload_s",
        label="time over capacity",
        meaning="Whole seconds with more requests than the gateway's `capacity`; 0 without one. "
        "It is always over all devices",
        unit=SECONDS,
        measure=lambda scope: len(overloaded_seconds(scope.history)),
        bounds=rising,
        estimator=OverSeeds(),
    ),
    Metric(
        name="recovery_s",
        label="time to recover",
        meaning="Of the results that were waiting when a device's last fault ended, the 99th "
        "percentile of the time from then to the screen. One never shown, or shown wrongly, "
        "ranks last",
        unit=SECONDS,
        measure=lambda scope: percentile(_RECOVERY.sample(scope.operations), _RECOVERY.rank),
        bounds=_recovery_bounds,
        estimator=_RECOVERY,
    ),
    Metric(
        name="bytes",
        label="data per operation",
        meaning="Sent and received per operation, with TCP/IP headers and retransmissions",
        unit=BYTES,
        measure=lambda scope: ratio(_bytes(scope).values()),
        bounds=rising,
        estimator=MeanOf(_bytes, zero_is_unrecorded=True),
    ),
    Metric(
        name="radio_joules",
        label="modelled radio energy per operation",
        meaning="Radio energy per operation, by a model",
        unit=JOULES,
        measure=lambda scope: ratio(_joules(scope).values()),
        bounds=rising,
        estimator=MeanOf(_joules, zero_is_unrecorded=True),
        model="Energy is a model of a radio, not a measurement.",
    ),
)
