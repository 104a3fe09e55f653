"""What the proxy saw, and its stored form. Times are seconds since it began to listen.

Nothing here holds a header value, query or body: keys and bodies are only numbered. Users keep
these files, so a field that is added needs a default, and any other change a new FORMAT.
"""

from typing import Literal

import msgspec

from chaoslab_reports.history import EndState, HistoryError
from chaoslab_reports.spans import Span, merge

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


class Fault(msgspec.Struct, omit_defaults=True):
    at: float
    kind: str
    description: str
    fired_by: str
    lasts: bool
    cuts_off: bool
    ended_at: float | None = None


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
    skipped: list[str] = []  # faults that only a person can enact
    doubts: list[str] = []
    worst_lag: float = 0.0

    def fault_spans(self, *, cutting_off: bool = False) -> list[Span]:
        return merge(
            (fault.at, self.until if fault.ended_at is None else fault.ended_at)
            for fault in self.faults
            if fault.lasts and (fault.cuts_off or not cutting_off)
        )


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
    return history
