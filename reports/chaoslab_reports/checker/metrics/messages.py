"""The metrics of a two-way run: whether messages arrived once, in order and soon."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from chaoslab_reports.checker.delivery import Delivery
from chaoslab_reports.checker.metrics.record import (
    COUNT,
    Bounds,
    Harm,
    HarmThreshold,
    MeanOf,
    Metric,
    PercentileOf,
    Scope,
    ShareOf,
    Times,
    rising,
    share_of_operations,
)
from chaoslab_reports.checker.metrics.times import median_and_p99
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.stats.confidence import Part


def _both_ways(count: Callable[[Delivery], int]) -> Callable[[Operation], int]:
    return lambda operation: count(operation.up) + count(operation.down)


_sent = _both_ways(lambda way: way.sent)
_awaited = _both_ways(lambda way: way.awaited)
_repeated = _both_ways(lambda way: way.repeated)
_GARBLED = Harm(
    "garbled",
    "messages were garbled",
    "no message was lost, repeated or out of order",
    "One of the operation's messages, in either direction, was lost, repeated or out of order.",
    lambda operation, _: operation.garbled,
    applies=lambda start: start.two_way,
)


def _sent_by_device(scope: Scope) -> dict[int, Part]:
    sent = Counter[int]()
    for operation in scope.operations:
        sent[operation.device] += _sent(operation)
    return scope.per_operation(sent)


def _harm_bounds(scope: Scope, found: float) -> Bounds | None:
    high = math.inf if scope.undecided else found + scope.total(_awaited)
    return Bounds(found, high) if scope.total(_sent) else None


def _harm(name: str, which: str, count: Callable[[Operation], int], meaning: str) -> Metric:
    return Metric(
        name=name,
        label=f"share of {which}",
        meaning=meaning,
        unit=COUNT,
        measure=lambda scope: scope.total(count) if scope.history.start.two_way else None,
        bounds=_harm_bounds,
        estimator=ShareOf(lambda operation: (count(operation), _sent(operation)), _awaited),
        harm=_GARBLED,
    )


METRICS = (
    Metric(
        name="messages",
        label="messages per operation",
        meaning="In a two-way run: the person's messages and the job's progress events together",
        unit=COUNT,
        measure=lambda scope: scope.total(_sent) if scope.history.start.two_way else None,
        bounds=rising,
        estimator=MeanOf(_sent_by_device),
        worse=None,
    ),
    replace(
        _harm(
            "messages_lost",
            "messages lost",
            _both_ways(lambda way: way.lost),
            "Messages that never arrived, although a later one or the end did, or patience ran "
            'out. An operation with this harm, or either of the next two, is "garbled"',
        ),
        baseline=HarmThreshold("operations with garbled messages", lambda o: o.garbled),
    ),
    replace(
        _harm(
            "messages_repeated",
            "operations with a repeated message",
            _repeated,
            "Arrivals after a message's first. Progress that a job's next attempt sends again is "
            "a new message",
        ),
        estimator=share_of_operations(_repeated),
    ),
    _harm(
        "messages_reordered",
        "messages out of order",
        _both_ways(lambda way: way.reordered),
        "Messages that first arrived after a later one",
    ),
    *median_and_p99(
        "send",
        "delay of messages to the server",
        PercentileOf(50, lambda o: Times(o.up.delays, o.up.awaited)),
        "foreground time from the person's message to the server's store. A lost one ranks last",
    ),
    *median_and_p99(
        "receive",
        "delay of messages to the screen",
        PercentileOf(50, lambda o: Times(o.down.delays, o.down.awaited)),
        "foreground time from the job's event to the screen. A lost one ranks last",
    ),
)
