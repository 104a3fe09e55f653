"""The seam between accepting a job and doing it: `Pool`, `Outbox` and `Bridge` stand behind it."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from chaoslab_server.jobs.model import Job

# Starts a task that lives as long as the server does, whatever becomes of the request.
Spawn = Callable[[Callable[[], Awaitable[None]]], None]


class Workers(Protocol):
    def take(self, job: Job) -> None:
        """See a stored job through to an end event in the `EventLog`, without blocking here.

        Called when the job is made, and again at every start-up until it has ended.
        """
