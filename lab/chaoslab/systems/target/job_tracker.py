"""The true fate of a run's jobs on a target: their ends, their executions, and what is in doubt."""

from collections.abc import Callable
from dataclasses import dataclass

import trio

from chaoslab.config.times import write_time
from chaoslab.runtime.recorder import Recorder
from chaoslab.systems.target.controls import ControlJobs
from chaoslab.systems.target.execution_log import LogReader
from chaoslab.systems.target.session import GONE, Session, TargetError
from chaoslab.systems.target.status_poller import StatusPoller
from chaoslab.systems.target.stream_witness import Told
from chaoslab.systems.target.watched_job import LOG_LAG_S, PunctualJob, UnaskedJob, WatchedJob
from chaoslab.target_file.account import TargetAccount
from chaoslab.target_file.model import Preflight
from chaoslab.target_file.template import slots
from chaoslab_clients.api import JobHandle
from chaoslab_reports.history import events as h
from chaoslab_reports.history.index import HistoryIndex, OperationRecord

_SAY_AFTER_S = 2.0
_LOG_EVERY_S = 0.1
# On the virtual clock no load delays a status, so an end that is shown sooner is shown too soon. An
# app may announce it just before storing it. A user's client is itself on trial.
_APP_LEAD_S, _CLIENT_LEAD_S = 1.0, 0.1
_MOST_DOUBTS = 3  # of each reach, since they may differ only in a job's name
SAME_JOB_ID = (
    "the target gave two operations the same job ID; check `job_id`, and put {operation} in the "
    "body if it merges equal requests"
)


@dataclass
class JobTracker:
    """Watches every job that the gateway sees made, and sees each out once the run is over."""

    session: Session
    recorder: Recorder
    controls: ControlJobs
    preflight: Preflight
    say: Callable[[str], None]
    nursery: trio.Nursery
    longest_pause: float = 0.0  # between questions about a job whose end is not yet due
    users_client: bool = False

    def __post_init__(self) -> None:
        # A stream may tell of an end some time before the status route does, or the count.
        self._status_lag = self.session.target.answer_timeout
        self._jobs: dict[str, WatchedJob] = {}
        self._first_submit_at: dict[str, float] = {}
        self._last_submit_at: dict[str, float] = {}
        self._doubts: dict[str, h.Reach] = {}
        self.precision_s = 0.0  # the most by which a job's end may be timed too late
        self._accounts: dict[str, TargetAccount] = {}  # by operation: its device's
        self._unasked: dict[str, list[UnaskedJob]] = {}  # by operation
        self._can_ask = "status" in self.session.target.routes
        # By how much a screen may show an end before the lab's own witness has it.
        self._lead = self._status_lag if self._can_ask else LOG_LAG_S
        if self.session.target.app:
            self._lead = _CLIENT_LEAD_S if self.users_client else _APP_LEAD_S
        # A log may be rotated, and then loses what was not read. An app's is read at each step.
        if self.session.log and not self.session.target.app:
            self.nursery.start_soon(_keep_reading, self.session.log)

    def doubt(self, reason: str, reach: h.Reach) -> None:
        if list(self._doubts.values()).count(reach) < _MOST_DOUBTS:
            self._doubts[reason] = reach

    def submit_seen(self, operation: str, account: TargetAccount) -> None:
        self._accounts[operation] = account
        self._first_submit_at.setdefault(operation, self.recorder.now())
        self._last_submit_at[operation] = self.recorder.now()

    def job_seen(self, operation: str, job: JobHandle, owner: TargetAccount) -> None:
        now = self.recorder.now()
        if job.id not in self._jobs:
            # The first job may be that of an earlier submit, whose answer nobody read.
            watched = self._jobs[job.id] = self._new_job(operation, job, owner)
            watched.running_at = self._first_submit_at.pop(operation, now)
            watched.due_at = watched.running_at + self.preflight.took
            watched.longest_pause = self.longest_pause
            self.controls.note(now, 1)
            self.recorder.add(h.JobCreated(now, operation, job.id))
            self.nursery.start_soon(self._watch, watched, lambda: False)
        elif self._jobs[job.id].operation != operation:
            self.doubt(SAME_JOB_ID, "delay")
        else:
            self._first_submit_at.pop(operation, None)

    def told_of(self, job: str) -> Told | None:
        """Where to note what a job's streams say, if that is how the lab learns its end."""
        watched = self._jobs.get(job)
        return watched.told if isinstance(watched, UnaskedJob) else None

    def _new_job(self, operation: str, job: JobHandle, owner: TargetAccount) -> WatchedJob:
        session = self.session.for_account(owner)
        if self._can_ask:
            kind = PunctualJob if self.controls.punctual else WatchedJob
            return kind(session, job, operation, self.recorder)
        siblings = self._unasked.setdefault(operation, [])
        return UnaskedJob(session, job, operation, self.recorder, siblings)

    async def conclude(self, history: HistoryIndex, trip: float) -> list[h.Event]:
        """The events that say what became of the jobs, once the run has stopped.

        `history` is the run so far, and `trip` the time one way to a device.
        """
        end, operations = history.end, history.operations
        shown = {e.job: e for known in operations.values() for e in known.ends_shown if e.job}
        jobs = [watched for watched in self._jobs.values() if watched.created_at <= end]
        awaited = [job for job in jobs if not job.end and self._can_outlast(job, end)]
        async with trio.open_nursery() as nursery:
            for watched in awaited:
                nursery.start_soon(self._see_out, watched, shown.get(watched.job.id), end)
        unended = (job for job in awaited if not (job.end or job.problem or job.job.id in shown))
        await self._confirm_stuck(list(unended))
        await self._let_settle(jobs, history)
        events: list[h.Event] = []
        made: dict[str, list[WatchedJob]] = {operation: [] for operation in operations}
        async with trio.open_nursery() as nursery:
            for watched in jobs:
                made[watched.operation].append(watched)
                if isinstance(watched, UnaskedJob):
                    watched.weigh()
                elif watched.end:
                    nursery.start_soon(self._confirm_end, watched)
            for operation in made if self.session.target.executions else ():
                nursery.start_soon(self._count, operation, made[operation], end, events)
        if self.preflight.cancels_unwatched and history.windows:
            self.doubt(
                "before the run, jobs that nobody asked about failed. In the run, the lab's own "
                "questions kept them alive while the apps were away. Keep a job running when "
                "nobody is watching",
                "nothing",
            )
        self._doubt_logins(history)
        # The run's end closes every stream, and that may itself cancel a job.
        failed = any(job.end == "failed" and job.running_at <= end for job in jobs)
        if failed and self.preflight.state == "completed":
            self.say("Some jobs failed, so more are being tried without faults...")
            ends = await self.controls.under_load(self.session, self.preflight.streams)
            events += [h.ControlEnded(end, "failed")] * self.preflight.failures
            events += [h.ControlEnded(end, state) for state in ends]
        for watched in jobs:
            known = operations[watched.operation]
            told = shown.get(watched.job.id)
            was_killed = any(watched.created_at <= kill.end for kill in history.kills)
            if told and told.state == "failed" and was_killed and not watched.end:
                told = None  # which is how some streams say that there is no such job
            if event := self._fate(watched, known, told, end, trip):
                events.append(event)
        return events + [h.Doubted(end, reason, reach) for reason, reach in self._doubts.items()]

    def _can_outlast(self, watched: WatchedJob, end: float) -> bool:
        """Whether waiting after the run could show a job's end, or that it has stopped."""
        if not isinstance(watched, UnaskedJob):
            return True
        target = self.session.target
        is_due = end > watched.created_at + target.job_timeout
        # If its stream was open until the lab closed it, the lab may be why it never ends.
        return target.logs_ends and (is_due or not watched.told.was_followed_at(end - 1))

    def _doubt_logins(self, history: HistoryIndex) -> None:
        last = (known.attempts[-1] for known in history.operations.values() if known.attempts)
        steps = self.session.target.setup
        is_shared = "user" not in slots([[step.path, step.headers, step.body] for step in steps])
        meddled = any(job.session.api.account.ran_setup for job in self._jobs.values())
        if steps and (is_shared or meddled) and any(each.result == "401" for each in last):
            self.doubt(
                "an app got a 401 even after [[setup]] had run again. If one login ends another, "
                "give each device a table of its own in [[users]]. Or else the API has stored the "
                "401 under the submit's key",
                "delay",
            )

    async def _see_out(self, watched: WatchedJob, shown: h.EndShown | None, since: float) -> None:
        """Polls a job that outlasts the run, to tell one that is slow from one that has stopped."""
        now, job_timeout = self.recorder.now, self.session.target.job_timeout

        def is_settled() -> bool:
            if shown:
                return now() > shown.at + self._status_lag
            if watched.problem:
                return now() > max(watched.running_at, watched.created_at) + self._status_lag
            if now() > since + _SAY_AFTER_S:
                self._say_waiting()
            return watched.running_at > watched.started_by + job_timeout

        await self._watch(watched, is_settled)

    async def _one_more(self, name: str, needed: bool) -> bool:
        streams = self.preflight.streams
        return await self.controls.one_more(self.session, name, streams, needed=needed)

    async def _confirm_stuck(self, overdue: list[WatchedJob]) -> None:
        """Marks jobs as stuck if a new one overtakes them, and so they are not just queued."""
        if not await self._one_more("control", bool(overdue)) and overdue:
            self.doubt(
                "jobs outlasted `job_timeout`, and one more without faults did not end either. "
                "The target has stopped, or is still working through the lab's jobs: try fewer "
                "devices",
                "nothing",
            )
            return
        async with trio.open_nursery() as nursery:
            for watched in overdue:
                nursery.start_soon(self._watch, watched, lambda: True)
        async with trio.open_nursery() as nursery:
            for watched in (each for each in overdue if not each.end):
                # It may have had its worker only since the last of the others ended.
                watched.started_by = max(watched.created_at, self.controls.last_end_at)
                watched.stuck = True
                nursery.start_soon(self._see_out, watched, None, self.recorder.now())

    async def _let_settle(self, jobs: list[WatchedJob], history: HistoryIndex) -> None:
        """Waits out any second run of the work, which may count or change an end only once over."""
        target, took = self.session.target, self.preflight.took
        times = [job.ended_at + min(1.5 * took, target.job_timeout) for job in jobs if job.end]
        queued_until: list[float] = []
        for name, known in history.operations.items() if target.executions else ():
            is_logged = self.session.log and self.session.logged(name).started >= known.submits
            # Even a repeat that is answered with the first job's ID may have queued the work again.
            if (known.unexplained_submits or known.acted_submits > 1) and not is_logged:
                at_worst = self._last_submit_at[name] + target.job_timeout
                (times if known.unexplained_submits else queued_until).append(at_worst)
        # The work of an answered submit is in the queue, and so ahead of one more job.
        if await self._one_more("last", bool(queued_until)) and queued_until:
            queued_until = [min(max(queued_until), self.recorder.now() + 1.5 * took)]
        elif queued_until:
            self.doubt(
                "one more job after the run was refused or did not end, so the work of a repeated "
                "submit may still be queued, and not yet counted. Try fewer devices, or a longer "
                "`job_timeout`",
                "nothing",
            )
        until = await self.controls.latest(self.session, max(times + queued_until, default=0.0))
        if until > self.recorder.now() + _SAY_AFTER_S:
            self._say_waiting()
        await self.recorder.sleep_until(until)

    async def _confirm_end(self, watched: WatchedJob) -> None:
        """Asks once more, since the last end that a job has is its true one."""
        again = StatusPoller(watched.session, watched.job)
        until = self.recorder.now() + self._status_lag
        # Many servers forget a job some time after its end.
        await again.poll(lambda: bool(again.problem) or self.recorder.now() > until)
        if again.end and again.end != watched.end:
            watched.end, watched.revised = again.end, True
        elif not (again.end or again.problem):
            state = self.session.target.redact.excerpt(again.state, 60)
            self.doubt(f'a job had {watched.end}, and was later "{state}" again', "nothing")

    def _say_waiting(self) -> None:
        limit = write_time(self.session.target.job_timeout)
        self.say(f"Waiting for work that may not be over (`job_timeout` is {limit})...")

    def _fate(
        self,
        watched: WatchedJob,
        known: OperationRecord,
        shown: h.EndShown | None,
        end: float,
        trip: float,
    ) -> h.Event | None:
        job = watched.job.id
        if watched.end:
            at = watched.ended_at
            # A device that was told of the end before the lab asked dates it more closely.
            if shown and shown.at >= watched.running_at - self._lead:
                at = max(watched.created_at, min(at, shown.at - trip))
            if at > end:
                return None
            self.precision_s = max(self.precision_s, at - watched.running_at)
            running_at = round(min(at, watched.running_at), 6)
            return h.JobEnded(round(at, 6), job, watched.end, running_at, watched.revised)
        if watched.problem and watched.problem.status in GONE and not shown:
            # After a login of its own, the lab may no longer be the job's owner.
            app_agrees = any(each.result in map(str, GONE) for each in known.attempts)
            if app_agrees or not watched.session.api.account.ran_setup:
                return h.JobForgotten(end, job)
        if watched.problem:
            # A duplicate that no app followed is counted however it ended.
            others = self._unasked.get(watched.operation, ())
            followed = known.followed_job()
            if (followed and followed.id == job) or not any(each.end for each in others):
                self.doubt(f"the end of a job could not be confirmed: {watched.problem}", "nothing")
            return h.JobUnconfirmed(end, job)
        if watched.stuck:
            state = self.session.target.redact.excerpt(watched.state, 60)
            is_new = self._can_ask and state not in self.preflight.running_states
            return h.JobStuck(end, job, state, is_new_state=is_new)
        return None

    async def _watch(self, watched: WatchedJob, is_settled: Callable[[], bool]) -> None:
        await watched.poll(is_settled)
        if watched.end:
            self.controls.note(watched.ended_at, -1)

    async def _count(
        self, operation: str, jobs: list[WatchedJob], end: float, events: list[h.Event]
    ) -> None:
        ends = [job.ended_at for job in jobs if job.end == "completed"]
        lag = max(ends) + self._status_lag - self.recorder.now() if ends else 0.0
        account = self._accounts.get(operation)
        session = self.session.for_account(account.copied()) if account else self.session
        try:
            count = await session.count_executions(operation, done_within=lag)
        except TargetError as problem:
            if jobs or problem.status not in GONE:
                self.doubt(f"executions could not be counted: {problem}", "nothing")
                return
            count = 0  # an operation that made no job may well be unknown to it
        events.append(h.ExecutionsCounted(end, operation, count))


async def _keep_reading(log: LogReader) -> None:
    """Reads a log often, since a line is dated by when it was first seen."""
    while True:
        log.refresh()
        await trio.sleep(_LOG_EVERY_S)
