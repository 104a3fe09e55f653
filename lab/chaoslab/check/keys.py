"""The four key probes, in an order in which none spoils another."""

import trio

from chaoslab.check.caller import Caller, Reply, attempt, sentence
from chaoslab.check.concurrent import probe_concurrent
from chaoslab.check.executions import with_count
from chaoslab.check.finding import Finding, blocked_by
from chaoslab.check.mismatch import probe_mismatch, why_untriable
from chaoslab.check.names import KEY_PROBES
from chaoslab.check.replay import probe_after_finish, probe_replay
from chaoslab.check.watch import Watch
from chaoslab.target.session import TargetError

_COUNT_LAG_S = 0.5  # work that was begun again just after the first ends just after it too


class KeyProbes:
    def __init__(self, caller: Caller, first: Reply, watch: Watch) -> None:
        self._caller, self._first, self._watch = caller, first, watch
        self._second: Watch | None = None
        self._found: dict[str, Finding] = {}

    async def run(self) -> dict[str, Finding]:
        replay = await attempt(probe_replay(self._caller, self._first, self._watch))
        self._found["key-replay"] = replay
        if replay.verdict in ("fail", "unknown"):
            # Twenty more jobs would only say the same again.
            return self._blocked("even a plain repeat did not give the same job")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._race, nursery)
            nursery.start_soon(self._after_finish)
        if self._second and self._second.job.id == self._watch.job.id:
            self._found["key-replay"] = self._merged()
            return self._blocked("a new key does not give a new job")
        if self._found["key-replay"].verdict == "fail":
            return self._blocked("even a plain repeat ran the work again")
        if self._caller.target.executions:
            await self._count("key-concurrent", "second", self._second)
            await self._count("key-after-finish", "first", self._watch)
        return self._found

    async def _race(self, nursery: trio.Nursery) -> None:
        caller, found = self._caller, self._found
        found["key-mismatch"] = blocked_by("key-concurrent", "its key gave no job")
        try:
            found["key-concurrent"], settled = await probe_concurrent(caller, self._watch)
        except TargetError as error:
            found["key-concurrent"] = Finding("unknown", sentence(error))
            return
        if settled.job:
            self._second = Watch(caller, settled.job)
            if caller.target.executions:
                nursery.start_soon(self._wait_for, self._second)
            found["key-mismatch"] = why_untriable(caller) or await attempt(
                probe_mismatch(caller, settled, self._watch)
            )

    async def _wait_for(self, second: Watch) -> None:
        await self._watch.over.wait()
        if self._watch.end:
            second.began = trio.current_time()  # it may have been queued until now
            await second.run()
            await trio.sleep(_COUNT_LAG_S)

    async def _after_finish(self) -> None:
        caller, watch = self._caller, self._watch
        await watch.over.wait()
        if caller.target.executions:
            await trio.sleep(_COUNT_LAG_S)
            await self._count("key-replay", "first", watch)
        if not watch.has_ended:
            self._found["key-after-finish"] = blocked_by("status-terminal", "the job did not end")
            return
        finding = await attempt(probe_after_finish(caller, self._first, watch))
        self._found["key-after-finish"] = finding
        if caller.target.executions and finding.verdict == "pass":
            await trio.sleep(watch.took + _COUNT_LAG_S)  # work may be counted as it ends

    async def _count(self, probe: str, operation: str, watch: Watch | None) -> None:
        if watch:
            self._found[probe] = await with_count(
                self._caller, self._found[probe], operation, watch
            )

    def _merged(self) -> Finding:
        name = self._caller.name(self._watch.job)
        summary = (
            f"Two different submits both gave job {name}, so a repeat that does proves nothing."
        )
        fix = "Check `job_id` in [submit]. If equal requests are merged, put {operation} in `body`."
        return Finding("unknown", summary, fix=fix)

    def _blocked(self, reason: str) -> dict[str, Finding]:
        others = dict.fromkeys(KEY_PROBES, blocked_by("key-replay", reason))
        return others | {"key-replay": self._found["key-replay"]}
