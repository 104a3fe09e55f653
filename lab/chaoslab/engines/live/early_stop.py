"""Ends a run on a target before its `duration`, once more time could not change an outcome."""

import math
from collections.abc import Callable, Sequence

import trio

from chaoslab.engines.wiring import Standing
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.recorder import Recorder
from chaoslab.systems.target.job_tracker import ControlJobs
from chaoslab_reports.history.events import SubmitAnswered, SubmitForwarded

LOOK_EVERY_S = 0.25
_LINGER_S = 1.0  # besides a few round trips, for a submit that is still on the link
_LEAST_FIRST: tuple[Standing, ...] = ("busy", "waiting", "gave up", "shown")


class CountedJobs(ControlJobs):
    """The jobs of all the runs that share a target, since one run's may queue behind another's."""

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__()
        self.unended = 0
        self.changed_at = 0.0
        self._clock = clock

    def job_began(self) -> None:
        super().job_began()
        self.unended, self.changed_at = self.unended + 1, self._clock()

    def job_ended(self, at: float) -> None:
        super().job_ended(at)
        self.unended, self.changed_at = self.unended - 1, self._clock()


class EarlyStop:
    """Decides for one run. A stop that comes too soon leaves operations undecided, never passed."""

    def __init__(self, spec: RunSpec, jobs: CountedJobs, gateway: Recorder) -> None:
        assert spec.target is not None
        assert spec.preflight is not None
        self._spec, self._target, self._took = spec, spec.target, spec.preflight.took
        self._jobs, self._gateway = jobs, gateway
        self._standing: Standing = "busy"
        self._since = 0.0
        self._read = self._unanswered = 0
        self._last_submit_at = -math.inf

    async def wait(self, standings: Callable[[], Sequence[Standing]]) -> None:
        """Returns when the run can stop. `standings` gives one for each process that it is in."""
        while True:
            await trio.sleep(LOOK_EVERY_S)
            if self._is_due(standings()):
                return

    def _is_due(self, parts: Sequence[Standing]) -> bool:
        now, standing = self._gateway.now(), min(parts, key=_LEAST_FIRST.index)
        if standing != self._standing:
            self._standing, self._since = standing, now
        held, quiet = now - self._since, now - self._jobs.changed_at
        scenario, unended = self._spec.scenario, self._jobs.unended
        if standing == "busy" or held < _LINGER_S + 3 * scenario.network.rtt:
            return False
        if standing == "waiting":
            patience = scenario.patience + _LINGER_S
            can_learn_ends = "status" in self._target.routes or self._target.logs_ends
            awaited = self._target.job_timeout if can_learn_ends else patience + self._took
            limit = max(patience, awaited) if unended else patience
            return self._spec.stops_at_patience and held > patience and quiet > limit
        if self._awaits_answer(now):
            return False
        # An error on the screen is right or wrong by the job's end. A forgotten job has none.
        return standing == "shown" or not unended or quiet > 2 * self._took + 5

    def _awaits_answer(self, now: float) -> bool:
        """Whether the target may yet answer a submit, with a job that would be a duplicate."""
        for event in self._gateway.events[self._read :]:
            if isinstance(event, SubmitForwarded):
                self._unanswered, self._last_submit_at = self._unanswered + 1, event.at
            self._unanswered -= isinstance(event, SubmitAnswered)
        self._read = len(self._gateway.events)
        return self._unanswered > 0 and now < self._last_submit_at + self._target.answer_timeout
