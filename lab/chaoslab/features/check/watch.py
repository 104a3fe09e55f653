"""Follows one job on the status route, which is the truth that the other probes are timed by."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import trio

from chaoslab.config.times import write_time
from chaoslab.features.check.client import Caller
from chaoslab.systems.target.session import BUSY, TargetError
from chaoslab.target.selector import Answer, as_text
from chaoslab_clients.api import Job
from chaoslab_clients.follower import NOT_FOUND_GRACE_S
from chaoslab_clients.http.messages import Response, Unreadable
from chaoslab_clients.platform import EndState

# Fields that change with the clock, whether or not anything happens.
_CLOCK_FIELD = re.compile(
    rb'"\w*((?i:time|elapsed|duration|date|now|_at|_ms|request_?id)\w*|At|eta|ts|age)"\s*:[^,}]*'
)


@dataclass(frozen=True)
class Mishap:
    """A question about the job that got no status."""

    at: float
    error: TargetError
    response: Response | None

    @property
    def not_found(self) -> bool:
        return self.error.status in (404, 410)

    @property
    def not_json(self) -> bool:
        """A success whose body no selector could read, such as a sign-in page or `null`."""
        if self.response is None or not 200 <= self.response.status < 300:
            return False
        try:
            return not Answer.of(self.response).json()
        except Unreadable:
            return True


class Watch:
    """A poller of one job, and its record. `ahead` are the jobs that it may be queued behind."""

    def __init__(self, caller: Caller, job: Job, ahead: Sequence["Watch"] = ()) -> None:
        self.job = job
        self.began = trio.current_time()
        self.running_at = -math.inf  # it had not ended by then
        self.running: Response | None = None  # the last answer that said so
        self.state = ""  # in that answer
        self.state_since = math.inf
        self.changes: list[float] = []  # when the answer changed while the job ran
        self.went_back: tuple[Response, Response] | None = None  # to its first state, from another
        self.end: EndState | None = None
        self.last: Response | None = None
        self.answered_at = -math.inf
        self.round_trip = math.inf
        self.mishaps: list[Mishap] = []
        self.problem: Mishap | None = None  # one that did not pass
        self.vanished = False
        self.left_end = False  # it showed another state after its end
        self.silent_until = -math.inf  # no poll is sent before then
        self.stream_ended_at = math.inf
        self.over_at = math.inf
        self.answered = trio.Event()  # or never will
        self.over = trio.Event()  # it has ended, or the wait has
        self._caller, self._ahead = caller, ahead
        self._first_state: str | None = None

    @property
    def has_ended(self) -> bool:
        return bool(self.end) or self.stream_ended_at < math.inf

    @property
    def took(self) -> float:
        return max(0.0, min(self.running_at, self.stream_ended_at) - self.began)

    @property
    def took_at_most(self) -> float:
        return min(self.over_at, self.stream_ended_at) - self.began

    @property
    def free_at(self) -> float:
        """From when none of the lab's earlier jobs can have held it up."""
        return max([self.began, *(watch.over_at for watch in self._ahead)])

    @property
    def last_state(self) -> str:
        return self._state_of(self.last) if self.last and not self.vanished else ""

    def harm(self, usual: "Watch") -> str | None:
        """How the job fared worse than one that was left alone. Both are over."""
        if self.vanished:
            return "disappeared"
        if not (self.end or self.problem):
            if self.has_ended:
                return "never showed an end on the status route"
            return f"had not ended after {write_time(self._caller.target.job_timeout)}"
        if self.end == "failed" and (usual.end != "failed" or usual.last_state != self.last_state):
            return f'ended as "{self._caller.target.redact.excerpt(self.last_state, 40)}"'
        return None

    async def run(self) -> None:
        failing_since = math.inf
        while True:
            await trio.sleep_until(self.silent_until)
            now = trio.current_time()
            answer = await self.ask()
            if mishap := answer if isinstance(answer, Mishap) else None:
                failing_since = min(failing_since, mishap.at)
                if mishap.at - failing_since >= self._tolerance(mishap):
                    self.problem = mishap
                    if mishap.not_found and self.running:
                        self.vanished, self.last = True, mishap.response
            else:
                failing_since = math.inf
            if self.end or self.problem or now > self._deadline():
                self.problem = mishap
                break
            # The first job's times are evidence. Of the others, only the end matters.
            shortest = 0.4 if self._ahead else 0.2
            await trio.sleep(min(1.0, max(shortest, (now - self.began) / 20)))
        self.over_at = trio.current_time()
        self.answered.set()
        self.over.set()

    async def ask(self) -> Response | Mishap:
        """Puts one question, and records the answer."""
        caller, response = self._caller, None
        try:
            response, asked_at = await caller.question(self.job)
            end = caller.read("status", response, caller.api.read_status).end
        except TargetError as error:
            self.mishaps.append(Mishap(trio.current_time(), error, response))
            return self.mishaps[-1]
        self.answered_at = trio.current_time()
        self.round_trip = min(self.round_trip, self.answered_at - asked_at)
        if not self.over.is_set():
            self.last, self.end = response, end
            if not end:
                self._note_running(response, asked_at)
        self.answered.set()
        return response

    def _deadline(self) -> float:
        target = self._caller.target
        if self._ahead and self._ahead[0].over.is_set() and not self._ahead[0].end:
            return -math.inf  # the route showed no end for the first job, and will show none now
        return min(self.free_at + target.job_timeout, self.stream_ended_at + target.answer_timeout)

    def _tolerance(self, mishap: Mishap) -> float:
        """How long to go on asking."""
        if mishap.not_found and self.running:
            return NOT_FOUND_GRACE_S
        # `ask` has already waited for a busy server. Even a 403 may only mean "not stored yet".
        return 0 if mishap.error.status in BUSY else self._caller.patience

    def _state_of(self, response: Response) -> str:
        return as_text(self._caller.target.routes["status"].state.select(Answer.of(response)))

    def _note_running(self, response: Response, asked_at: float) -> None:
        state = self._state_of(response)
        if state != self.state:
            if self.running and state == self._first_state:
                self.went_back = self.running, response
            self.state, self.state_since = state, trio.current_time()
            self._first_state = self._first_state or state
        if self.running and _gist(response) != _gist(self.running):
            self.changes.append(asked_at)
        self.running, self.running_at = response, asked_at


def _gist(response: Response) -> bytes:
    return _CLOCK_FIELD.sub(b"", response.body[:4096])
