"""The lab's own jobs on a target, which show what becomes of a job that meets no fault."""

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import accumulate

import trio

from chaoslab.systems.target.preflight import follow_to_end
from chaoslab.systems.target.session import RateLimiter, Session, TargetError
from chaoslab_clients.platform import EndState

_LEAST_CONTROLS, _MOST_CONTROLS = 5, 200

JobChange = tuple[float, int]  # a time, and 1 if a job began then or -1 if one ended


class ControlJobs:
    """The control jobs and the rate limiter, which all runs of a command share.

    A control is a job without faults, made after a run, to tell a fault's work from its load's.
    With `punctual`, each job is a `PunctualJob`, whose few questions need no spacing.

    A run may have several gateways. Each calls `one_more` and `latest` in the same order, and
    there they wait for each other.
    """

    def __init__(self, *, punctual: bool = False) -> None:
        self.pace = RateLimiter(math.inf) if punctual else RateLimiter()
        self.punctual = punctual
        self.last_end_at = 0.0  # of the runs' own jobs: a worker may have come free then
        self.running = 0
        self._changes: list[JobChange] = []
        self._ends: list[EndState] | None = None
        self._turn = trio.Lock()

    def note(self, at: float, change: int) -> None:
        """Notes a `JobChange` of one of the runs' own jobs."""
        self._changes.append((at, change))
        self.running += change
        if change < 0:
            self.last_end_at = max(self.last_end_at, at)

    async def one_more(
        self, session: Session, name: str, streams: Sequence[str], *, needed: bool
    ) -> bool:
        """Whether one more job comes to an end. It is made only if some gateway needs it."""
        return needed and bool(await _try_jobs(session, [name], streams))

    async def latest(self, session: Session, at: float) -> float:
        """The latest of the times that the run's gateways give."""
        return at

    async def under_load(self, session: Session, streams: Sequence[str]) -> list[EndState]:
        """How jobs end when as many run at once as did in the runs. They are tried only once.

        One that is refused or never ends is no proof that such jobs complete. So if fewer end than
        the runs had at once, the rest count as failed.
        """
        async with self._turn:
            if self._ends is None:
                most = max(accumulate(change for _, change in sorted(self._changes)), default=0)
                count = min(max(most, _LEAST_CONTROLS), _MOST_CONTROLS)
                names = [f"control-{number + 1}" for number in range(count)]
                ends = await _try_jobs(session, names, streams)
                ends += ["failed"] * (max(min(most, count), 1) - len(ends))
                self._ends = ends
            return self._ends


async def _try_jobs(session: Session, names: list[str], streams: Sequence[str]) -> list[EndState]:
    """The ends of jobs run side by side, and followed as in the preflight.

    One with no end is left out. They take the users in turn, as devices do.
    """
    ends: list[EndState] = []

    async def run(user: int, name: str) -> None:
        # With a new salt, since a device has signed up under each name that the run's gives.
        own = Session(session.target, pace=session.pace, user=user)
        with closing(own), suppress(TargetError):
            ends.append(await follow_to_end(own, await own.submit(name), *streams[:1]))

    async with trio.open_nursery() as nursery:
        for user, name in enumerate(names):
            nursery.start_soon(run, user, name)
    return ends
