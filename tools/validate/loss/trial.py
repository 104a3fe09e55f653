"""One device's trial, as a case sees it. The kernel and the model each supply their own kind."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import trio

from chaoslab_clients.api import JobHandle
from chaoslab_clients.platform import Socket
from chaoslab_server import Job, JobEvent


@dataclass
class Jobs:
    """What the server has done, seen from its store."""

    ended_at: dict[str, float] = field(default_factory=dict)
    finished: JobHandle = field(
        default_factory=lambda: JobHandle("")
    )  # one with a long history to fetch

    def observe(self, job: Job, event: JobEvent) -> None:
        if event.is_end:
            self.ended_at[job.id] = trio.current_time()


class Trial(ABC):
    """It is also the `Network` that the client connects through."""

    def __init__(self, jobs: Jobs) -> None:
        self.jobs = jobs
        self.keeps_alive = False  # for connections made from now on
        self.server_let_go = trio.Event()
        self.began_at = math.inf

    def begin(self, at: float | None = None) -> None:
        """The time that is compared runs from here to the case's return."""
        self.began_at = trio.current_time() if at is None else at

    @abstractmethod
    async def connect(self, origin: str) -> Socket: ...

    @abstractmethod
    async def silence(self, seconds: float | None = None) -> None:
        """Drop every packet of the connections that are open: for that long, or for good."""

    @abstractmethod
    def close(self) -> None: ...
