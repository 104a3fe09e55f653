"""Jobs without faults, given to a target after a run, to tell a fault's work from its load's."""

import math
from collections.abc import Sequence
from contextlib import suppress

import trio

from chaoslab.systems.target.preflight import follow_by
from chaoslab.systems.target.session import RateLimiter, Session, TargetError
from chaoslab.systems.target.status_poller import wait_for_end
from chaoslab_clients.platform import EndState

LEAST_CONTROLS, MOST_CONTROLS = 5, 200


class Controls:
    """The control jobs and the rate limiter, which all runs of a command share."""

    def __init__(self) -> None:
        self.pace = RateLimiter()
        self.last_end_at = -math.inf  # of the runs' own jobs: a worker may have come free then
        self._running = self._most_running = 0
        self._ends: list[EndState] | None = None
        self._turn = trio.Lock()

    def job_began(self) -> None:
        self._running += 1
        self._most_running = max(self._most_running, self._running)

    def job_ended(self, at: float) -> None:
        self._running -= 1
        self.last_end_at = at

    async def under_load(self, session: Session, streams: Sequence[str]) -> list[EndState]:
        """How jobs end when as many run at once as did in the runs. They are tried only once."""
        async with self._turn:
            if self._ends is None:
                count = min(max(self._most_running, LEAST_CONTROLS), MOST_CONTROLS)
                names = [f"control-{number + 1}" for number in range(count)]
                self._ends = await try_jobs(session, names, streams)
            return self._ends


async def try_jobs(session: Session, names: list[str], streams: Sequence[str]) -> list[EndState]:
    """The ends of jobs run side by side, and followed as in the preflight.

    One with no end is left out.
    """
    ends: list[EndState] = []

    async def run(name: str) -> None:
        with suppress(TargetError):
            job = await session.submit(name, name)
            for transport in streams[:1]:
                following.start_soon(follow_by, session, transport, job)
            ends.append(await wait_for_end(session, job))

    async with trio.open_nursery() as following:
        async with trio.open_nursery() as nursery:
            for name in names:
                nursery.start_soon(run, name)
        following.cancel_scope.cancel()
    return ends
