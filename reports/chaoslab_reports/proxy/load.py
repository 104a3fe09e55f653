"""How hard the app tried: its retries, and its rate of requests in and out of faults."""

from collections import Counter
from dataclasses import dataclass

from chaoslab_reports.history.spans import covers, intersect, length
from chaoslab_reports.proxy.history import History, Request

# An app may open the new connection just before it closes the old one.
_OVERLAP_S = 0.5
_SHORTEST_RATED_S = 1.0


@dataclass(frozen=True)
class Rate:
    requests: int
    seconds: float

    @property
    def per_minute(self) -> float | None:
        enough = self.seconds >= _SHORTEST_RATED_S
        return round(self.requests * 60 / self.seconds, 1) if enough else None


def rates(history: History) -> tuple[Rate, Rate]:
    """During lasting faults, and outside them. Time before the app's first request is neither."""
    start = history.requests[0].at if history.requests else history.until
    spans = history.fault_spans()
    during = sum(covers(spans, request.at) for request in history.requests)
    seconds = length(intersect(spans, [(start, history.until)]))
    return (
        Rate(during, round(seconds, 3)),
        Rate(len(history.requests) - during, round(history.until - start - seconds, 3)),
    )


def per_second(history: History) -> Counter[int]:
    return Counter(int(request.at) for request in history.requests)


def follow_retries(history: History) -> int:
    """Requests about a job that came after the last one on that route had failed."""
    last: dict[tuple[int, str], Request] = {}
    count = 0
    for request in history.requests:
        if request.job is None or request.route in ("submit", "other"):
            continue
        before = last.get((request.job, request.route))
        last[request.job, request.route] = request
        if before and before.over_at is not None and before.over_at <= request.at + _OVERLAP_S:
            fetches = history.jobs[request.job].fetches
            # To close a stream that has brought the end is no failure.
            had_end = any(before.at <= fetch.at <= before.over_at for fetch in fetches)
            count += _failed(before) and not had_end
    return count


def _failed(request: Request) -> bool:
    return request.ending != "answered" or (request.status or 0) >= 400
