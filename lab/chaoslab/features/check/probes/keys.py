"""Runs the five idempotency key probes, in an order in which none spoils another."""

from dataclasses import replace

import trio

from chaoslab.features.check.client import SubmitAnswer
from chaoslab.features.check.jobs import Disturbance, ProbeJobs, TrackedJob
from chaoslab.features.check.probes.key_abandoned import SHIELD, ControlAnswers, probe_abandoned
from chaoslab.features.check.probes.key_reuse import (
    ATOMIC,
    LEAVE_ALONE,
    probe_after_finish,
    probe_concurrent,
    probe_mismatch,
    probe_replay,
    why_untriable,
)
from chaoslab.features.check.probes.status import stays_ended
from chaoslab.features.check.probes.submits import COUNT_LAG_S, ExecutionCounter
from chaoslab.features.check.results import (
    ProbeResult,
    attempt,
    blocked_by,
    failed,
    unknown,
)
from chaoslab.systems.target.session import TargetError
from chaoslab.target.model import KEY_PROBES


class KeyProbes:
    """The key probes, in three steps: while the first job runs, after it, and at the count."""

    def __init__(self, jobs: ProbeJobs, executions: ExecutionCounter, first: SubmitAnswer) -> None:
        self._jobs, self._client, self._executions = jobs, jobs.client, executions
        self._first = first
        self._replay: SubmitAnswer | None = None  # if it gave the first job
        self._count_at_end: int | ProbeResult | None = (
            None  # of the first job, before the late repeat
        )
        self._raced: list[str] = []  # operations, whose work has to be counted
        self._abandoned: list[str] = []
        self._repeated_after_end = False  # and got the first job
        self._results: dict[str, ProbeResult] = {}

    @property
    def hold(self) -> bool:
        """Whether a plain repeat gave the same job."""
        return self._replay is not None

    async def during_first_job(self) -> None:
        try:
            self._results["key-replay"], again = await probe_replay(self._jobs, self._first)
        except TargetError as error:
            self._results["key-replay"] = unknown(error.sentence)
        else:
            self._replay = again if self._results["key-replay"].verdict != "fail" else None

    async def after_first_job(self, other: SubmitAnswer | None, polled: trio.Event) -> None:
        """Runs the probes that need jobs of their own, and key-after-finish.

        `other` is the answer to a new key. `polled` is set once status-terminal has asked.
        """
        if self._replay is None:
            # Twenty more jobs would only say the same again.
            self._block("even a plain repeat did not give the same job")
        elif other and other.gives(self._jobs.first.job):
            self._results["key-replay"], self._replay = self._merged(), None
            self._block("a new key does not give a new job")
        else:
            accepted = [answer for answer in (self._first, other) if answer and answer.job]
            control, retried = (
                ControlAnswers(min(accepted, key=lambda r: r.took), self._replay),
                trio.Event(),
            )
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._after_finish, polled)
                nursery.start_soon(self._abandon, control, retried)
                await retried.wait()
                await self._race()
            if other and other.job:
                await self._judge_replayed(self._jobs.track(other.job))

    async def conclude(self) -> dict[str, ProbeResult]:
        found, confirm = self._results, self._executions.confirm
        if self._replay is None:
            return found
        first = self._first.operation
        found["key-replay"] = await confirm(found["key-replay"], first, count=self._count_at_end)
        found["key-concurrent"] = await confirm(found["key-concurrent"], *self._raced)
        found["key-after-finish"] = await self._confirm_after_finish()
        if found["key-replay"].verdict == "fail" and found["key-abandoned"].verdict != "fail":
            found["key-abandoned"] = blocked_by("key-replay", "even a plain repeat did harm")
        else:
            abandoned = found["key-abandoned"]
            found["key-abandoned"] = await confirm(abandoned, *self._abandoned, fix=SHIELD)
        # Last of all, for a key that is kept only a little while.
        if self._repeated_after_end and found["key-after-finish"].verdict != "fail":
            last = await attempt(probe_after_finish(self._jobs, self._first))
            if last.verdict != "pass":
                found["key-after-finish"] = last
        return found

    async def _judge_replayed(self, unrepeated: TrackedJob) -> None:
        """Judges the first job, the control for all others, since its own submit was repeated."""
        jobs, client = self._jobs, self._client

        async def repeat() -> TrackedJob:
            answer = await jobs.new_job("replayed-again")
            tracked = jobs.track_answer(answer)
            await tracked.answered.wait()
            await jobs.submit(answer.operation)
            return tracked

        await unrepeated.over.wait()
        if self._replay and unrepeated.end == "completed" and jobs.first.end:
            disturbance = Disturbance("its submit was repeated", LEAVE_ALONE, repeat)
            exchange = [client.submit_line(self._replay, "the same key and body")]
            if harm := await jobs.judge_disturbed(jobs.first, disturbance, exchange, unrepeated):
                self._results["key-replay"] = harm

    async def _abandon(self, control: ControlAnswers, retried: trio.Event) -> None:
        try:
            result, self._abandoned = await probe_abandoned(self._jobs, control, retried)
        except TargetError as error:
            result = unknown(error.sentence)
        self._results["key-abandoned"] = result
        retried.set()

    async def _race(self) -> None:
        jobs, client, found = self._jobs, self._client, self._results

        async def race(name: str) -> tuple[ProbeResult, SubmitAnswer]:
            result, settled = await probe_concurrent(jobs, name)
            if settled.job:
                self._raced.append(settled.operation)
                found["key-mismatch"] = why_untriable(client) or await attempt(
                    probe_mismatch(jobs, settled)
                )
            return result, settled

        async def repeat() -> TrackedJob:
            return jobs.track_answer((await race("raced-again"))[1])

        found["key-mismatch"] = blocked_by("key-concurrent", "its key gave no job")
        try:
            result, settled = await race("second")
        except TargetError as error:
            found["key-concurrent"] = unknown(error.sentence)
            return
        if settled.job and result.verdict != "fail":
            what = "its key was sent many times at once"
            what += ", and then with another body" * found["key-mismatch"].tried
            disturbance = Disturbance(what, f"{ATOMIC} {LEAVE_ALONE}", repeat)
            tracked, exchange = jobs.track(settled.job), [client.submit_line(settled, "that key")]
            harm = await jobs.judge_disturbed(tracked, disturbance, exchange)
            if harm and (harm.verdict, result.verdict) != ("warn", "unknown"):
                result = harm
        found["key-concurrent"] = result

    async def _after_finish(self, polled: trio.Event) -> None:
        tracked, counted = self._jobs.first, self._client.target.executions
        if counted:
            self._count_at_end = await self._executions.count(self._first.operation)
        if not tracked.has_ended:
            self._results["key-after-finish"] = blocked_by("status-terminal", "the job did not end")
            return
        await polled.wait()  # so that what a repeat does is not put down to the status route
        result = await attempt(probe_after_finish(self._jobs, self._first))
        self._results["key-after-finish"] = result
        if result.verdict != "pass":
            return
        self._repeated_after_end, repeated_at = True, trio.current_time()
        may_move = tracked.end and not tracked.left_end
        if may_move and (moved := await stays_ended(self._client, tracked)) and tracked.left_end:
            summary = "Once its job had ended, a repeated submit took it out of its end state."
            self._results["key-after-finish"] = failed(summary, moved.exchange, LEAVE_ALONE)
        elif counted:
            # Work may be counted as it ends.
            await trio.sleep_until(repeated_at + tracked.took + COUNT_LAG_S)

    async def _confirm_after_finish(self) -> ProbeResult:
        result, count = self._results["key-after-finish"], None
        if self._client.target.executions and result.verdict == "pass":
            count = await self._executions.count(self._first.operation)
            if isinstance(count, int) and count == self._count_at_end:
                return replace(result, summary=f"{result.summary} The work did not run again.")
        return await self._executions.confirm(result, self._first.operation, count=count)

    def _merged(self) -> ProbeResult:
        name = self._client.job_name(self._jobs.first.job)
        summary = (
            f"Two different submits both gave job {name}, so a repeat that does proves nothing."
        )
        fix = "Check `job_id` in [submit]. If equal requests are merged, put {operation} in `body`."
        return unknown(summary, fix=fix)

    def _block(self, reason: str) -> None:
        others = dict.fromkeys((*KEY_PROBES, "key-abandoned"), blocked_by("key-replay", reason))
        self._results = others | {"key-replay": self._results["key-replay"]}
