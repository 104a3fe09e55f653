"""A target's `app`, run on the virtual clock: its replicas, their folder and their lives."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import trio

from chaoslab.config.errors import printable
from chaoslab.config.times import write_time
from chaoslab.errors import UsageError
from chaoslab.guests.folder import working_folder
from chaoslab.guests.guest import Guest
from chaoslab.guests.idling import Idling
from chaoslab.guests.output import Output
from chaoslab.guests.process import GuestProcess, Program
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.streams import Inbox, Sink
from chaoslab.systems.target.execution_log import LogReader
from chaoslab.target_file.model import ExecutionsLog, Target
from chaoslab_reports.checker.tracebacks import pieces_of
from chaoslab_reports.history.events import Logged

_LAST_LINES = 25

_RUNNING = trio.lowlevel.RunVar["AppDeployment"]("app")


def running_app() -> "AppDeployment":
    """The app that has been `booted` on this event loop."""
    return _RUNNING.get()


@asynccontextmanager
async def booted(target: Target, scheduler: Scheduler, seed: int) -> AsyncIterator["AppDeployment"]:
    """Keeps the target's app up meanwhile, in a new working folder."""
    with working_folder() as folder:
        async with trio.open_nursery() as nursery:
            app = AppDeployment(target, scheduler, seed, folder, nursery)
            _RUNNING.set(app)
            try:
                await app.restore()
                yield app
            finally:
                app.kill()
                nursery.cancel_scope.cancel()


@dataclass
class _Life:
    process: GuestProcess
    guest: Guest
    ready: trio.Event


class AppDeployment:
    """The replicas of an app, which share a working folder. A `restart` kills them all."""

    def __init__(
        self, target: Target, scheduler: Scheduler, seed: int, folder: Path, nursery: trio.Nursery
    ) -> None:
        assert target.app is not None
        self._target, self._app, self._seed = target, target.app, seed
        self._scheduler, self._folder, self._nursery = scheduler, folder, nursery
        home = self._app.folder or target.folder.absolute()
        self._program = Program("server", self._app.entry, home, self._app.python)
        self._lives: list[_Life] = []
        self._life_numbers = count(1)
        self._crashes = 0  # that are in force
        self._delays: list[tuple[float, float]] = []  # likewise
        self.printed: list[Logged] = []  # until a run takes `output` over
        self.output = Output(self.printed.append, lambda: 0.0)
        self._idling: Callable[[], Idling | None] = lambda: None
        self.log: LogReader | None = None
        if isinstance(log := target.executions, ExecutionsLog):
            file = folder / log.file
            # What the working folder has is not looked for in the project.
            if (target.folder / log.file.parts[0]).exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.touch()
            self.log = LogReader(replace(log, file=file))

    @contextmanager
    def slowed(self, delay: float, write_delay: float) -> Iterator[None]:
        """Slows every replica meanwhile. Of two delays, the longer counts."""
        self._delays.append((delay, write_delay))
        self._tell_delay(self._lives)
        try:
            yield
        finally:
            self._delays.remove((delay, write_delay))
            self._tell_delay(self._lives)

    def _tell_delay(self, lives: list[_Life]) -> None:
        longest = [max(each) for each in zip((0.0, 0.0), *self._delays, strict=True)]
        for life in lives:
            life.guest.post("slow", *longest)

    def spare_polling(self, jobs: int, on_first: Callable[[], object]) -> None:
        """Lets the replicas idle after a silence in which that many jobs could run in turn."""
        after_s = jobs * self._target.job_timeout
        self._idling = lambda: Idling(after_s, self._scheduler.now(), on_first)
        for life in self._lives:
            life.guest.idling = self._idling()

    def dial(self, replica: int, incoming: Sink) -> Sink:
        """Opens a connection to a replica. They count from 0, and round again."""
        number = replica % len(self._target.replicas)
        if not self.is_up(number):
            self._scheduler.after(0, lambda: incoming.reset(ConnectionRefusedError()))
            return Inbox()
        return self._lives[number].guest.accept(incoming)

    def is_up(self, replica: int) -> bool:
        return replica < len(self._lives) and self._lives[replica].ready.is_set()

    async def crash(self) -> None:
        self._crashes += 1
        self.kill()

    async def recover(self) -> None:
        self._crashes -= 1
        # One after another, as in a rolling start, so that they do not race to make their tables.
        while not self._crashes:
            if self._lives and not self._lives[-1].ready.is_set():
                await self._wait_until_up(self._lives[-1])
            elif len(self._lives) < len(self._target.replicas):
                self._lives.append(self._launch(len(self._lives)))
                if self._delays:
                    self._tell_delay(self._lives[-1:])
            else:
                return

    async def restore(self) -> None:
        """Brings the app up, even after a run that ended in the middle of a restart."""
        self._crashes = 1
        await self.recover()

    def kill(self) -> None:
        lives, self._lives = self._lives, []
        for life in lives:
            life.process.kill()
            life.guest.end()
            life.ready.set()  # for whoever is waiting

    def last_words(self) -> str:
        """The end of what it has printed outside a run, to add to a message."""
        last = (Logged(0.0, self._target.redact(each.text)) for each in self.printed[-_LAST_LINES:])
        pieces = (piece for each in last for piece in pieces_of(each))
        lines = [line for p in pieces for line in ([p] if isinstance(p, str) else p.lines)]
        shown = [printable(line) for line in lines[-_LAST_LINES:]]
        return "".join(["\nIts output ended:" * bool(shown), *(f"\n  {line}" for line in shown)])

    def _launch(self, replica: int) -> _Life:
        process, ready = GuestProcess(self._program, self._folder), trio.Event()
        # With one seed for every life, job IDs would clash after a restart.
        seed = f"{self._seed} server {next(self._life_numbers)}"
        numbered = replica + 1 if len(self._target.replicas) > 1 else None
        output = self.output.writer(self._folder, replica=numbered)
        guest = Guest(process, 0, self._scheduler, seed, {"ready": ready.set}, output)
        guest.idling = self._idling()
        if self.log:
            guest.after_step = self.log.refresh_exactly
        self._nursery.start_soon(self._watch, guest)
        return _Life(process, guest, ready)

    async def _watch(self, guest: Guest) -> None:
        try:
            await guest.run()
        except UsageError as error:
            raise UsageError(
                f"{self._target.argument}: {self._target.redact(str(error))}"
            ) from None

    async def _wait_until_up(self, life: _Life) -> None:
        limit = self._target.start_timeout
        with trio.move_on_after(limit):
            return await life.ready.wait()
        raise UsageError(
            f"{self._target.argument}: {self._app.entry} had not started after {write_time(limit)} "
            "of virtual time (`start_timeout`). Its import or its lifespan is waiting for "
            f"something.{self.last_words()}"
        )
