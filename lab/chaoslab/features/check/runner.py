"""Runs all the probes, in the time of two jobs.

The first job is left in peace, with a subscriber throughout. It shows how long a job takes and how
it usually ends. The probes that disturb a job then each get their own, and run side by side.
"""

from collections.abc import Awaitable, Callable
from contextlib import closing

import trio

from chaoslab.features.check.client import Caller, Reply, attempt, sentence
from chaoslab.features.check.findings import Finding, Probe, Verdict, blocked_by
from chaoslab.features.check.jobs import Jobs
from chaoslab.features.check.probes.cors import probe_cors
from chaoslab.features.check.probes.events import EventProbes
from chaoslab.features.check.probes.events_delivery import SILENCE_S
from chaoslab.features.check.probes.events_reconnect import Drop, judge_drop, try_drops
from chaoslab.features.check.probes.executions import Executions
from chaoslab.features.check.probes.keys import KeyProbes
from chaoslab.features.check.probes.status import probe_caching, probe_status, stays_ended
from chaoslab.features.check.probes.steady import judge_events_steady, judge_status_steady
from chaoslab.features.check.probes.submit import ANSWER_FIRST, judge_submit, probe_errors
from chaoslab.features.check.watch import Watch
from chaoslab.systems.target.session import TargetError
from chaoslab.target.model import EVENT_PROBES, KEY_PROBES, PROBES, Target
from chaoslab_clients.api import Job

USUAL_JOBS = 6

Findings = dict[str, Finding]


async def run_probes(target: Target, silence_s: float = SILENCE_S) -> list[Probe]:
    """Raises TargetError if no job can be submitted and followed, as the file describes them."""
    with closing(Caller(target)) as caller:
        try:
            async with trio.open_nursery() as nursery:
                found = await _find(Jobs(caller, nursery), silence_s)
                nursery.cancel_scope.cancel()  # the last jobs are not waited for
        except BaseExceptionGroup as group:
            raise _cause(group) from None
    undescribed = () if "events" in target.routes else EVENT_PROBES
    found |= dict.fromkeys(undescribed, Finding("unknown", "Not tried: the file has no [events]."))
    probes, first_with = [], dict[str, str]()
    for name in PROBES:
        if name == "work-once" and not target.executions:
            continue
        finding = found[name]
        if finding.verdict == "unknown" and finding.was_tried:
            first = first_with.setdefault(finding.summary, name)
            finding = finding if first == name else blocked_by(first, "the same problem")
        probes.append(
            Probe(name, finding, name not in undescribed, _accepts(target, name, finding))
        )
    return probes


def _accepts(target: Target, name: str, finding: Finding) -> bool:
    # Whoever relies on no key has no need to know whether one outlasts a hang-up.
    if (name, finding.verdict) == ("key-abandoned", "unknown") and {*KEY_PROBES} <= {
        *target.accept
    }:
        return True
    return name in target.accept and finding.verdict in ("fail", "unknown")


async def _find(jobs: Jobs, silence_s: float) -> Findings:
    caller, began = jobs.caller, trio.current_time()
    try:
        first = await jobs.settle("first", tries=1)
    except TargetError as error:
        timed_out = trio.current_time() - began >= caller.target.answer_timeout
        if not (timed_out and error.status is None and await _is_up(caller)):
            raise
        slow = Finding("fail", "A submit was not answered in time.", [str(error)], ANSWER_FIRST)
        rest = dict.fromkeys(PROBES, blocked_by("submit-accepted", "there was no job"))
        return rest | {"submit-accepted": slow}
    if first.status >= 500:
        first = await jobs.start("first")
    caller.require_job(first)
    return await _Check(jobs, first, silence_s).run()


class _Check:
    """The probes that follow a first job's being accepted."""

    def __init__(self, jobs: Jobs, first: Reply, silence_s: float) -> None:
        self._jobs, self._caller, self._first = jobs, jobs.caller, first
        self._silence_s = silence_s
        self._executions = Executions(jobs)
        self._keys = KeyProbes(jobs, self._executions, first)
        self._lone: Reply | None = None  # to a submit that is never repeated
        self._drops: list[Drop] = []
        self._no_lone = blocked_by("status-terminal", "the first job showed no end")
        self._lone_end: Finding | None = None
        self._found: Findings = {}

    async def run(self) -> Findings:
        watch, found = self._jobs.first, self._found
        polled, listening = trio.Event(), trio.Event()

        async def one(name: str, probe: Callable[[], Awaitable[Finding]]) -> None:
            found[name] = await attempt(probe())

        async def status() -> None:
            await one("status-terminal", lambda: probe_status(self._caller, watch))
            polled.set()

        async def events() -> None:
            found.update(await EventProbes(self._jobs, self._silence_s).run())

        async with trio.open_nursery() as nursery:
            if "events" in self._caller.target.routes:
                nursery.start_soon(events)
            await watch.answered.wait()
            if watch.last is None and watch.problem:
                raise watch.problem.error  # a file with a wrong [status] costs only one job
            nursery.start_soon(status)
            await self._keys.during_first_job()
            await watch.over.wait()
            if lone := await self._start_lone_job():
                nursery.start_soon(self._follow_lone_job, lone, listening)
                await listening.wait()  # under a rate limit, the others would crowd it out
            async with trio.open_nursery() as disturbing:
                disturbing.start_soon(self._keys.after_first_job, self._lone, polled)
                disturbing.start_soon(one, "cors", lambda: probe_cors(self._jobs, self._first))
        await self._conclude()
        return found

    async def _start_lone_job(self) -> Watch | None:
        """The job for work-once and events-drop."""
        if not self._jobs.first.end:
            return None
        try:
            self._lone = await self._jobs.start("lone")
            return self._jobs.follow(self._caller.require_job(self._lone))
        except TargetError as error:
            self._lone = None
            self._no_lone = Finding("unknown", f"A second job was not to be had: {sentence(error)}")
            return None

    async def _follow_lone_job(self, watch: Watch, listening: trio.Event) -> None:
        if "events" in self._caller.target.routes:
            try:
                self._drops = await try_drops(self._jobs, watch, listening)
            except TargetError as error:
                self._no_lone = Finding("unknown", sentence(error))
        listening.set()
        await watch.over.wait()
        if watch.end and watch is not self._jobs.first:
            self._lone_end = await stays_ended(self._caller, watch)
        elif not self._drops and (harm := watch.harm(self._jobs.first)):
            verdict: Verdict = "fail" if watch.vanished else "unknown"
            self._lone_end = Finding(verdict, f"The first job ended, but a second {harm}.")

    async def _conclude(self) -> None:
        jobs, caller, found, lone = self._jobs, self._caller, self._found, self._lone
        keys_hold, first = self._keys.hold, jobs.first
        # Last of all, for an end state that is kept only a little while.
        if found["status-terminal"].verdict == "pass" and not first.left_end:
            lapsed = await stays_ended(caller, first, pauses=[0])
            found["status-terminal"] = lapsed or found["status-terminal"]
        counted = {"work-once": self._no_lone}
        if caller.target.executions and lone:
            dropped = bool(self._drops and self._drops[0].back)
            counted = await self._executions.probe_once(
                self._first, lone, dropped=dropped, keys_hold=keys_hold
            )
        found |= await self._keys.conclude()
        found["submit-errors"] = await probe_errors(jobs, self._executions, keys_hold=keys_hold)
        found["submit-accepted"] = judge_submit(jobs, self._first, lone)
        if self._lone_end and found["status-terminal"].verdict != "fail":
            found["status-terminal"] = self._lone_end
        found["status-steady"] = judge_status_steady(jobs)
        found["status-cache"] = await probe_caching(caller, list(jobs.watches.values()))
        if "events" in caller.target.routes:
            self._conclude_streams()
        found |= counted

    def _conclude_streams(self) -> None:
        found = self._found
        tells_ends = all(
            found[n].verdict in ("pass", "warn") for n in ("events-live", "events-late")
        )
        drop = self._no_lone
        if self._drops:
            drop = judge_drop(self._caller, self._jobs.first, self._drops, tells_ends=tells_ends)
        steady = judge_events_steady(self._jobs)
        for name, finding in {"events-drop": drop, "events-steady": steady}.items():
            # They have been marked as untried if the first job's stream did not work.
            if name not in found or finding.verdict == "fail":
                found[name] = finding


async def _is_up(caller: Caller) -> bool:
    """Whether it answers anything else: a target that hangs altogether is down, and not flawed."""
    if caller.target.routes["status"].path is None:
        return False
    with trio.move_on_after(min(1.0, caller.patience)):
        try:
            await caller.fetch(caller.api.status(Job("0")))
        except TargetError:
            return False
        return True
    return False


def _cause(group: BaseExceptionGroup[BaseException]) -> BaseException:
    error: BaseException = group
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error if isinstance(error, TargetError) else group
