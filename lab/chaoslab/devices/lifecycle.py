"""The operating system of a device in the lab, which launches, suspends and kills its app."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import trio

from chaoslab.devices.clock import AppClock
from chaoslab.devices.process import AppProcess
from chaoslab.interfaces import ControlledDevice
from chaoslab.network.route import DeviceRoute
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.timers import Waiters
from chaoslab_clients.api import Submission
from chaoslab_clients.platform import Tasks
from chaoslab_reports.history.events import Traffic


class RunningApp(Protocol):
    """One life of an app, as its operating system calls it."""

    def tap(self, submission: Submission) -> None: ...

    def send(self, operation: str, data: str) -> bool: ...

    def came_back(self) -> None: ...


A = TypeVar("A", bound=RunningApp)


class _AppTasks:
    """The tasks of one life. A nursery of its own would cost each device a task to hold it open."""

    __slots__ = ("_cancelled", "_scopes", "nursery")

    def __init__(self, nursery: trio.Nursery) -> None:
        self.nursery = nursery
        self._scopes: list[trio.CancelScope] = []
        self._cancelled = False

    def start_soon(self, async_fn: Callable[[], Awaitable[object]]) -> None:
        if not self._cancelled:
            self._scopes.append(scope := trio.CancelScope())
            self.nursery.start_soon(self._run, async_fn, scope, name="app")

    def cancel(self) -> None:
        self._cancelled = True
        for scope in self._scopes:
            scope.cancel()

    async def _run(
        self, async_fn: Callable[[], Awaitable[object]], scope: trio.CancelScope
    ) -> None:
        with scope:
            await async_fn()
        self._scopes.remove(scope)


@dataclass(slots=True)
class _Life(Generic[A]):
    app: A
    process: AppProcess
    tasks: _AppTasks


class AppDevice(ControlledDevice, Generic[A]):
    """A phone or a browser tab. A subclass says what its app is."""

    def __init__(self, index: int, route: DeviceRoute, recorder: Recorder) -> None:
        super().__init__(index, route, recorder)
        self.clock = AppClock()
        self.disk: dict[str, str] = {}
        self._life: _Life[A] | None = None
        self._suspensions = self._kills = self._hidings = 0
        self._changed = Waiters()

    @property
    def app(self) -> A | None:
        """The app, unless it is dead."""
        return self._life.app if self._life else None

    @abstractmethod
    def _launch(self, process: AppProcess, tasks: Tasks) -> A:
        """Starts a life."""

    @abstractmethod
    def _destroy(self, app: A) -> None:
        """Closes the sockets of an app that has been killed."""

    def _before_leaving(self) -> None:
        """Called just before the app is suspended or hidden."""

    def _pace_changed(self) -> None:
        """Called when `clock` has been stopped, started or throttled."""

    async def run(self) -> None:
        """Launches the app as soon as it may. Its tasks go in the nursery that this one is in."""
        while self._suspensions or self._kills:
            await self._changed.wait()
        nursery = trio.lowlevel.current_task().parent_nursery
        assert nursery is not None
        tasks = _AppTasks(nursery)
        process = AppProcess(self.recorder, self.disk, self._accepted, self.note_end)
        self._life = _Life(self._launch(process, tasks), process, tasks)
        self._changed.wake_all()

    def _accepted(self) -> None:
        self.reach("accepted")

    async def wait_for_foreground(self) -> None:
        while self._suspensions or self._hidings or self._life is None:
            await self._changed.wait()

    def tap(self, submission: Submission) -> None:
        assert self.app is not None
        self.app.tap(submission)

    def send(self, operation: str, data: str) -> bool:
        away = self._suspensions or self._hidings
        return not away and bool(self.app and self.app.send(operation, data))

    def suspend(self) -> None:
        self._leave()
        self._suspensions += 1
        if self._suspensions == 1:
            self.clock.stop()
            self._pace_changed()

    def resume(self) -> None:
        self._suspensions -= 1
        if not self._suspensions:
            self.signal_return()
            self.clock.start()
            self._pace_changed()
            self._changed.wake_all()

    def hide(self) -> None:
        self._leave()
        self._hidings += 1
        if self._hidings == 1:
            self.clock.throttle(True)
            self._pace_changed()

    def show(self) -> None:
        self._hidings -= 1
        if not self._hidings:
            self.signal_return()
            self.clock.throttle(False)
            self._pace_changed()
            self._changed.wake_all()

    def signal_return(self) -> None:
        if self.app and not self._suspensions:
            self.app.came_back()

    def kill(self) -> None:
        self._kills += 1
        life, self._life = self._life, None
        if life:
            life.process.cut_off("app killed")
            self._destroy(life.app)
            life.tasks.cancel()
            life.tasks.nursery.start_soon(self.run)

    def relaunch(self) -> None:
        self._kills -= 1
        self._changed.wake_all()

    def record_end(self) -> None:
        if self._life:
            self._life.process.cut_off("still waiting")
        meter = self.route.link.path.meter
        joules = round(meter.joules(), 6)
        self.recorder.add(Traffic(self.recorder.now(), self.index, meter.bytes, joules))

    def _leave(self) -> None:
        if not (self._suspensions or self._hidings):
            self._before_leaving()
