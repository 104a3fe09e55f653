"""Ends a run on a target before its `duration`, once more time could not change an outcome."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import trio

from chaoslab.engines.wiring import Standing
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.recorder import Recorder
from chaoslab.systems.target.controls import ControlJobs
from chaoslab_reports.history.events import SubmitAnswered, SubmitForwarded

LOOK_EVERY_S = 0.25
_LINGER_S = 1.0  # besides a few round trips, for a submit that is still on the link
_LEAST_FIRST: tuple[Standing, ...] = ("busy", "waiting", "gave up", "shown")


class CountedJobs(ControlJobs):
    """The jobs of all the runs that share a target, since one run's may queue behind another's."""

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__()
        self.changed_at = 0.0
        self._clock = clock

    def note(self, at: float, change: int) -> None:
        super().note(at, change)
        self.changed_at = self._clock()


class Progress(NamedTuple):
    """How far a part of a run has got."""

    standing: Standing = "busy"
    answer_due_by: float = 0.0  # until then, the target may yet answer a submit with a duplicate


def least(parts: Sequence[Progress]) -> Progress:
    """The progress of the whole."""
    standing = min((part.standing for part in parts), key=_LEAST_FIRST.index)
    return Progress(standing, max(part.answer_due_by for part in parts))


class UnansweredSubmits:
    """Follows a gateway's events for the submits that the target has yet to answer."""

    def __init__(self, gateway: Recorder, answer_timeout: float) -> None:
        self._gateway, self._answer_timeout = gateway, answer_timeout
        self._read = self._unanswered = 0
        self._last_submit_at = 0.0

    def due_by(self) -> float:
        """When the last of them will be overdue, or 0 if there are none."""
        for event in self._gateway.events[self._read :]:
            if isinstance(event, SubmitForwarded):
                self._unanswered, self._last_submit_at = self._unanswered + 1, event.at
            self._unanswered -= isinstance(event, SubmitAnswered)
        self._read = len(self._gateway.events)
        return self._last_submit_at + self._answer_timeout if self._unanswered > 0 else 0.0


class EarlyStop:
    """Decides for one run. A stop that comes too soon leaves operations undecided, never passed."""

    def __init__(self, spec: RunSpec, jobs: CountedJobs, clock: Callable[[], float]) -> None:
        assert spec.target is not None
        assert spec.preflight is not None
        self._spec, self._target, self._took = spec, spec.target, spec.preflight.took
        self._jobs, self._clock = jobs, clock
        self._standing: Standing = "busy"
        self._since = 0.0

    async def wait(self, parts: Callable[[], Sequence[Progress]]) -> None:
        """Returns when the run can stop. `parts` gives one for each process that it is in."""
        while True:
            await trio.sleep(LOOK_EVERY_S)
            if self._is_due(*least(parts())):
                return

    def _is_due(self, standing: Standing, answer_due_by: float) -> bool:
        now = self._clock()
        if standing != self._standing:
            self._standing, self._since = standing, now
        held, quiet = now - self._since, now - self._jobs.changed_at
        scenario, unended = self._spec.scenario, self._jobs.running
        if standing == "busy" or held < _LINGER_S + 3 * scenario.network.rtt:
            return False
        if standing == "waiting":
            patience = scenario.patience + _LINGER_S
            can_learn_ends = "status" in self._target.routes or self._target.logs_ends
            awaited = self._target.job_timeout if can_learn_ends else patience + self._took
            limit = max(patience, awaited) if unended else patience
            return self._spec.stops_at_patience and held > patience and quiet > limit
        if now < answer_due_by:
            return False
        # An error on the screen is right or wrong by the job's end. A forgotten job has none.
        return standing == "shown" or not unended or quiet > 2 * self._took + 5
