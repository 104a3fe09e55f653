"""What became of a target's jobs, from its status route, asked outside the faults."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import trio

from chaoslab.recorder import Recorder
from chaoslab.target.session import POLL_S, Session, TargetError
from chaoslab_clients.api import Job
from chaoslab_reports import history as h


@dataclass
class _Watched:
    job: Job
    operation: str
    created_at: float
    running_at: float  # it had not ended by then
    ended: h.JobEnded | None = None  # timed when the lab learnt of it
    problem: TargetError | None = None  # of the last question


class Truth:
    def __init__(self, session: Session, recorder: Recorder, nursery: trio.Nursery) -> None:
        self._session = session
        self._recorder = recorder
        self._nursery = nursery
        # A stream may tell of an end some time before the status route does.
        self._status_lag = session.target.answer_timeout
        self._jobs: dict[str, _Watched] = {}
        self._doubts: list[str] = []
        self.precision_s = 0.0  # the most by which a job's end may be timed too late

    def doubt(self, reason: str) -> None:
        if reason not in self._doubts and len(self._doubts) < 3:
            self._doubts.append(reason)

    def job_seen(self, operation: str, job: Job) -> None:
        now = self._recorder.now()
        if job.id not in self._jobs:
            self._jobs[job.id] = _Watched(job, operation, now, now)
            self._recorder.add(h.JobCreated(now, operation, job.id))
            self._nursery.start_soon(self._watch, self._jobs[job.id])
        elif self._jobs[job.id].operation != operation:
            self.doubt(
                "the target gave two operations the same job ID; check `job_id`, and put "
                "{operation} in the body if it merges equal requests"
            )

    async def conclude(self, seen: Sequence[h.Event], end: float, trip: float) -> list[h.Event]:
        """Once watching has stopped. `seen` is the devices' history; `trip` is one way to them."""
        shown = {e.job: e for e in seen if isinstance(e, h.EndShown) and e.job}
        jobs = [watched for watched in self._jobs.values() if watched.created_at <= end]
        operations = [event.operation for event in seen if isinstance(event, h.Tapped)]
        events: list[h.Event] = []
        async with trio.open_nursery() as nursery:
            for watched in jobs:
                if watched.ended is None:
                    told = shown.get(watched.job.id)
                    nursery.start_soon(
                        self._watch, watched, told.at + self._status_lag if told else 0.0
                    )
            for operation in dict.fromkeys(operations) if self._session.target.executions else ():
                nursery.start_soon(self._count, operation, end, events)
        for watched in jobs:
            if event := self._fate(watched, shown.get(watched.job.id), end, trip):
                events.append(event)
        if jobs and not any(watched.ended for watched in jobs):
            self.doubt(f"no job ended: {self._session.api.describe_states('status')}")
        return events + [h.Doubted(end, reason) for reason in self._doubts]

    def _fate(
        self, watched: _Watched, shown: h.EndShown | None, end: float, trip: float
    ) -> h.Event | None:
        if watched.ended:
            at = watched.ended.at
            # A device that was told of the end before the lab asked dates it more closely.
            if shown and shown.at >= watched.running_at - self._status_lag:
                at = max(watched.created_at, min(at, shown.at - trip))
            if at > end:
                return None
            self.precision_s = max(self.precision_s, at - watched.running_at)
            return h.JobEnded(round(at, 6), watched.job.id, watched.ended.state)
        if watched.problem and watched.problem.status in (404, 410) and not shown:
            return h.JobForgotten(end, watched.job.id)
        if watched.problem:
            self.doubt(f"the end of a job could not be confirmed: {watched.problem}")
        elif watched.running_at - watched.created_at > self._session.target.job_timeout:
            self.doubt(self._session.never_ended())
        return None

    async def _watch(self, watched: _Watched, until: float = math.inf) -> None:
        """It asks at least once."""
        while True:
            overdue = self._recorder.now() > until
            await self._ask(watched)
            if watched.ended or overdue:
                return
            await trio.sleep(POLL_S)

    async def _ask(self, watched: _Watched) -> None:
        try:
            state, age = await self._session.poll(watched.job)
            watched.problem = None
        except TargetError as problem:
            watched.problem = problem
            return
        if state:
            watched.ended = h.JobEnded(self._recorder.now(), watched.job.id, state)
        else:
            watched.running_at = self._recorder.now() - age

    async def _count(self, operation: str, end: float, events: list[h.Event]) -> None:
        try:
            count = await self._session.count_executions(operation)
        except TargetError as problem:
            # An operation that never reached the target may well be unknown to it.
            if any(watched.operation == operation for watched in self._jobs.values()):
                self.doubt(f"executions could not be counted: {problem}")
        else:
            events.append(h.ExecutionsCounted(end, operation, count))
