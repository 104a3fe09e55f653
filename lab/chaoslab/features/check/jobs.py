"""Makes jobs for the probes as a careful app would, and follows every one of them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import trio

from chaoslab.features.check.client import IN_FLIGHT, ProbeClient, SubmitAnswer
from chaoslab.features.check.replicas import pinned
from chaoslab.features.check.results import ProbeResult, failed, unknown, warned
from chaoslab.features.check.streamed_job import StreamedJob
from chaoslab.features.check.subscriber import NOT_YET, Subscriber
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.features.check.transports import transports_of
from chaoslab.systems.target.session import BUSY, TargetError, retry_after
from chaoslab_clients.api import JobHandle

_TRIES = 3  # of a submit that gets a 5xx, or no answer


@dataclass(frozen=True)
class StoredError:
    """A key that keeps giving its first 5xx or 429, while a new key works for the same request."""

    first: SubmitAnswer
    fresh: SubmitAnswer
    again: SubmitAnswer


class ProbeJobs:
    """The jobs of one check. They are polled in `nursery`, until that is cancelled."""

    def __init__(self, client: ProbeClient, nursery: trio.Nursery) -> None:
        self.client = client
        self.transports = transports_of(client)
        self.by_id: dict[str, TrackedJob] = {}
        self.streams: list[Subscriber] = []
        self.stored_errors: list[StoredError] = []
        self._nursery = nursery
        self._one_at_a_time = False  # a new job was refused until the others had ended

    @property
    def first(self) -> TrackedJob:
        return next(iter(self.by_id.values()))

    @property
    def _running(self) -> list[TrackedJob]:
        return [tracked for tracked in self.by_id.values() if not tracked.over.is_set()]

    @property
    def _stores_429(self) -> bool:
        return any(stored.first.status == 429 for stored in self.stored_errors)

    def track(self, job: JobHandle, *, watch: bool = True) -> TrackedJob:
        """Follows a job. Without `watch`, the caller brings any subscriber that it is to have."""
        if job.id not in self.by_id:
            target = self.client.target
            kind = TrackedJob if "status" in target.routes else StreamedJob
            tracked = self.by_id[job.id] = kind(self.client, job, list(self.by_id.values()))
            self._nursery.start_soon(tracked.run)
            if watch and (kind is StreamedJob or target.submit.stream):
                self._nursery.start_soon(Subscriber(self.transports[0], tracked).run, NOT_YET)
        return self.by_id[job.id]

    def track_answer(self, answer: SubmitAnswer) -> TrackedJob:
        """Tracks the job that a submit gave. Raises TargetError if it gave none."""
        return self.track(self.client.require_job(answer))

    def listen(self, nursery: trio.Nursery, stream: Subscriber, *wait_for: int) -> Subscriber:
        """Starts a subscriber, and keeps it for the probes that look at every stream."""
        self.streams.append(stream)
        nursery.start_soon(stream.run, wait_for)
        return stream

    async def wait_until_idle(self) -> None:
        """Waits until no job runs. An API may allow one at a time, and that is no flaw."""
        while running := self._running:
            await running[0].over.wait()

    async def wait_for_slot(self) -> None:
        """Waits until the API would take a job: for a submit that a refusal would spoil."""
        if self._one_at_a_time or self._stores_429:
            await self.wait_until_idle()

    async def new_job(
        self, operation: str, *, other: bool = False, watch: bool = True
    ) -> SubmitAnswer:
        """Gets a job for a new key. If the key is spoilt, the answer is to another operation."""
        client, submit = self.client, partial(self.submit, other=other, watch=watch)
        known, keyed = client.operations[operation], client.target.submit.has_key
        if self._stores_429 and not known.jobs:
            await self.wait_until_idle()  # a refusal would spoil the key
        answer = await submit(operation, patient=bool(known.jobs) or not keyed)
        if answer.status == 429 and keyed and not known.jobs:
            answer = await self._past_limit(answer, submit)
        if not (answer.job or answer.lacks or answer.status in (500, *IN_FLIGHT)) and self._running:
            await self.wait_until_idle()
            answer = await submit(operation)
            self._one_at_a_time |= bool(answer.job)
        if answer.status < 500 or known.jobs or not keyed:
            return answer
        client.operations[f"{operation}-anew"].headers = known.headers
        fresh = await submit(f"{operation}-anew", tries=1)
        if not fresh.job:
            return answer
        again = await submit(operation, tries=1)
        if again.status == answer.status:
            self.stored_errors.append(StoredError(answer, fresh, again))
        return again if again.job else fresh

    async def _past_limit(
        self, first: SubmitAnswer, submit: Callable[..., Awaitable[SubmitAnswer]]
    ) -> SubmitAnswer:
        """Gets past a key's 429s, which may be a limit, or an answer that was stored under it."""
        client, operation, suspected = self.client, first.operation, self._stores_429
        for turn in range(_TRIES + 1):
            await self.wait_until_idle()
            again = await submit(operation, patient=False)
            if again.status != 429 or retry_after(again.response) > client.target.job_timeout:
                return again
            name = f"{operation}-anew-{turn}"
            client.operations[name].headers = client.operations[operation].headers
            # Twice, since a limit may be lifted just between the old key's turn and the new one's.
            fresh = await (submit if suspected else partial(submit, watch=True))(
                name, patient=False
            )
            if fresh.job and fresh.refusals:  # so a 429 is not stored
                return fresh if suspected else await submit(operation)
            if fresh.job and suspected:
                self.stored_errors.append(StoredError(first, fresh, again))
                return fresh
            suspected |= bool(fresh.job)
        return await submit(operation)

    async def submit(
        self,
        operation: str,
        *,
        other: bool = False,
        tries: int = _TRIES,
        replica: int | None = None,
        watch: bool = True,
        patient: bool = True,
    ) -> SubmitAnswer:
        """Repeats a submit through passing errors, and until it is no longer in flight."""
        client, deadline = self.client, None
        request, known = client.submission(operation, other=other), client.operations[operation]
        request = request if replica is None else pinned(request, replica)
        while True:
            try:
                answer = await client.send(operation, request, patient=patient)
            except TargetError as error:
                if error.status not in BUSY:
                    client.note_unconfirmed(operation, str(error))
                if (tries := tries - 1) <= 0 or error.status:
                    raise
                continue
            if answer.job:
                self.track(answer.job, watch=watch)
            if answer.status >= 500:
                client.note_unconfirmed(operation, client.submit_line(answer))
                if (tries := tries - 1) <= 0:
                    return answer
            elif answer.status not in IN_FLIGHT:
                return answer
            elif not self._running:
                # A key may be in flight for as long as its job, even one that nobody was told of.
                hidden_s = self.first.took if self.by_id and not known.jobs else 0
                deadline = deadline or trio.current_time() + client.patience + hidden_s
                if trio.current_time() > deadline:
                    return answer
            if (pause := retry_after(answer.response)) > client.target.job_timeout:
                return answer
            await trio.sleep(pause)

    async def judge_disturbed(
        self,
        tracked: TrackedJob,
        what: str,
        exchange: list[str],
        fix: str,
        repeat: Callable[[], Awaitable[TrackedJob]],
        control: TrackedJob | None = None,
    ) -> ProbeResult | None:
        """Waits for a disturbed job, and says if it ended worse than `control`, or the first job.

        `what` is as in "after its submit was abandoned". A job may fail by chance, so it takes two
        to fail the probe: `repeat` does the same to a new job.
        """
        await tracked.over.wait()
        control = control or self.first
        if not (control.end and (harm := tracked.worse_than(control))):
            return None
        exchange = exchange + tracked.afterwards
        summary = f"After {what}, the job {harm}. One that was spared this did not."
        if tracked.end:
            try:
                second = await repeat()
            except TargetError as error:
                summary += f" It could not be tried again: {error.sentence}"
                return unknown(summary, exchange, fix)
            await second.over.wait()
            if not second.worse_than(control):
                summary = f"After {what}, one job of two {harm}. That may be chance."
                return warned(summary, exchange, fix)
        return failed(summary, exchange, fix)
