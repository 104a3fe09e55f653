"""One job as its status route shows it, which is the truth that the probes are timed by."""

import math
import re
from collections.abc import Sequence

import trio

from chaoslab.config.times import write_time
from chaoslab.features.check.client import ProbeClient
from chaoslab.features.check.replicas import HOME, pinned, replica_of
from chaoslab.features.check.results import ProbeResult, not_tried
from chaoslab.systems.target.session import BUSY, TargetError
from chaoslab.systems.target.status_poller import StatusPoller, StatusReading
from chaoslab_clients.api import JobHandle
from chaoslab_clients.follower import NOT_FOUND_GRACE_S
from chaoslab_clients.http.messages import Request, Response
from chaoslab_clients.platform import EndState

# Fields that change with the clock, whether or not anything happens.
_CLOCK_FIELD = re.compile(
    rb'"\w*((?i:time|elapsed|duration|date|now|_at|_ms|request_?id)\w*|At|eta|ts|age)"\s*:[^,}]*'
)


class TrackedJob(StatusPoller):
    """A job's poller, and its record. `ahead` are the jobs that it may be queued behind."""

    def __init__(
        self, client: ProbeClient, job: JobHandle, ahead: Sequence["TrackedJob"] = ()
    ) -> None:
        super().__init__(client, job)
        self.began = trio.current_time()
        self.running: Response | None = None  # the last answer that said that it had not ended
        self.state_since = math.inf
        self.changes: list[float] = []  # when the answer changed while the job ran
        self.went_back: tuple[Response, Response] | None = None  # to its first state, from another
        self.last: Response | None = None
        self.last_state = ""
        self.answered_at = -math.inf
        self.round_trip = math.inf
        self.failures: list[StatusReading] = []  # the polls that got no status
        self.final_failure: TargetError | None = None  # of the last poll, if it got no status
        self.vanished = False
        self.left_end = False  # it showed another state after its end
        self.silent_until = -math.inf  # no poll is sent before then
        self.is_observed = True  # its end is known even if no subscriber is told
        self.listeners = 0
        self.stream_end: EndState | None = None  # the first that a subscriber was told
        self.stream_ended_at = self.over_at = math.inf
        self.answered = trio.Event()  # or never will
        self.over = trio.Event()  # it has ended, or the wait has
        self.client, self._ahead = client, ahead
        self._asked = 0
        self._first_state: str | None = None
        self._known_at: set[int | None] = set()  # the replicas that have given its status
        self._polled_at = self._failing_since = math.inf

    @property
    def has_ended(self) -> bool:
        return bool(self.end) or self.stream_ended_at < math.inf

    @property
    def was_seen_running(self) -> bool:
        return self.running is not None

    @property
    def is_end_logged(self) -> bool:
        """Whether the work itself noted its end, as against the API's saying so."""
        return False

    @property
    def unended(self) -> ProbeResult:
        """The result of a probe that needs this job's end, if it showed none."""
        return not_tried("the job did not end", see="status-terminal")

    @property
    def running_until(self) -> float:
        return min(self.running_at, self.stream_ended_at)

    @property
    def took(self) -> float:
        return max(0.0, self.running_until - self.began)

    @property
    def took_at_most(self) -> float:
        return min(self.over_at, self.stream_ended_at) - self.began

    @property
    def free_at(self) -> float:
        """The time from which none of the lab's earlier jobs can have held it up."""
        return max([self.began, *(earlier.over_at for earlier in self._ahead)])

    @property
    def afterwards(self) -> list[str]:
        """The job's last status, as evidence."""
        return [self.client.line(self.last, "afterwards")] if self.last else []

    def is_unknown_at(self, response: Response | None) -> bool:
        """Whether an answer is from a replica that never gave its status, while another did."""
        if not (response and self._known_at):
            return False
        return replica_of(response.request) not in self._known_at

    def worse_than(self, control: "TrackedJob") -> str | None:
        """How the job fared worse than one that was left alone, if it did. Both are over."""
        target = self.client.target
        if self.vanished:
            return "disappeared"
        if not (self.end or self.final_failure):
            if self.has_ended:
                return "never showed an end on the status route"
            return f"had not ended after {write_time(target.job_timeout)}"
        same_end = (self.end, self.last_state) == (control.end, control.last_state)
        if self.end == "failed" and not same_end:
            return f'ended as "{target.redact.excerpt(self.last_state, 40)}"'
        return None

    def note_told(self, end: EndState | None, at: float) -> None:
        """Notes that a subscriber was told the end."""
        if at < self.stream_ended_at:
            self.stream_end, self.stream_ended_at = end, at

    async def run(self) -> None:
        await self.poll()
        self.over_at = trio.current_time()
        self.answered.set()
        self.over.set()

    async def ask(self) -> StatusReading:
        if not self.end:
            await trio.sleep_until(self.silent_until)
        self._polled_at = trio.current_time()
        return await super().ask()

    def question(self) -> Request:
        """Each question goes to the next replica, and the first not to the submit's."""
        self._asked += 1
        return pinned(super().question(), (HOME + self._asked) % len(self.client.replicas))

    def pause(self) -> float:
        # The first job's times are evidence. Of the others, only the end matters.
        shortest = 0.4 if self._ahead else 0.2
        return min(1.0, max(shortest, (self._polled_at - self.began) / 20))

    def learn(self, reading: StatusReading) -> None:
        self.gave_up = self._polled_at > self._deadline()
        if reading.problem:
            self._note_failure(reading, reading.problem)
        elif reading.response:
            self.answered_at, self._failing_since = reading.answered_at, math.inf
            self._known_at.add(replica_of(reading.response.request))
            self.round_trip = min(self.round_trip, reading.answered_at - reading.asked_at)
            if not self.end:
                self.last, self.last_state = reading.response, reading.state
                if not reading.end:
                    self._note_running(reading, reading.response)
            self.answered.set()
        super().learn(reading)

    def _deadline(self) -> float:
        target = self.client.target
        if self._ahead and self._ahead[0].over.is_set() and not self._ahead[0].end:
            return -math.inf  # the route showed no end for the first job, and will show none now
        return min(self.free_at + target.job_timeout, self.stream_ended_at + target.answer_timeout)

    def _note_failure(self, failure: StatusReading, error: TargetError) -> None:
        self.failures.append(failure)
        if self.end:
            return
        self._failing_since = min(self._failing_since, failure.answered_at)
        was_known = failure.not_found and self.running
        # The session has already waited for a busy server. Even a 403 may mean "not stored yet".
        patience = 0 if error.status in BUSY else self.client.patience
        failing_for = failure.answered_at - self._failing_since
        if failing_for >= (NOT_FOUND_GRACE_S if was_known else patience):
            self.gave_up = True
            if was_known:
                self.vanished, self.last = True, failure.response
        if self.gave_up:
            self.final_failure = error

    def _note_running(self, reading: StatusReading, response: Response) -> None:
        if reading.state != self.state:
            if self.running and reading.state == self._first_state:
                self.went_back = self.running, response
            self.state_since = reading.answered_at
            self._first_state = self._first_state or reading.state
        if self.running and _without_clock(response) != _without_clock(self.running):
            self.changes.append(reading.asked_at)
        self.running = response


def _without_clock(response: Response) -> bytes:
    return _CLOCK_FIELD.sub(b"", response.body[:4096])
