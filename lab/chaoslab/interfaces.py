"""The two ends of a run, as the wiring and the faults see them: `Device` and `System`.

device ── link ── gateway ── system
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from random import Random
from typing import Literal, Protocol

import trio

from chaoslab.errors import LabError, UsageError
from chaoslab.gateway.gateway import Gateway
from chaoslab.network.route import DeviceRoute
from chaoslab.runtime.ordering import Moment, Turns
from chaoslab.runtime.recorder import Recorder
from chaoslab_clients.api import Submission
from chaoslab_reports.history.events import Event

# What a fault can be timed from: a request, a person's tap, or the app's learning a job's ID.
Milestone = Literal["request", "tap", "accepted"]


class Device(ABC):
    """Whatever holds an app, at the near end of a link. The lab may only be watching it."""

    def __init__(self, index: int, route: DeviceRoute, recorder: Recorder) -> None:
        self.index = index
        self.route = route
        self.recorder = recorder
        self.turns = Turns()
        self._milestones: dict[Milestone, Moment] = {}

    def next_time(self, milestone: Milestone) -> Moment:
        """The moment at which the device will next reach that milestone."""
        return self._milestones.setdefault(milestone, Moment(self.recorder))

    def reach(self, milestone: Milestone, at: float | None = None) -> None:
        if moment := self._milestones.pop(milestone, None):
            moment.set(at)

    @abstractmethod
    async def run(self) -> None:
        """Sets the app going. It goes on until the nursery that this task is in is cancelled."""

    async def get_ready(self) -> None:  # noqa: B027 (most are)
        """Does what comes before the person's taps and the device's faults."""

    @abstractmethod
    def signal_return(self) -> None:
        """Tells the app, if the lab can, that it is in the foreground or online again."""

    def record_end(self) -> None:  # noqa: B027 (most have nothing)
        """Records what is known only once the run is over."""


class ControlledDevice(Device):
    """A device whose app the lab taps, suspends and kills. Faults may overlap, so calls nest."""

    def __init__(self, index: int, route: DeviceRoute, recorder: Recorder) -> None:
        super().__init__(index, route, recorder)
        self.ends_shown: dict[str, None] = {}  # operations; an empty set is four times the size

    def note_end(self, operation: str) -> None:
        self.ends_shown[operation] = None

    @abstractmethod
    async def wait_for_foreground(self) -> None: ...

    @abstractmethod
    def tap(self, submission: Submission) -> None: ...

    @abstractmethod
    def send(self, operation: str, data: str) -> bool:
        """Writes a message to the operation's job, and says whether the app could take it."""

    @abstractmethod
    def suspend(self) -> None: ...

    @abstractmethod
    def resume(self) -> None: ...

    @abstractmethod
    def kill(self) -> None: ...

    @abstractmethod
    def relaunch(self) -> None: ...

    def hide(self) -> None:
        """Hides the page's tab, until `show`."""
        raise LabError("This device has no tab that the lab can hide.")

    def show(self) -> None:
        """Makes the tab visible again."""


class Process(Protocol):
    """A part of a system that a fault can kill. Faults may overlap, so calls nest."""

    async def crash(self) -> None: ...

    async def recover(self) -> None:
        """Starts it again with what it stored, and waits until it is up."""


class System(ABC):
    """The system under test, with the gateway in front of it that all devices share."""

    gateway: Gateway
    random_stream: Callable[..., Random]  # for its faults: the run's seeded stream for a purpose
    server: Process | None = None  # None where the lab did not start it
    worker: Process | None = None  # None unless jobs run in a process of their own

    @abstractmethod
    async def start(self, nursery: trio.Nursery) -> None:
        """Builds `gateway` and waits until requests can be answered. Cancelling stops it all."""

    def draining(self, fault: int) -> AbstractContextManager[None]:
        """Drains whatever holds the devices' connections, and at its end cuts those left."""
        return self.gateway.draining(fault)

    def slowed(self, delay: float, write_delay: float) -> AbstractContextManager[None]:
        """Makes each small step of the server's code take about `delay`, and a write longer."""
        raise UsageError("The `slow-server` fault needs a target file with `app`.")

    def record_end(self) -> None:  # noqa: B027 (most have nothing)
        """Records what is known only once the run is over."""

    async def complete(self, history: list[Event]) -> list[Event]:
        """The history of a run that has stopped, with all that could be learnt afterwards."""
        return history
