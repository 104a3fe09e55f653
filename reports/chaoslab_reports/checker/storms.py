"""Decides whether an app stormed: it kept asking a server that could not answer.

It is the one rule for a simulated app and for a real one behind a proxy.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from chaoslab_reports.history.index import HistoryIndex, OperationRecord

# That is 30 a minute. Any backoff is quick at first, so a few quick retries are no storm: one from
# 1 s to 15 s, with full jitter, sends about 8 in that time.
STORM_REQUESTS, STORM_WITHIN_S = 20, 40.0

_STREAMS = ("events", "socket")  # which end by being cut, often after much news
_BRINGS_NEWS = (*_STREAMS, "poll")
_CUT = ("connection reset", "cut short")


class Pressure(NamedTuple):
    """How hard one operation pressed a server that was down, refusing or over capacity."""

    most_requests: int = 0  # within STORM_WITHIN_S, for each tap
    longest_s: float = 0.0  # from the first such request of a streak to its last

    @property
    def is_storm(self) -> bool:
        return self.most_requests >= STORM_REQUESTS

    @property
    def could_show_storm(self) -> bool:
        """Whether it went on for long enough that one request a second would be a storm."""
        return self.is_storm or self.longest_s >= STORM_REQUESTS


def overloaded_seconds(history: HistoryIndex) -> set[int]:
    """The whole seconds in which the gateway got more requests than its capacity."""
    if not (capacity := history.start.capacity):
        return set()
    return {second for second, count in history.requests_per_second.items() if count > capacity}


def pressure_of(operation: OperationRecord, overloaded: set[int]) -> Pressure:
    """An answer to a held request ends its route's streak: to ask again after news is no retry.

    An answer to a status request does not, since a rate limit lets some of those through.
    """
    most, longest = 0, 0.0
    recent, since = deque[tuple[float, str]](), dict[str, float]()
    for at, route, refused in sorted(_answered(operation)):
        if refused or int(at) in overloaded:
            recent.append((at, route))
            while at - recent[0][0] > STORM_WITHIN_S:
                recent.popleft()
            most, longest = max(most, len(recent)), max(longest, at - since.setdefault(route, at))
        elif route in _BRINGS_NEWS and since.pop(route, None) is not None:
            recent = deque(each for each in recent if each[1] != route)
    # A second tap is the person's doing, and has retries of its own.
    return Pressure(most // max(1, operation.taps), longest)


def _answered(operation: OperationRecord) -> Iterator[tuple[float, str, bool]]:
    """The requests that reached the gateway: when each was sent, its route, and whether it failed.

    The person's messages are left out, since their pace is not the app's choice.
    """
    for request in operation.app_requests:
        status = 0 if request.from_portal else request.status or 0
        refused = request.discarded or request.limited or status == 429 or status >= 500
        if status or refused:
            yield request.sent.at, request.sent.route, refused
    for attempt in operation.attempts:
        refused = attempt.result.isdecimal() and int(attempt.result) >= 400
        refused |= attempt.result in _CUT and attempt.route not in _STREAMS
        if (attempt.ok or refused) and attempt.route != "messages":
            yield attempt.started_at, attempt.route, refused
