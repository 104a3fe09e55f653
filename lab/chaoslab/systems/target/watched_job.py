"""One job of a run, whose end the lab learns by asking, or else from its streams and a log."""

import math
from collections import Counter
from collections.abc import Callable

import trio

from chaoslab.runtime.recorder import Recorder
from chaoslab.systems.target.execution_log import LoggedWork
from chaoslab.systems.target.session import POLL_S, Session, TargetError
from chaoslab.systems.target.status_poller import StatusPoller, StatusReading
from chaoslab.systems.target.stream_witness import Told
from chaoslab_clients.api import JobHandle
from chaoslab_clients.platform import EndState

LOG_LAG_S = 1.0  # by which the line of an end may follow the closing of its stream
ADD_A_WITNESS = "add [status], or a log with `succeeded` and `failed` in [executions]"


class WatchedJob(StatusPoller):
    """The poller of one job of the run. Its session is that of the job's owner."""

    def __init__(
        self, session: Session, job: JobHandle, operation: str, recorder: Recorder
    ) -> None:
        super().__init__(session, job, recorder.now)
        self.session = session
        self.operation = operation
        self.created_at = recorder.now()
        self.started_by = self.created_at  # its `job_timeout` counts from then
        self.stuck = self.revised = False
        self.due_at, self.longest_pause = 0.0, 0.0  # it may be asked about less often until then

    def pause(self) -> float:
        return max(super().pause(), min((self.due_at - self._clock()) / 2, self.longest_pause))


class EndedUnseen(Exception):
    """A `PunctualJob` was not found running, so the lab cannot say when that changed."""


class PunctualJob(WatchedJob):
    """A job that is left alone until shortly before it is due, which spares most questions.

    That is only for a run that can be played again: it raises EndedUnseen if the job was early.
    """

    _is_new, _was_left = True, False

    async def poll(self, is_settled: Callable[[], bool] = lambda: False) -> None:
        is_new, self._is_new = self._is_new, False
        # A usual job was timed by polling, and so may be over that much sooner.
        left_for = self.due_at - 2 * POLL_S - self.created_at
        if is_new and left_for > 0:
            self._was_left = True
            await trio.sleep(left_for)
        await super().poll(is_settled)

    def learn(self, reading: StatusReading) -> None:
        if self._was_left and (reading.end or reading.problem):
            raise EndedUnseen
        self._was_left = False
        super().learn(reading)

    def pause(self) -> float:
        return max(POLL_S, min(2 * POLL_S, self.due_at - self._clock()))


class UnaskedJob(WatchedJob):
    """A job on a target with no status route. Asking about it sends nothing.

    A log knows only operations, so `siblings` has all the jobs of this one's, and this one too.
    """

    def __init__(
        self,
        session: Session,
        job: JobHandle,
        operation: str,
        recorder: Recorder,
        siblings: list["UnaskedJob"],
    ) -> None:
        super().__init__(session, job, operation, recorder)
        self.told = Told()
        self._siblings = siblings
        self._submitted_at: float | None = None
        siblings.append(self)

    async def ask(self) -> StatusReading:
        await trio.lowlevel.checkpoint()
        self.weigh()
        return StatusReading(self.running_at, self._clock(), None, self.end, problem=self.problem)

    def weigh(self) -> None:
        """Works out its end afresh, since a later line or event may outweigh an earlier one."""
        if self._submitted_at is None:
            self._submitted_at = self.running_at
        told, now, logs_ends = self.told, self._clock(), self.session.target.logs_ends
        logged = self.session.logged(self.operation) if logs_ends else LoggedWork()
        self.end, self.ended_at, self.problem = told.end, told.ended_at, None
        self.running_at = max(self._submitted_at, told.running_at)
        if end := self._logged_end(logged):
            offset = now - trio.current_time()
            self.ended_at = min(
                told.ended_at if told.end == end else math.inf, logged.ended_at + offset
            )
            self.end, self.running_at = end, max(self._submitted_at, logged.running_at + offset)
        elif told.end:
            return
        elif not logs_ends:
            self.problem = TargetError(f"no stream told of it; {ADD_A_WITNESS}")
        elif self.session.log and self.session.log.problem:
            self.problem = TargetError(f"`file` in [executions] {self.session.log.problem}")
        elif self._unclaimed(logged) and len(self._siblings) > 1:
            self.problem = TargetError("the log cannot say which of an operation's jobs it was")
        else:
            self.running_at = now

    def _logged_end(self, logged: LoggedWork) -> EndState | None:
        """The end that the log leaves for this job, if it leaves just one."""
        is_all_over = len(logged.ends) >= max(logged.started, len(self._siblings))
        if self.told.end in logged.ends:
            return self.told.end if is_all_over else None
        if len(self._siblings) == 1 and "completed" in logged.ends:
            return "completed"  # whatever became of its other executions
        left = self._unclaimed(logged)
        return left.pop() if is_all_over and len(left) == 1 else None

    def _unclaimed(self, logged: LoggedWork) -> set[EndState]:
        others = (each.told.end for each in self._siblings if each is not self)
        return set(Counter(logged.ends) - Counter(end for end in others if end))
