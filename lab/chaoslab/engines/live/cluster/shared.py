"""A worker's side of what all gateways of a run must share: the capacity, and the control jobs."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import trio

from chaoslab.engines.live.channel import (
    ControlsAsked,
    ControlsTold,
    Gathered,
    JobsChanged,
    PlacesAsked,
    Send,
    Waiting,
)
from chaoslab.engines.live.early_stop import LOOK_EVERY_S
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.systems.target.controls import ControlJobs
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


class SharedJobs(ControlJobs):
    """A worker's `ControlJobs`. Only the master knows the whole load, so it makes the jobs.

    The workers divide the lab's own questions, which then come to no more than one gateway's.
    """

    def __init__(self, workers: int, send: Send) -> None:
        super().__init__()
        self.pace = RateLimiter(MOST_REQUESTS_PER_S / workers)
        self._send = send
        self._ends_told = trio.Event()
        self._answers: dict[str, trio.MemorySendChannel[Gathered]] = {}  # by salt

    async def keep_telling(self) -> None:
        """Tells the master of the jobs, since it decides when a run can stop."""
        while True:
            await trio.sleep(LOOK_EVERY_S)
            self._tell_changes()

    async def one_more(
        self, session: Session, name: str, streams: Sequence[str], *, needed: bool
    ) -> bool:
        return (await self._gather(Waiting(session.api.salt, 0, name * needed))).job_ended

    async def latest(self, session: Session, at: float) -> float:
        return (await self._gather(Waiting(session.api.salt, at, ""))).latest

    async def under_load(self, session: Session, streams: Sequence[str]) -> list[EndState]:
        self._send(ControlsAsked())
        await self._ends_told.wait()
        assert self._ends is not None
        return self._ends

    def told(self, answer: ControlsTold | Gathered) -> None:
        if isinstance(answer, Gathered):
            self._answers.pop(answer.salt).send_nowait(answer)
        else:
            self._ends = answer.ends
            self._ends_told.set()

    def _tell_changes(self) -> None:
        if self._changes:
            self._send(JobsChanged(self._changes))
            self._changes = []

    async def _gather(self, waiting: Waiting) -> Gathered:
        self._answers[waiting.salt], answers = trio.open_memory_channel[Gathered](1)
        self._tell_changes()
        self._send(waiting)
        return await answers.receive()
