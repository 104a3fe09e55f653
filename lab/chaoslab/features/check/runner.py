"""Runs all the probes, in the time of two jobs, or three if executions are counted.

The first job is left in peace, with a subscriber throughout. It shows how long a job takes and how
it usually ends. The probes that disturb a job then each get their own, and run side by side.
"""

from contextlib import closing, suppress

import trio

from chaoslab.features.check.client import ProbeClient, SubmitAnswer
from chaoslab.features.check.jobs import ProbeJobs
from chaoslab.features.check.probes.cors import probe_cors
from chaoslab.features.check.probes.events import StreamProbes
from chaoslab.features.check.probes.events_delivery import SILENCE_S
from chaoslab.features.check.probes.events_drop import DropTrial
from chaoslab.features.check.probes.keys import KeyProbes
from chaoslab.features.check.probes.status import probe_cache, probe_terminal, stays_ended
from chaoslab.features.check.probes.submits import (
    ANSWER_FIRST,
    ExecutionCounter,
    judge_accepted,
    probe_errors,
)
from chaoslab.features.check.probes.transient_errors import judge_status_steady
from chaoslab.features.check.results import (
    CheckResult,
    Probe,
    ProbeResult,
    ProbeVerdict,
    attempt,
    failed,
    inapplicable,
    not_tried,
    unknown,
)
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.runtime.interrupts import first_error
from chaoslab.systems.target.app import running_app
from chaoslab.systems.target.session import TargetError
from chaoslab.target_file.model import Target
from chaoslab.target_file.probes import (
    EVENT_PROBES,
    KEY_PROBES,
    PROBE_IDS,
    STATUS_PROBES,
    STREAM_PROBES,
)
from chaoslab_clients.api import JobHandle
from chaoslab_reports.checker.tracebacks import exceptions_in
from chaoslab_reports.history.events import Logged

Results = dict[str, ProbeResult]


def usual_jobs(target: Target) -> int:
    """About how many jobs a check makes. Each transport needs one of its own to leave."""
    transports = sum(route in target.routes for route in STREAM_PROBES)
    return 5 + max(1, transports) + bool(target.submit.files) + bool(target.executions)


async def run_probes(target: Target, silence_s: float = SILENCE_S) -> CheckResult:
    """Checks a target. Raises TargetError if no job can be made and followed as its file says."""
    with closing(ProbeClient(target)) as client:
        try:
            async with trio.open_nursery() as nursery:
                found = await _run_all(ProbeJobs(client, nursery), silence_s)
                nursery.cancel_scope.cancel()  # the last jobs are not waited for
        except BaseExceptionGroup as group:
            raise first_error(group) from None
    if "events" not in target.routes:
        found |= dict.fromkeys(EVENT_PROBES, inapplicable("the file has no [events]"))
    if "status" not in target.routes:
        found |= dict.fromkeys(STATUS_PROBES, inapplicable("the file has no [status]"))
    probes, first_with = [], dict[str, str]()
    for name in _listed(target):
        result = found[name]
        if result.verdict == "unknown" and result.tried:
            first = first_with.setdefault(result.summary, name)
            result = result if first == name else not_tried("the same problem", see=first)
        accepted = _is_accepted(target, name, result.verdict)
        probes.append(Probe(name, result, accepted and result.applies, name in target.accept))
    printed = running_app().printed if target.app else ()
    exceptions = exceptions_in(Logged(each.at, target.redact(each.text)) for each in printed)
    return CheckResult(probes, target.executions is not None, exceptions)


def _listed(target: Target) -> list[str]:
    """The probes that the result lists: all but those of optional tables that the file lacks."""
    lacking = [route for route in ("poll", "socket") if route not in target.routes]
    absent = {name for route, names in STREAM_PROBES.items() if route in lacking for name in names}
    absent |= set() if target.executions else {"work-once"}
    return [name for name in PROBE_IDS if name not in absent]


def _is_accepted(target: Target, name: str, verdict: ProbeVerdict) -> bool:
    # Whoever relies on no key has no need to know whether one outlasts a hang-up.
    if (name, verdict) == ("key-abandoned", "unknown") and {*KEY_PROBES} <= {*target.accept}:
        return True
    return name in target.accept and verdict in ("fail", "unknown")


async def _run_all(jobs: ProbeJobs, silence_s: float) -> Results:
    client = jobs.client
    await client.set_up()
    began = trio.current_time()
    try:
        first = await jobs.submit("first", tries=1, watch=False)
    except TargetError as error:
        timed_out = trio.current_time() - began >= client.target.answer_timeout
        if not (timed_out and error.status is None and await _is_up(client)):
            raise
        slow = failed("A submit was not answered in time.", [str(error)], ANSWER_FIRST)
        rest = dict.fromkeys(PROBE_IDS, not_tried("there was no job", see="submit-accepted"))
        return rest | {"submit-accepted": slow}
    if first.status >= 500:
        first = await jobs.new_job("first", watch=False)
    client.require_job(first)
    return await _ProbeRun(jobs, first, silence_s).run()


class _ProbeRun:
    """The probes' schedule and their results, from when a first job has been accepted."""

    def __init__(self, jobs: ProbeJobs, first: SubmitAnswer, silence_s: float) -> None:
        self._jobs, self._client, self._first = jobs, jobs.client, first
        self._streams = [StreamProbes(jobs, each, silence_s) for each in jobs.transports]
        self._executions = ExecutionCounter(jobs)
        self._keys = KeyProbes(jobs, self._executions, first)
        self._lone: SubmitAnswer | None = None  # to a submit that is never repeated
        self._no_lone = jobs.first.unended
        self._has_status = "status" in jobs.client.target.routes
        self._lone_end: ProbeResult | None = None
        self._results: Results = {}

    async def run(self) -> Results:
        tracked, found = self._jobs.first, self._results
        polled, watched, listening = trio.Event(), trio.Event(), trio.Event()

        async def status() -> None:
            if self._has_status:
                found["status-terminal"] = await attempt(probe_terminal(tracked))
            polled.set()

        async def subscribers() -> None:
            async with trio.open_nursery() as watching:
                for streams in self._streams:
                    watching.start_soon(streams.watch_first_job)
            watched.set()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(subscribers)
            await tracked.answered.wait()
            if tracked.last is None and tracked.final_failure:
                raise tracked.final_failure  # a file with a wrong [status] costs only one job
            nursery.start_soon(status)
            await self._keys.during_first_job()
            await tracked.over.wait()
            if lone := await self._start_lone_job():
                nursery.start_soon(self._follow_lone_job, lone, listening)
                await listening.wait()  # under a rate limit, the others would crowd it out
                for streams in self._streams[1:]:
                    nursery.start_soon(self._drop_another, streams)
            async with trio.open_nursery() as disturbing:
                disturbing.start_soon(self._keys.after_first_job, self._lone, polled, watched)
                found["cors"] = await attempt(probe_cors(self._jobs, self._first))
        await self._conclude()
        return found

    async def _start_lone_job(self) -> TrackedJob | None:
        """Starts the job for work-once and events-drop, whose submit is never repeated."""
        if not self._jobs.first.end:
            return None
        try:
            self._lone = await self._jobs.new_job("lone", watch=False)
            return self._jobs.track_answer(self._lone)
        except TargetError as error:
            self._lone = None
            self._no_lone = unknown(f"A second job was not to be had: {error.sentence}")
            for streams in self._streams:
                streams.undropped = self._no_lone
            return None

    async def _drop_another(self, streams: StreamProbes) -> None:
        try:
            answer = await self._jobs.new_job(streams.transport.probe("dropped"), watch=False)
            await streams.drop(self._jobs.track_answer(answer), trio.Event())
        except TargetError as error:
            streams.undropped = unknown(f"A job to leave was not to be had: {error.sentence}")

    async def _follow_lone_job(self, tracked: TrackedJob, listening: trio.Event) -> None:
        if self._streams:
            await self._streams[0].drop(tracked, listening)
        listening.set()
        await tracked.over.wait()
        if not self._has_status:
            return
        if tracked.end and tracked is not self._jobs.first:
            self._lone_end = await stays_ended(tracked)
        elif not self._lone_drops and (harm := tracked.worse_than(self._jobs.first)):
            verdict: ProbeVerdict = "fail" if tracked.vanished else "unknown"
            self._lone_end = ProbeResult(verdict, f"The first job ended, but a second {harm}.")

    @property
    def _lone_drops(self) -> list[DropTrial]:
        return self._streams[0].drops if self._streams else []

    async def _conclude(self) -> None:
        jobs, client, found, lone = self._jobs, self._client, self._results, self._lone
        keys_hold, first = self._keys.hold, jobs.first
        # Last of all, for an end state that is kept only a little while.
        if self._has_status and found["status-terminal"].verdict == "pass" and not first.left_end:
            lapsed = await stays_ended(first, pauses=[0])
            found["status-terminal"] = lapsed or found["status-terminal"]
        counted = {"work-once": self._no_lone}
        if client.target.executions and lone:
            came_back = self._lone_drops[0].back if self._lone_drops else None
            dropped = came_back.transport.probe("drop") if came_back else ""
            counted = await self._executions.probe_work_once(
                self._first, lone, dropped=dropped, keys_hold=keys_hold
            )
        found |= await self._keys.conclude()
        found["submit-errors"] = await probe_errors(self._executions, keys_hold=keys_hold)
        found["submit-accepted"] = judge_accepted(jobs, self._first, lone)
        if self._lone_end and found["status-terminal"].verdict != "fail":
            found["status-terminal"] = self._lone_end
        if self._has_status:
            found["status-steady"] = judge_status_steady(jobs)
            found["status-cache"] = await probe_cache(client, list(jobs.by_id.values()))
        for streams in self._streams:
            found |= streams.conclude()
        found |= counted


async def _is_up(client: ProbeClient) -> bool:
    """Whether it answers anything else: a target that hangs altogether is down, and not flawed."""
    status = client.target.routes.get("status")
    if not (status and status.path) or client.target.submit.capture:
        return False
    with trio.move_on_after(min(1.0, client.patience)), suppress(TargetError):
        await client.fetch(client.api.status(JobHandle("0", values={"operation": "0"})))
        return True
    return False
