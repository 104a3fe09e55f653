"""Makes jobs for the probes as a careful app would, and follows every one of them."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import trio

from chaoslab.features.check.client import IN_FLIGHT, Caller, NoRoom, Reply, sentence
from chaoslab.features.check.findings import Finding
from chaoslab.features.check.subscriber import Subscriber
from chaoslab.features.check.watch import Watch
from chaoslab.systems.target.session import BUSY, TargetError, retry_after
from chaoslab_clients.api import Job

_TRIES = 3  # of a submit that gets a 5xx, or no answer


@dataclass(frozen=True)
class StoredError:
    """A key that goes on giving its first 5xx, while the same request works under a new key."""

    first: Reply
    fresh: Reply
    again: Reply


class Jobs:
    """The jobs of one check. Their watches run in `nursery`, until it is cancelled."""

    def __init__(self, caller: Caller, nursery: trio.Nursery) -> None:
        self.caller = caller
        self.watches: dict[str, Watch] = {}
        self.streams: list[tuple[Watch, Subscriber]] = []
        self.stored_errors: list[StoredError] = []
        self._nursery = nursery
        self._one_at_a_time = False  # a new job was refused until the others had ended

    @property
    def first(self) -> Watch:
        return next(iter(self.watches.values()))

    @property
    def _running(self) -> list[Watch]:
        return [watch for watch in self.watches.values() if not watch.over.is_set()]

    def follow(self, job: Job) -> Watch:
        if job.id not in self.watches:
            self.watches[job.id] = Watch(self.caller, job, list(self.watches.values()))
            self._nursery.start_soon(self.watches[job.id].run)
        return self.watches[job.id]

    def subscribe(
        self,
        nursery: trio.Nursery,
        watch: Watch,
        cursor: str | None = None,
        *,
        gzip: bool = False,
        wait_for: Sequence[int] = (),
    ) -> Subscriber:
        stream = Subscriber(self.caller, watch.job, cursor, gzip=gzip)
        self.streams.append((watch, stream))

        async def listen() -> None:
            await stream.run(watch.over.is_set, wait_for)
            if stream.end:
                watch.stream_ended_at = min(watch.stream_ended_at, stream.end.at)

        nursery.start_soon(listen)
        return stream

    async def quiet(self) -> None:
        """Until no job runs. An API may allow one at a time, and that is no flaw."""
        while running := self._running:
            await running[0].over.wait()

    async def wait_for_room(self) -> None:
        """Before a submit that a refusal would spoil."""
        if self._one_at_a_time:
            await self.quiet()

    async def start(self, operation: str, *, other: bool = False) -> Reply:
        """Gets a job for a new key. If the key is spoilt, the reply is to another operation."""
        caller = self.caller
        reply = await self.settle(operation, other=other)
        if not (reply.job or reply.lacks or reply.status in (500, *IN_FLIGHT)) and self._running:
            await self.quiet()
            reply = await self.settle(operation, other=other)
            self._one_at_a_time |= bool(reply.job)
        had_job = bool(caller.operations[operation].jobs)
        if reply.status < 500 or had_job or not caller.target.submit.has_key:
            return reply
        caller.operations[f"{operation}-anew"].headers = caller.operations[operation].headers
        fresh = await self.settle(f"{operation}-anew", other=other, tries=1)
        if not fresh.job:
            return reply
        again = await self.settle(operation, other=other, tries=1)
        if again.status == reply.status:
            self.stored_errors.append(StoredError(reply, fresh, again))
        return again if again.job else fresh

    async def settle(self, operation: str, *, other: bool = False, tries: int = _TRIES) -> Reply:
        """Repeats a submit through passing errors, and until it is no longer in flight."""
        caller, deadline = self.caller, None
        request = caller.submission(operation, other=other)
        while True:
            try:
                reply = await caller.send(operation, request)
            except NoRoom:
                raise
            except TargetError as error:
                if error.status not in BUSY:
                    caller.note_unseen(operation, str(error))
                if (tries := tries - 1) <= 0 or error.status:
                    raise
                continue
            if reply.job:
                self.follow(reply.job)
            if reply.status >= 500:
                caller.note_unseen(operation, caller.submit_line(reply))
                if (tries := tries - 1) <= 0:
                    return reply
            elif reply.status not in IN_FLIGHT:
                return reply
            elif not self._running:
                # A key may be in flight for as long as its job, even one that nobody was told of.
                hidden_s = 0 if caller.operations[operation].jobs else self._usual_s
                deadline = deadline or trio.current_time() + caller.patience + hidden_s
                if trio.current_time() > deadline:
                    return reply
            if (pause := retry_after(reply.response)) > caller.target.job_timeout:
                return reply
            await trio.sleep(pause)

    @property
    def _usual_s(self) -> float:
        return self.first.took if self.watches else 0.0


@dataclass(frozen=True)
class Disturbance:
    """What a probe does to a job. `repeat` does it to a new one."""

    what: str  # as in "after its submit was abandoned"
    fix: str
    repeat: Callable[[], Awaitable[Watch]]


async def judge_harm(
    caller: Caller, watch: Watch, usual: Watch, disturbance: Disturbance, exchange: list[str]
) -> Finding | None:
    """Waits for the job's end. A job may fail by chance, so it takes two to fail the probe."""
    await watch.over.wait()
    if not (usual.end and (harm := watch.harm(usual))):
        return None
    exchange = [*exchange, *([caller.line(watch.last, "afterwards")] if watch.last else [])]
    summary = f"After {disturbance.what}, the job {harm}. One that was spared this did not."
    if watch.end:
        try:
            second = await disturbance.repeat()
        except TargetError as error:
            summary += f" It could not be tried again: {sentence(error)}"
            return Finding("unknown", summary, exchange, disturbance.fix)
        await second.over.wait()
        if not second.harm(usual):
            summary = f"After {disturbance.what}, one job of two {harm}. That may be chance."
            return Finding("warn", summary, exchange, disturbance.fix)
    return Finding("fail", summary, exchange, disturbance.fix)
