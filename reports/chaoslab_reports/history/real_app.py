"""A real app's requests, and which of its submits were tries at one operation.

A proxy sees no taps, so each request is recorded as an operation of its own, and joined here.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from chaoslab_reports.history import events as h
from chaoslab_reports.history.spans import Span, time_outside

CLOSE_TOGETHER_S = 60.0

RequestEvent = (
    h.AnswerBegan
    | h.Attempted
    | h.SentOnDeadConnection
    | h.SubmitRead
    | h.SubmitForwarded
    | h.SubmitUndelivered
    | h.SubmitAnswered
    | h.RateLimited
    | h.Accepted
    | h.Exposed
    | h.AnswerDiscarded
)


@dataclass(slots=True)
class RequestRecord:
    """All that became of one request that a real app sent."""

    sent: h.RequestSent
    job: str | None  # that it asked about; for a submit, the one that the target answered with
    status: int | None = None  # the one that reached the app
    from_portal: bool = False  # that was a captive portal's
    limited: bool = False  # that was a rate limit's
    over: h.Attempted | None = None
    on_dead_connection: bool = False
    discarded: bool = False  # its answer was
    touched_by: set[int] = field(default_factory=set)  # faults
    # The rest is for submits.
    key: int | None = None
    body: int | None = None
    forwarded: bool = False
    answer: h.SubmitAnswered | None = None  # the target's, whether or not the app got it
    accepted_at: float | None = None  # when the job's ID reached the app

    def add(self, event: RequestEvent) -> None:
        match event:
            case h.AnswerBegan():  # the commonest come first
                self.status, self.from_portal = event.status, event.from_portal
            case h.Attempted():
                self.over = event
            case h.SubmitRead():
                self.key, self.body = event.key, event.body
            case h.SubmitForwarded() | h.SubmitUndelivered():
                self.forwarded = isinstance(event, h.SubmitForwarded)
            case h.SubmitAnswered():
                self.answer, self.job = event, event.job
            case h.SentOnDeadConnection():
                self.on_dead_connection = True
            case h.RateLimited():
                self.limited = True
            case h.Accepted():
                self.accepted_at = event.at
            case h.Exposed() | h.AnswerDiscarded():
                self.touched_by.add(event.fault)
                self.discarded |= isinstance(event, h.AnswerDiscarded)


def join_retries(
    submits: Iterable[RequestRecord], fetched_at: Callable[[str], float], cut_off: list[Span]
) -> list[list[RequestRecord]]:
    """The tries at each operation: submits with one key, or equal ones that look like retries.

    `fetched_at` says when a job's end first reached the app. Time `cut_off` parts no two tries.
    """

    def looks_like_a_retry(submit: RequestRecord, earlier: list[RequestRecord]) -> bool:
        at, last = submit.sent.at, earlier[-1].over
        if last and time_outside(last.at, at, cut_off) > CLOSE_TOGETHER_S:
            return False
        if submit.key is None:
            return not any(each.job and fetched_at(each.job) <= at for each in earlier)
        # A new key says "another operation", which is believed if the last one had its answer.
        return not any(each.accepted_at is not None and each.accepted_at <= at for each in earlier)

    operations: list[list[RequestRecord]] = []
    by_key: dict[int | None, list[RequestRecord]] = {}
    by_body: dict[int | None, list[RequestRecord]] = {}
    for submit in submits:
        tries, alike = by_key.get(submit.key), by_body.get(submit.body)
        if tries is None and alike and looks_like_a_retry(submit, alike):
            tries = alike
        if tries is None:
            operations.append(tries := [])
        tries.append(submit)
        if submit.key is not None:
            by_key[submit.key] = tries
        if submit.body is not None:
            by_body[submit.body] = tries
    return operations
