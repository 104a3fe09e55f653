"""A worker's side of what all gateways of a run must share: the capacity, and the control jobs."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import trio

from chaoslab.engines.live.channel import ControlsAsked, JobsCounted, PlacesAsked, Send, Setup
from chaoslab.engines.live.early_stop import LOOK_EVERY_S, CountedJobs, JobCount
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.systems.target.session import MOST_REQUESTS_PER_S, RateLimiter, Session
from chaoslab_clients.platform import EndState

ASK_EVERY_S = 0.01  # at the most, which bounds the master's work and a request's wait

_Waiting = list[Callable[[int], None]]


class SharedCounter:
    """A `RequestCounter` whose count is the master's, and so over all of a run's gateways.

    Requests wait for their places, in batches. A fixed share for each gateway would refuse some
    while another's share went unused.
    """

    def __init__(self, run: int, capacity: int, send: Send, scheduler: Scheduler) -> None:
        self._run, self._capacity = run, capacity
        self._send, self._scheduler = send, scheduler
        self._unasked: dict[int, _Waiting] = {}  # by second
        self._asked: deque[tuple[int, _Waiting]] = deque()
        self._asked_at = -math.inf
        self._full_second = -1

    def count(self, second: int, then: Callable[[int], None]) -> None:
        if second == self._full_second:
            then(self._capacity + 1)
            return
        if not self._unasked:
            self._scheduler.at(self._asked_at + ASK_EVERY_S, self._ask)
        self._unasked.setdefault(second, []).append(then)

    def told(self, taken: int) -> None:
        """Takes the master's answer to the oldest question."""
        second, waiting = self._asked.popleft()
        if taken + len(waiting) >= self._capacity:
            self._full_second = second
        for place, then in enumerate(waiting, taken + 1):
            self._scheduler.after(0, partial(then, place))  # so never once the run has stopped

    def _ask(self) -> None:
        self._asked_at = self._scheduler.now()
        for second, waiting in self._unasked.items():
            self._send(PlacesAsked(self._run, second, len(waiting)))
            self._asked.append((second, waiting))
        self._unasked = {}


class SharedJobs(CountedJobs):
    """The jobs of a worker's gateways. Only the master knows the whole load, so it runs controls.

    The workers divide the lab's own questions, which then come to no more than one gateway's.
    """

    def __init__(self, clock: Callable[[], float], setup: Setup, send: Send) -> None:
        super().__init__(clock)
        self.pace = RateLimiter(MOST_REQUESTS_PER_S / setup.hosts)
        self.suffix = f"-of-worker-{setup.number}"
        self._send = send
        self._told = trio.Event()

    async def keep_telling(self) -> None:
        """Tells the master of the jobs, since it decides when a run can stop."""
        told = JobCount()
        while True:
            await trio.sleep(LOOK_EVERY_S)
            if self.count() != told:
                self._send(JobsCounted(told := self.count()))

    async def under_load(self, session: Session, streams: Sequence[str]) -> list[EndState]:
        self._send(JobsCounted(self.count()))
        self._send(ControlsAsked())
        await self._told.wait()
        assert self._ends is not None
        return self._ends

    def told(self, ends: list[EndState]) -> None:
        self._ends = ends
        self._told.set()
