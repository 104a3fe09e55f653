"""Brings old histories up to date: the traits of their faults, and a proxy's format 1.

What is here describes files that users have, so it never changes or grows.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec

from chaoslab_reports.history import events as h

_BEFORE_TRAITS = {
    "lost-response": h.FaultTraits(
        "touched",
        discards_answers=True,
        if_idle="discarded no answer (with `answers = 1` and no `for`, it waits for one)",
    ),
    "network": h.FaultTraits(
        "touched", if_idle="was crossed by no packet of an unfinished operation"
    ),
    "outage": h.FaultTraits("refused"),
    "restart": h.FaultTraits("server"),
    "worker-crash": h.FaultTraits("server", must_cut_step=True),
}
_USUAL = h.FaultTraits("waiting")


def traits_of(kind: str, stored: Mapping[str, h.FaultTraits]) -> h.FaultTraits:
    """The traits that a history has for that kind, or those of the time before any had them."""
    return stored.get(kind) or _BEFORE_TRAITS.get(kind, _USUAL)


class _OldRequest(msgspec.Struct):
    at: float
    method: str
    path: str
    route: h.RequestRoute = "other"
    job: int | None = None  # an index
    status: int | None = None
    ending: h.RequestEnding | Literal["open"] = "open"
    over_at: float | None = None
    key: int | None = None
    body: int | None = None
    reached_target: bool = False
    target_status: int | None = None
    accepted_at: float | None = None


class _OldFetch(msgspec.Struct):
    at: float
    state: h.EndState
    route: h.RequestRoute


class _OldJob(msgspec.Struct):
    name: str
    created_at: float
    running_at: float
    ended_at: float | None = None
    state: h.EndState | None = None
    problem: str = ""
    fetches: list[_OldFetch] = []
    unread_at: float | None = None
    elsewhere: bool = False
    echoed: bool = False
    overdue: bool = False


class _OldFault(msgspec.Struct):
    at: float
    kind: str
    description: str
    fired_by: str
    lasts: bool
    cuts_off: bool
    ended_at: float | None = None
    touched: list[int] | None = None  # indexes of requests; None if that was not recorded


class _OldHistory(msgspec.Struct):
    scenario: str
    seed: int
    patience: float
    assumptions: tuple[tuple[str, str], ...] = ()
    until: float = 0.0
    requests: list[_OldRequest] = []
    jobs: list[_OldJob] = []
    faults: list[_OldFault] = []
    unfired: list[str] = []
    skipped: list[str] = []
    doubts: list[str] = []
    worst_lag: float = 0.0
    away: list[tuple[float, float | None]] = []  # when the person was told to leave the app
    patience_after_faults: bool = False


def from_proxy_format_1(stored: bytes) -> list[h.Event]:
    """The events of a history that was tables of requests, jobs and faults."""
    old = msgspec.json.decode(stored, type=_OldHistory)
    if any(r.job is not None and r.job not in range(len(old.jobs)) for r in old.requests):
        raise h.HistoryError("it is damaged (a request names a job that is not there)")
    if any(i not in range(len(old.requests)) for f in old.faults for i in f.touched or ()):
        raise h.HistoryError("it is damaged (a fault names a request that is not there)")
    if len({job.name for job in old.jobs}) < len(old.jobs):
        raise h.HistoryError("it is damaged (two jobs have one name)")
    start = h.RunStarted(
        0.0,
        # As of a run, format 1 says that the effects of faults were not recorded.
        format=1 if any(fault.touched is None for fault in old.faults) else 2,
        scenario=old.scenario,
        strategy="",
        engine="proxy",
        seed=old.seed,
        duration=old.until,
        patience=old.patience,
        devices=("web",),
        faults=(*(fault.description for fault in old.faults), *old.skipped, *old.unfired),
        assumptions=old.assumptions,
        patience_after_faults=old.patience_after_faults,
        on_target=True,
        real_app=True,
        fired_by=(*(fault.fired_by for fault in old.faults),)
        + (h.BY_HAND,) * len(old.skipped)
        + ("scenario",) * len(old.unfired),
    )
    events = [*_requests(old), *_jobs(old), *_faults(old)]
    events += [h.Doubted(old.until, reason, "nothing") for reason in old.doubts]
    events += [h.LabLagged(old.until, h.OLD_PROXY, old.worst_lag)] * bool(old.worst_lag)
    return [start, *sorted(events, key=lambda event: event.at), h.RunEnded(old.until)]


def _requests(old: _OldHistory) -> Iterator[h.Event]:
    """The events of each request. What has no time of its own is dated with the request."""
    for number, request in enumerate(old.requests):
        at, name, is_submit = request.at, str(number), request.route == "submit"
        job = None if request.job is None else old.jobs[request.job]
        asked_about = job.name if job and not is_submit else None
        yield h.RequestSent(at, name, request.method, request.path, request.route, asked_about)
        if is_submit:
            yield h.SubmitRead(at, name, request.key, request.body)
        if request.reached_target:
            yield h.SubmitForwarded(at, name)
        if job and is_submit:
            # Before there was a field for it, this was the name of a job whose ID held its key.
            echoed = job.echoed or bool(re.fullmatch(r"#[0-9a-f]{8}", job.name))
            yield h.SubmitAnswered(at, name, request.target_status or 0, job.name, echoed)
        elif request.target_status:
            yield h.SubmitAnswered(at, name, request.target_status)
        if request.status:
            yield h.AnswerBegan(at, name, request.status)
        if request.status == 429:
            yield h.RateLimited(at, 0, name)
        if job and request.accepted_at is not None:
            yield h.Accepted(request.accepted_at, name, job.name)
        if request.over_at is not None:
            ok = request.ending != "cut"
            yield h.Attempted(request.over_at, name, request.route, at, request.ending, ok)


def _jobs(old: _OldHistory) -> Iterator[h.Event]:
    submits = [(r.job, str(i)) for i, r in enumerate(old.requests) if r.route == "submit"]
    makers = dict(reversed(submits))
    for number, job in enumerate(old.jobs):
        yield h.JobCreated(
            job.created_at, makers.get(number, ""), job.name, elsewhere=job.elsewhere
        )
        yield from (h.EndFetched(each.at, job.name, each.state, each.route) for each in job.fetches)
        if job.unread_at is not None:
            yield h.NewsUnread(job.unread_at, job.name)
        if job.state and job.ended_at is not None:
            yield h.JobEnded(job.ended_at, job.name, job.state, job.running_at)
        else:
            at = max(old.until, job.created_at)
            yield h.JobUnended(at, job.name, job.running_at, job.overdue, job.problem)


def _faults(old: _OldHistory) -> Iterator[h.Event]:
    for number, fault in enumerate(old.faults):
        at, discards = fault.at, fault.kind == "lost-response"
        yield h.FaultBegan(at, number, fault.kind, 0, "", fault.lasts, cuts_off=fault.cuts_off)
        if fault.ended_at is not None:
            yield h.FaultEnded(fault.ended_at, number, 0)
        for index in _may_have_touched(fault, old) if fault.touched is None else fault.touched:
            request = old.requests[index]
            if discards:
                yield h.AnswerDiscarded(max(at, request.at), number, str(index), request.route)
            else:
                yield h.Exposed(max(at, request.at), number, str(index))
    # It did not say which of the skipped faults sent the person away, and nothing depends on that.
    for number, (left_at, back_at) in enumerate(old.away[: len(old.skipped)], len(old.faults)):
        yield h.FaultBegan(left_at, number, "suspend", 0, h.BY_HAND, lasts=True, background=True)
        if back_at is not None and back_at <= old.until:
            yield h.FaultEnded(back_at, number, 0)


def _may_have_touched(fault: _OldFault, old: _OldHistory) -> Iterator[int]:
    until = fault.ended_at or (old.until if fault.lasts else fault.at)
    for index, request in enumerate(old.requests):
        overlaps = request.at <= until and (request.over_at is None or fault.at <= request.over_at)
        if overlaps and (fault.kind != "lost-response" or request.ending == "cut"):
            yield index
