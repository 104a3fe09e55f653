"""The figures of a real app's run behind the proxy. The checker has made every judgement here."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from chaoslab_reports.checker.exposure import FaultEffect
from chaoslab_reports.checker.missed import Fetch
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history.events import BY_HAND, Event, HistoryError
from chaoslab_reports.history.index import FaultWindow, HistoryIndex, JobRecord
from chaoslab_reports.history.real_app import RequestRecord
from chaoslab_reports.history.spans import intersect, length, merge

# An app may open the new connection just before it closes the old one.
_OVERLAP_S = 0.5
_SHORTEST_RATED_S = 1.0


@dataclass(frozen=True)
class JudgedJob:
    """One job, and what became of its result."""

    record: JobRecord
    fetch: Fetch
    stopped: bool  # by a fault

    @property
    def id_reached_app(self) -> bool:
        return any(each.accepted_at is not None for each in self.record.requests)


@dataclass(frozen=True)
class FiredFault:
    """A fault that the proxy injected, and what it did."""

    window: FaultWindow
    fired_by: str
    effect: FaultEffect

    @property
    def ended_at(self) -> float | None:
        return self.window.end if self.window.began.lasts and self.window.healed else None


@dataclass(frozen=True)
class RequestRate:
    """How many requests the app sent in some stretch of time."""

    requests: int
    seconds: float

    @property
    def per_minute(self) -> float | None:
        enough = self.seconds >= _SHORTEST_RATED_S
        return round(self.requests * 60 / self.seconds, 1) if enough else None


@dataclass(frozen=True)
class ProtocolUse:
    """What the app sent in one version of HTTP. None is what an old history did not record."""

    requests: int
    connections: int | None
    on_dead_connections: int | None

    @classmethod
    def of(cls, requests: list[RequestRecord]) -> "ProtocolUse":
        connections = {each.sent.connection for each in requests}
        if None in connections:
            return cls(len(requests), None, None)
        dead = sum(each.on_dead_connection for each in requests)
        return cls(len(requests), len(connections), dead)


class ProxyFindings:
    """A proxy's history, judged, and sorted as its reports show it."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.history = history = HistoryIndex(events)
        if not history.start.real_app:
            raise HistoryError("it is not a proxy's")
        self.run = run = assess(history)
        start, operations = history.start, run.operations
        fetches = {job: fetch for each in operations for job, fetch in each.fetches}
        stopped = {job for each in operations for job in each.stopped}
        self.jobs = [
            JudgedJob(record, fetches[job], job in stopped) for job, record in history.jobs.items()
        ]
        self.outcomes = Counter(job.fetch.outcome for job in self.jobs)
        self.failed = sum(job.record.state == "failed" for job in self.jobs)
        self.stopped = len(stopped)
        self.confirmed = sum(each.duplicates for each in operations)
        self.suspected = sum(each.suspected_duplicates for each in operations)
        self.storming = sum(each.pressure.is_storm for each in operations)
        self.submits = sum(len(each.tries) for each in history.operations.values())
        self.submit_retries = self.submits - len(operations)
        self.follow_retries = sum(map(_follow_retries, history.jobs.values()))
        self.exposed = sum(bool(o.exposed) for o in operations) if history.records_effects else None
        self.faults = [
            FiredFault(each, start.fired_by[each.began.fault], run.fault_effects[each.began.fault])
            for each in history.windows
            if start.fired_by[each.began.fault] != BY_HAND
        ]
        fired = zip(start.faults, start.fired_by, strict=True)
        self.skipped = [fault for fault, fired_by in fired if fired_by == BY_HAND]
        sent = history.app_requests.values()
        self.protocols = {
            http: ProtocolUse.of([each for each in sent if each.sent.http == http])
            for http in start.protocols
        }
        self.during_faults, self.outside_faults = self._rates()

    def _rates(self) -> tuple[RequestRate, RequestRate]:
        """The request rates during lasting faults, and outside them.

        Time before the first request is neither.
        """
        requests, end = self.history.requests, self.history.end
        start = requests[0].at if requests else end
        spans = merge((each.window.began.at, each.window.end) for each in self.faults)
        times = sorted(request.at for request in requests)
        during = sum(bisect_left(times, b) - bisect_left(times, a) for a, b in spans)
        seconds = length(intersect(spans, [(start, end)]))
        return (
            RequestRate(during, round(seconds, 3)),
            RequestRate(len(requests) - during, round(end - start - seconds, 3)),
        )


def _follow_retries(job: JobRecord) -> int:
    """Requests about the job that came after the last one on that route had failed."""
    last: dict[str, RequestRecord] = {}
    count = 0
    for request in (each for each in job.requests if each.sent.route != "submit"):
        before, last[request.sent.route] = last.get(request.sent.route), request
        if not (before and before.over and before.over.at <= request.sent.at + _OVERLAP_S):
            continue
        if before.over.result != "answered" or (before.status or 0) >= 400 or before.from_portal:
            # To close a stream that has brought the end is no failure.
            count += not any(before.sent.at <= each.at <= before.over.at for each in job.fetches)
    return count
