"""Makes jobs for the probes as a careful app would, and follows every one of them."""

import math
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import trio

from chaoslab.config.times import write_time
from chaoslab.features.check.client import IN_FLIGHT, JobLimitError, ProbeClient, SubmitAnswer
from chaoslab.features.check.results import ProbeResult, failed, unknown, warned
from chaoslab.features.check.subscriber import Subscriber
from chaoslab.systems.target.session import BUSY, TargetError, retry_after
from chaoslab.systems.target.status_poller import Reading, StatusPoller
from chaoslab.target.selector import Answer
from chaoslab_clients.api import Job
from chaoslab_clients.follower import NOT_FOUND_GRACE_S
from chaoslab_clients.http.messages import Response, Unreadable

GONE = (404, 410)

_TRIES = 3  # of a submit that gets a 5xx, or no answer
# Fields that change with the clock, whether or not anything happens.
_CLOCK_FIELD = re.compile(
    rb'"\w*((?i:time|elapsed|duration|date|now|_at|_ms|request_?id)\w*|At|eta|ts|age)"\s*:[^,}]*'
)


@dataclass(frozen=True)
class FailedPoll:
    """A question about the job that got no status."""

    at: float
    error: TargetError
    response: Response | None

    @property
    def not_found(self) -> bool:
        return self.error.status in GONE

    @property
    def not_json(self) -> bool:
        """Whether it is a success that no selector could read, such as a sign-in page or `null`."""
        if self.response is None or not 200 <= self.response.status < 300:
            return False
        try:
            return not Answer.of(self.response).json()
        except Unreadable:
            return True


class TrackedJob(StatusPoller):
    """One job as its status route shows it, which is the truth that the probes are timed by.

    `ahead` are the jobs that it may be queued behind.
    """

    def __init__(self, client: ProbeClient, job: Job, ahead: Sequence["TrackedJob"]) -> None:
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
        self.failures: list[FailedPoll] = []
        self.final_failure: FailedPoll | None = None  # the last poll, if it got no status
        self.vanished = False
        self.left_end = False  # it showed another state after its end
        self.silent_until = -math.inf  # no poll is sent before then
        self.stream_ended_at = self.over_at = math.inf
        self.answered = trio.Event()  # or never will
        self.over = trio.Event()  # it has ended, or the wait has
        self._client, self._ahead = client, ahead
        self._first_state: str | None = None
        self._polled_at = self._failing_since = math.inf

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
        return max([self.began, *(earlier.over_at for earlier in self._ahead)])

    @property
    def afterwards(self) -> list[str]:
        """Its last status, as evidence."""
        return [self._client.line(self.last, "afterwards")] if self.last else []

    def worse_than(self, control: "TrackedJob") -> str | None:
        """How the job fared worse than one that was left alone, if it did. Both are over."""
        target = self._client.target
        if self.vanished:
            return "disappeared"
        if not (self.end or self.final_failure):
            if self.has_ended:
                return "never showed an end on the status route"
            return f"had not ended after {write_time(target.job_timeout)}"
        if self.end == "failed" and (control.end, control.last_state) != (
            "failed",
            self.last_state,
        ):
            return f'ended as "{target.redact.excerpt(self.last_state, 40)}"'
        return None

    async def run(self) -> None:
        await self.poll()
        self.over_at = trio.current_time()
        self.answered.set()
        self.over.set()

    async def ask(self) -> Reading:
        if not self.end:
            await trio.sleep_until(self.silent_until)
        self._polled_at = trio.current_time()
        return await super().ask()

    def pause(self) -> float:
        # The first job's times are evidence. Of the others, only the end matters.
        shortest = 0.4 if self._ahead else 0.2
        return min(1.0, max(shortest, (self._polled_at - self.began) / 20))

    def learn(self, reading: Reading) -> None:
        self.gave_up = self._polled_at > self._deadline()
        if reading.problem:
            self._note_failure(FailedPoll(reading.answered_at, reading.problem, reading.response))
        elif reading.response:
            self.answered_at, self._failing_since = reading.answered_at, math.inf
            self.round_trip = min(self.round_trip, reading.answered_at - reading.asked_at)
            if not self.end:
                self.last, self.last_state = reading.response, reading.state
                if not reading.end:
                    self._note_running(reading, reading.response)
            self.answered.set()
        super().learn(reading)

    def _deadline(self) -> float:
        target = self._client.target
        if self._ahead and self._ahead[0].over.is_set() and not self._ahead[0].end:
            return -math.inf  # the route showed no end for the first job, and will show none now
        return min(self.free_at + target.job_timeout, self.stream_ended_at + target.answer_timeout)

    def _note_failure(self, failure: FailedPoll) -> None:
        self.failures.append(failure)
        if self.end:
            return
        self._failing_since = min(self._failing_since, failure.at)
        was_known = failure.not_found and self.running
        # The session has already waited for a busy server. Even a 403 may mean "not stored yet".
        patience = 0 if failure.error.status in BUSY else self._client.patience
        if failure.at - self._failing_since >= (NOT_FOUND_GRACE_S if was_known else patience):
            self.gave_up = True
            if was_known:
                self.vanished, self.last = True, failure.response
        if self.gave_up:
            self.final_failure = failure

    def _note_running(self, reading: Reading, response: Response) -> None:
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


@dataclass(frozen=True)
class StoredError:
    """A key that goes on giving its first 5xx, while the same request works under a new key."""

    first: SubmitAnswer
    fresh: SubmitAnswer
    again: SubmitAnswer


@dataclass(frozen=True)
class Disturbance:
    """What a probe does to a job. `repeat` does it to a new one."""

    what: str  # as in "after its submit was abandoned"
    fix: str
    repeat: Callable[[], Awaitable[TrackedJob]]


class ProbeJobs:
    """The jobs of one check. They are polled in `nursery`, until that is cancelled."""

    def __init__(self, client: ProbeClient, nursery: trio.Nursery) -> None:
        self.client = client
        self.tracked_jobs: dict[str, TrackedJob] = {}
        self.streams: list[tuple[TrackedJob, Subscriber]] = []
        self.stored_errors: list[StoredError] = []
        self._nursery = nursery
        self._one_at_a_time = False  # a new job was refused until the others had ended

    @property
    def first(self) -> TrackedJob:
        return next(iter(self.tracked_jobs.values()))

    @property
    def _running(self) -> list[TrackedJob]:
        return [tracked for tracked in self.tracked_jobs.values() if not tracked.over.is_set()]

    def track(self, job: Job) -> TrackedJob:
        if job.id not in self.tracked_jobs:
            self.tracked_jobs[job.id] = TrackedJob(
                self.client, job, list(self.tracked_jobs.values())
            )
            self._nursery.start_soon(self.tracked_jobs[job.id].run)
        return self.tracked_jobs[job.id]

    def track_answer(self, answer: SubmitAnswer) -> TrackedJob:
        """Tracks the job that a submit gave. Raises TargetError if it gave none."""
        return self.track(self.client.require_job(answer))

    def subscribe(
        self,
        nursery: trio.Nursery,
        tracked: TrackedJob,
        cursor: str | None = None,
        *,
        gzip: bool = False,
        wait_for: Sequence[int] = (),
    ) -> Subscriber:
        stream = Subscriber(self.client, tracked.job, cursor, gzip=gzip)
        self.streams.append((tracked, stream))

        async def listen() -> None:
            await stream.run(tracked.over.is_set, wait_for)
            if stream.end:
                tracked.stream_ended_at = min(tracked.stream_ended_at, stream.end.at)

        nursery.start_soon(listen)
        return stream

    async def wait_until_idle(self) -> None:
        """Waits until no job runs. An API may allow one at a time, and that is no flaw."""
        while running := self._running:
            await running[0].over.wait()

    async def wait_for_slot(self) -> None:
        """Waits until the API would take a job: for a submit that a refusal would spoil."""
        if self._one_at_a_time:
            await self.wait_until_idle()

    async def new_job(self, operation: str, *, other: bool = False) -> SubmitAnswer:
        """Gets a job for a new key. If the key is spoilt, the answer is to another operation."""
        client = self.client
        answer = await self.submit(operation, other=other)
        if not (answer.job or answer.lacks or answer.status in (500, *IN_FLIGHT)) and self._running:
            await self.wait_until_idle()
            answer = await self.submit(operation, other=other)
            self._one_at_a_time |= bool(answer.job)
        had_job = bool(client.operations[operation].jobs)
        if answer.status < 500 or had_job or not client.target.submit.has_key:
            return answer
        client.operations[f"{operation}-anew"].headers = client.operations[operation].headers
        fresh = await self.submit(f"{operation}-anew", other=other, tries=1)
        if not fresh.job:
            return answer
        again = await self.submit(operation, other=other, tries=1)
        if again.status == answer.status:
            self.stored_errors.append(StoredError(answer, fresh, again))
        return again if again.job else fresh

    async def submit(
        self, operation: str, *, other: bool = False, tries: int = _TRIES
    ) -> SubmitAnswer:
        """Repeats a submit through passing errors, and until it is no longer in flight."""
        client, deadline = self.client, None
        request = client.submission(operation, other=other)
        while True:
            try:
                answer = await client.send(operation, request)
            except JobLimitError:
                raise
            except TargetError as error:
                if error.status not in BUSY:
                    client.note_unconfirmed(operation, str(error))
                if (tries := tries - 1) <= 0 or error.status:
                    raise
                continue
            if answer.job:
                self.track(answer.job)
            if answer.status >= 500:
                client.note_unconfirmed(operation, client.submit_line(answer))
                if (tries := tries - 1) <= 0:
                    return answer
            elif answer.status not in IN_FLIGHT:
                return answer
            elif not self._running:
                # A key may be in flight for as long as its job, even one that nobody was told of.
                hidden_s = 0 if client.operations[operation].jobs else self._job_s
                deadline = deadline or trio.current_time() + client.patience + hidden_s
                if trio.current_time() > deadline:
                    return answer
            if (pause := retry_after(answer.response)) > client.target.job_timeout:
                return answer
            await trio.sleep(pause)

    @property
    def _job_s(self) -> float:
        return self.first.took if self.tracked_jobs else 0.0

    async def judge_disturbed(
        self,
        tracked: TrackedJob,
        disturbance: Disturbance,
        exchange: list[str],
        control: TrackedJob | None = None,
    ) -> ProbeResult | None:
        """Waits for a disturbed job, and says if it ended worse than `control`, or the first job.

        A job may fail by chance, so it takes two to fail the probe.
        """
        await tracked.over.wait()
        control = control or self.first
        if not (control.end and (harm := tracked.worse_than(control))):
            return None
        exchange = exchange + tracked.afterwards
        summary = f"After {disturbance.what}, the job {harm}. One that was spared this did not."
        if tracked.end:
            try:
                second = await disturbance.repeat()
            except TargetError as error:
                summary += f" It could not be tried again: {error.sentence}"
                return unknown(summary, exchange, disturbance.fix)
            await second.over.wait()
            if not second.worse_than(control):
                summary = f"After {disturbance.what}, one job of two {harm}. That may be chance."
                return warned(summary, exchange, disturbance.fix)
        return failed(summary, exchange, disturbance.fix)
