"""The key probes, in an order in which none spoils another."""

from dataclasses import replace

import trio

from chaoslab.check.abandoned import SHIELD, Usual, probe_abandoned
from chaoslab.check.caller import Reply, attempt, sentence
from chaoslab.check.concurrent import probe_concurrent
from chaoslab.check.executions import COUNT_LAG_S, Executions
from chaoslab.check.finding import Finding, blocked_by
from chaoslab.check.jobs import Jobs
from chaoslab.check.mismatch import probe_mismatch, why_untriable
from chaoslab.check.names import KEY_PROBES
from chaoslab.check.replay import probe_after_finish, probe_replay
from chaoslab.target.session import TargetError


class KeyProbes:
    """They take three steps: while the first job runs, after it, and when all can be counted."""

    def __init__(self, jobs: Jobs, executions: Executions, first: Reply) -> None:
        self._jobs, self._caller, self._executions = jobs, jobs.caller, executions
        self._first = first
        self._replay: Reply | None = None  # if it gave the first job
        self._count_at_end: int | Finding | None = None  # of the first job, before the late repeat
        self._operations: dict[str, str] = {}  # whose work each probe has to count
        self._found: dict[str, Finding] = {}

    @property
    def hold(self) -> bool:
        """Whether a plain repeat gave the same job."""
        return self._replay is not None

    async def during_first_job(self) -> None:
        try:
            self._found["key-replay"], again = await probe_replay(self._jobs, self._first)
        except TargetError as error:
            self._found["key-replay"] = Finding("unknown", sentence(error))
        else:
            self._replay = again if self._found["key-replay"].verdict != "fail" else None

    async def after_first_job(self, other: Reply | None) -> None:
        """`other` is the answer to a new key, if one has been sent."""
        if self._replay is None:
            # Twenty more jobs would only say the same again.
            self._block("even a plain repeat did not give the same job")
        elif other and other.job and other.job.id == self._jobs.first.job.id:
            self._found["key-replay"], self._replay = self._merged(), None
            self._block("a new key does not give a new job")
        else:
            news = [reply for reply in (self._first, other) if reply and reply.job]
            usual, retried = Usual(min(news, key=lambda r: r.took), self._replay), trio.Event()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._after_finish)
                nursery.start_soon(self._abandon, usual, retried)
                await retried.wait()
                await self._race()

    async def conclude(self) -> dict[str, Finding]:
        found, confirm = self._found, self._executions.confirm
        if self._replay is None:
            return found
        first = self._first.operation
        found["key-replay"] = await confirm(found["key-replay"], first, self._count_at_end)
        if operation := self._operations.get("key-concurrent"):
            found["key-concurrent"] = await confirm(found["key-concurrent"], operation)
        found["key-after-finish"] = await self._confirm_after_finish()
        if found["key-replay"].verdict == "fail" and found["key-abandoned"].verdict != "fail":
            found["key-abandoned"] = blocked_by(
                "key-replay", "even a plain repeat ran the work again"
            )
        elif operation := self._operations.get("key-abandoned"):
            found["key-abandoned"] = await confirm(found["key-abandoned"], operation, fix=SHIELD)
        return found

    async def _abandon(self, usual: Usual, retried: trio.Event) -> None:
        try:
            self._found["key-abandoned"], operation = await probe_abandoned(
                self._jobs, usual, retried
            )
            if operation:
                self._operations["key-abandoned"] = operation
        except TargetError as error:
            self._found["key-abandoned"] = Finding("unknown", sentence(error))
        retried.set()

    async def _race(self) -> None:
        found = self._found
        found["key-mismatch"] = blocked_by("key-concurrent", "its key gave no job")
        try:
            found["key-concurrent"], settled = await probe_concurrent(self._jobs)
        except TargetError as error:
            found["key-concurrent"] = Finding("unknown", sentence(error))
            return
        if settled.job:
            self._operations["key-concurrent"] = settled.operation
            found["key-mismatch"] = why_untriable(self._caller) or await attempt(
                probe_mismatch(self._jobs, settled)
            )

    async def _after_finish(self) -> None:
        watch, counted = self._jobs.first, self._caller.target.executions
        if counted:
            self._count_at_end = await self._executions.count(self._first.operation)
        if not watch.has_ended:
            self._found["key-after-finish"] = blocked_by("status-terminal", "the job did not end")
            return
        finding = await attempt(probe_after_finish(self._jobs, self._first))
        self._found["key-after-finish"] = finding
        if counted and finding.verdict == "pass":
            await trio.sleep(watch.took + COUNT_LAG_S)  # work may be counted as it ends

    async def _confirm_after_finish(self) -> Finding:
        finding, count = self._found["key-after-finish"], None
        if self._caller.target.executions and finding.verdict == "pass":
            count = await self._executions.count(self._first.operation)
            if isinstance(count, int) and count == self._count_at_end:
                return replace(finding, summary=f"{finding.summary} The work did not run again.")
        return await self._executions.confirm(finding, self._first.operation, count)

    def _merged(self) -> Finding:
        name = self._caller.name(self._jobs.first.job)
        summary = (
            f"Two different submits both gave job {name}, so a repeat that does proves nothing."
        )
        fix = "Check `job_id` in [submit]. If equal requests are merged, put {operation} in `body`."
        return Finding("unknown", summary, fix=fix)

    def _block(self, reason: str) -> None:
        others = dict.fromkeys((*KEY_PROBES, "key-abandoned"), blocked_by("key-replay", reason))
        self._found = others | {"key-replay": self._found["key-replay"]}
