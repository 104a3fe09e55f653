"""What the proxy saw, and its stored form. Times are seconds since it began to listen.

Nothing here holds a header value, query or body: keys and bodies are only numbered. Users keep
these files, so a field that is added needs a default, and any other change a new FORMAT.
"""

import re
from typing import Literal

import msgspec

from chaoslab_reports.history.events import EndState, HistoryError
from chaoslab_reports.history.spans import Span, merge

FORMAT = 1

Route = Literal["submit", "status", "events", "poll", "socket", "other"]
Ending = Literal["open", "answered", "cut", "abandoned"]  # the app itself abandons


class Request(msgspec.Struct, omit_defaults=True):
    """As the app sent it, whether or not it crossed the link."""

    at: float
    method: str
    path: str
    route: Route = "other"
    job: int | None = None  # an index; for a submit, the job that the target answered with
    status: int | None = None  # the one that reached the app
    ending: Ending = "open"
    over_at: float | None = None
    # The rest is for submits.
    key: int | None = None
    body: int | None = None  # the same for submits that are equal but for their keys
    reached_target: bool = False
    target_status: int | None = None
    accepted_at: float | None = None  # when the job's ID reached the app


class Fetch(msgspec.Struct):
    at: float
    state: EndState
    route: Route


class Job(msgspec.Struct, omit_defaults=True):
    name: str
    created_at: float
    running_at: float  # its status route had no end for it then
    ended_at: float | None = None  # when the proxy learnt of it, so never too early
    state: EndState | None = None
    problem: str = ""  # why its status route gave no end
    fetches: list[Fetch] = []  # the first time that each end reached the app
    unread_at: float | None = None  # the app last got news of it that the proxy could not read
    elsewhere: bool = False  # the app was told to follow it on another origin
    echoed: bool = False  # its ID comes from the submit, so a second job would have it too
    overdue: bool = False  # it was still running after the target's `job_timeout`


class Fault(msgspec.Struct, omit_defaults=True):
    at: float
    kind: str
    description: str
    fired_by: str
    lasts: bool
    cuts_off: bool
    ended_at: float | None = None
    # Indexes of the requests about jobs that the link saw it act on. None if that was not recorded.
    touched: list[int] | None = None


class History(msgspec.Struct):
    format: int
    scenario: str
    seed: int
    patience: float
    assumptions: list[tuple[str, str]] = []
    until: float = 0.0
    requests: list[Request] = []
    jobs: list[Job] = []
    faults: list[Fault] = []
    unfired: list[str] = []  # faults whose time had not come
    skipped: list[str] = []  # faults that only a person can inject
    doubts: list[str] = []
    worst_lag: float = 0.0
    away: list[tuple[float, float | None]] = []  # when the person was told to leave the app
    patience_after_faults: bool = False

    def fault_spans(self, *, cutting_off: bool = False) -> list[Span]:
        return merge(
            (fault.at, self.until if fault.ended_at is None else fault.ended_at)
            for fault in self.faults
            if fault.lasts and (fault.cuts_off or not cutting_off)
        )

    def excused_spans(self) -> list[Span]:
        """The time that does not count towards `patience`."""
        away = [(start, self.until if end is None else end) for start, end in self.away]
        if self.patience_after_faults:
            ends = [end for _, end in (*away, *self.fault_spans())]
            return [(0.0, max([0.0, *ends, *(fault.at for fault in self.faults)]))]
        return merge([*away, *self.fault_spans(cutting_off=True)])


class _Header(msgspec.Struct):
    format: int


def encode(history: History) -> bytes:
    return msgspec.json.encode(history) + b"\n"


def decode(stored: bytes) -> History:
    try:
        if (found := msgspec.json.decode(stored, type=_Header).format) > FORMAT:
            raise HistoryError(
                f"it has format {found}, and this chaoslab reads up to {FORMAT}; upgrade chaoslab"
            )
        history = msgspec.json.decode(stored, type=History)
    except msgspec.DecodeError as error:
        raise HistoryError(f"it is damaged ({error})") from error
    if any(r.job is not None and r.job not in range(len(history.jobs)) for r in history.requests):
        raise HistoryError("it is damaged (a request names a job that is not there)")
    touched = (index for fault in history.faults for index in fault.touched or ())
    if any(index not in range(len(history.requests)) for index in touched):
        raise HistoryError("it is damaged (a fault names a request that is not there)")
    for job in history.jobs:
        # Before there was a field for it, this was the name of a job whose ID held its key.
        job.echoed = job.echoed or bool(re.fullmatch(r"#[0-9a-f]{8}", job.name))
    return history
