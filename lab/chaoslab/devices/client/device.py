"""The device that runs a user's client, and the process that all copies of that share."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from chaoslab.devices.client.api import client_api
from chaoslab.devices.client.attribution import Attribution, KnownOperation
from chaoslab.devices.client.connection import ClientConnection, Surroundings
from chaoslab.devices.clock import AppClock
from chaoslab.devices.lifecycle import AppDevice
from chaoslab.devices.process import AppProcess
from chaoslab.devices.sockets import AppNetwork
from chaoslab.errors import UsageError
from chaoslab.gateway.gateway import Gateway
from chaoslab.guests.folder import working_folder
from chaoslab.guests.guest import Guest
from chaoslab.guests.output import Output
from chaoslab.guests.process import GuestProcess, Program
from chaoslab.network.route import DeviceRoute
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.target_file.matcher import has_word
from chaoslab.target_file.settings_secrets import settings_redactor
from chaoslab_clients.api import Submission
from chaoslab_clients.http.client import HttpClient
from chaoslab_clients.http.events import ProtocolError
from chaoslab_clients.http.messages import Unreadable
from chaoslab_clients.platform import Tasks
from chaoslab_clients.stacks import HttpVersion
from chaoslab_reports.history import events as h

_ENDS: dict[str, h.EndState] = {"completed": "completed", "failed": "failed"}
_LOGIN_S = 60.0
_LONGEST_PROBLEM, _LONGEST_TRACEBACK = 300, 8000
_MOST_CRASHES = 20  # that are recorded of one device
_GUESSED = (
    "the lab could not tell which of a device's operations a submit was for; put the `operation` "
    "in its body, key or headers"
)
_NO_SUBMIT = "the client's requests on a device included none with the submit's method and path"


class ClientHost:
    """The guest process of a run's devices."""

    def __init__(
        self, spec: RunSpec, folder: Path, scheduler: Scheduler, recorder: Recorder
    ) -> None:
        assert spec.client is not None
        self.file = file = spec.client.file
        self.spec, self.folder, self.scheduler = spec, folder, scheduler
        self._redact = settings_redactor(file.parent, os.environ)
        self.output = Output(
            lambda line: recorder.add(replace(line, text=self._redact(line.text))), recorder.now
        )
        self.is_silent = True  # no copy has shown anything, or crashed
        self.numbers = count()  # of guests
        self.stacks_used = set[tuple[str, str, bool]]()
        program = Program("client", str(file), file.parent, spec.client.interpreter)
        self.process = GuestProcess(program, folder)

    def fit_to_store(self, text: str) -> str:
        """The client's words without secrets, or the working folder's name, which is random."""
        text = self._redact(text.replace(str(self.folder), "."))
        return self.spec.target.redact(text) if self.spec.target else text


@contextmanager
def hosted_client(spec: RunSpec, scheduler: Scheduler, recorder: Recorder) -> Iterator[ClientHost]:
    with working_folder() as folder:
        host = ClientHost(spec, folder, scheduler, recorder)
        try:
            yield host
        finally:
            host.process.kill()


class ClientDevice(AppDevice["_ClientApp"]):
    """A phone or a browser tab that runs one copy of a user's client."""

    def __init__(
        self, host: ClientHost, index: int, route: DeviceRoute, gateway: Gateway, recorder: Recorder
    ) -> None:
        super().__init__(index, route, recorder)
        self.host, self.gateway = host, gateway
        self.api, self.attribution = client_api(host.spec, index), Attribution()
        self._lives = count(1)
        self._crashes = 0
        self._early_crashes: list[tuple[str, str]] = []  # before any tap

    async def run(self) -> None:
        await self._log_in()
        await super().run()

    async def get_ready(self) -> None:
        await self.wait_for_foreground()

    async def wait_for_foreground(self) -> None:
        await super().wait_for_foreground()
        # The client reads what waited for it before any tap, so the person must see that first.
        assert self.app is not None
        self.app.guest.catch_up()

    def tap(self, submission: Submission) -> None:
        operation = submission.operation
        self.attribution.tapped(operation, self.api.name_of(operation), self.recorder.now())
        while self._early_crashes:
            self.crashed(*self._early_crashes.pop(0))
        super().tap(submission)

    def kill(self) -> None:
        if self.app:
            self.app.before_end()
        super().kill()

    def crashed(self, problem: str, traceback: str = "", seconds_ago: float = 0.0) -> None:
        """Records what went wrong in the client, against every operation that was waiting."""
        self._crashes, self.host.is_silent = self._crashes + 1, False
        if self._crashes > _MOST_CRASHES * max(1, len(self.attribution.operations)):
            return
        if not self.attribution.operations:
            self._early_crashes.append((problem, traceback))
            return
        problem = self.host.fit_to_store(problem)[:_LONGEST_PROBLEM]
        traceback = self.host.fit_to_store(traceback)[-_LONGEST_TRACEBACK:]
        now = self.recorder.now()
        for operation in self.attribution.waiting_at(now - seconds_ago):
            self.recorder.add(h.ClientCrashed(now, operation.id, problem, traceback, seconds_ago))

    def record_end(self) -> None:
        if self.app:
            self.app.before_end()
        super().record_end()
        doubts = [_GUESSED] * self.attribution.is_in_doubt
        doubts += [_NO_SUBMIT] * self.attribution.may_miss_submits
        for reason in doubts:
            self.recorder.add(h.Doubted(self.recorder.now(), reason))
        if self.host.is_silent and not self.index:
            reason = f"{self.host.file.name} never showed anything: it must call `device.show`"
            self.recorder.add(h.Doubted(self.recorder.now(), reason, "nothing"))
        for problem, _ in self._early_crashes[:1]:
            said = self.host.fit_to_store(problem)[:_LONGEST_PROBLEM]
            reason = f"on a device that was never tapped, the client {said}"
            self.recorder.add(h.Doubted(self.recorder.now(), reason, "nothing"))

    def _launch(self, process: AppProcess, tasks: Tasks) -> "_ClientApp":
        seed = f"{self.host.spec.seed} client {self.index} {next(self._lives)}"
        app = _ClientApp(self, process, seed)
        tasks.start_soon(app.run)
        return app

    def _destroy(self, app: "_ClientApp") -> None:
        app.guest.kill()

    def _before_leaving(self) -> None:
        if self.app:
            self.app.guest.post("went_away")
            self.app.guest.catch_up()

    def _pace_changed(self) -> None:
        if self.app:
            (self.app.guest.pause if self.clock.is_stopped else self.app.guest.resume)()

    async def _log_in(self) -> None:
        """Goes through a target's [[setup]], whose results the client is given as headers."""
        target, clock = self.host.spec.target, AppClock()
        if not (target and target.setup):
            return
        network = AppNetwork(self.route.link, clock, clock)
        try:
            with clock.timeout(_LOGIN_S):
                await HttpClient(network, clock, account=self.api.reader.account).set_up()
        except (OSError, ProtocolError, Unreadable) as error:
            reason = f"a device could not be set up: {target.redact.excerpt(str(error))}"
            self.recorder.add(h.Doubted(self.recorder.now(), reason))
        finally:
            network.close_all()


class _ClientApp:
    """One life of a user's client: a guest, and the meaning of its messages."""

    def __init__(self, device: ClientDevice, process: AppProcess, seed: str) -> None:
        self._device, self._process, self._host = device, process, device.host
        host, api = device.host, device.api
        self._stack = "an unknown stack"
        self._around = Surroundings(
            device.index,
            device.route.link,
            device.gateway,
            api,
            device.attribution,
            process,
            self._note_request,
        )
        self.guest = Guest(
            host.process,
            next(host.numbers),
            host.scheduler,
            seed,
            {
                "connect": self._connect,
                "show": self._show,
                "store": self._store,
                "crash": self._crash,
                "stack": self._note_stack,
                "doubt": self._doubt,
            },
            host.output.writer(host.folder, device=device.index),
            {
                "device": device.index,
                "address": api.address,
                "headers": api.headers(),
                "storage": dict(device.disk),
                "http": host.spec.scenario.network.http,
            },
            device.clock,
        )

    async def run(self) -> None:
        try:
            await self.guest.run()
        except UsageError as error:
            said, name = self._host.fit_to_store(str(error)), self._host.file.name
            raise UsageError(
                said if name in said.partition("\n")[0] else f"{name}: {said}"
            ) from None

    def tap(self, submission: Submission) -> None:
        api = self._device.api
        self.guest.post("tap", api.name_of(submission.operation), api.body_of(submission))

    def send(self, operation: str, data: str) -> bool:
        return False

    def came_back(self) -> None:
        self.guest.post("came_back")

    def before_end(self) -> None:
        """Lets it take what reached it at this instant, and own up to errors that it never read."""
        self.guest.catch_up()
        if not self._host.process.program.is_javascript:
            self.guest.interrupt("ending")

    def _connect(self, number: int) -> None:
        ClientConnection(self._around, self.guest, number, self._stack)

    def _store(self, name: str, text: str | None) -> None:
        if text is None:
            self._process.remove(name)
        else:
            self._process.save(name, text)

    def _crash(self, traceback: str, seconds_ago: float = 0.0) -> None:
        summary, _, rest = traceback.strip().partition("\n")
        self._device.crashed(f"raised {summary}", traceback if rest else "", round(seconds_ago, 6))

    def _doubt(self, reason: str) -> None:
        recorder = self._device.recorder
        recorder.add(h.Doubted(recorder.now(), reason))

    def _note_stack(self, words: str) -> None:
        self._stack = words

    def _note_request(self, stack: str, http: HttpVersion, route: str) -> None:
        used, recorder = (stack, http, route == "socket"), self._device.recorder
        if used not in self._host.stacks_used:
            self._host.stacks_used.add(used)
            recorder.add(h.StackUsed(recorder.now(), *used))

    def _show(self, name: object, status: object, job: object, progress: object) -> None:
        device, process, self._host.is_silent = self._device, self._process, False
        operation = device.attribution.operations.get(name) if isinstance(name, str) else None
        if operation is None:
            return device.crashed(f"showed {json.dumps(name)}, an operation that was never tapped")
        if not isinstance(status, str):
            return device.crashed(f"showed the status {json.dumps(status)}, which is not text")
        if not (progress is None or (isinstance(progress, int | float) and 0 <= progress <= 1)):
            device.crashed(f"showed the progress {json.dumps(progress)}, which is not from 0 to 1")
            progress = None
        shown = None if job in (None, "") else _as_the_lab_knows(str(job), operation)
        if shown and shown != operation.shown_job and shown not in operation.jobs:
            process.accepted(operation.id, shown)
        device.attribution.shown(operation, shown)
        if status in (*_ENDS, "error"):
            device.attribution.ended(operation, device.recorder.now())
        if status == "error":
            process.error(operation.id)
        elif status in _ENDS:
            process.end(operation.id, operation.shown_job, _ENDS[status])
        elif progress and (about := operation.shown_job or next(iter(operation.jobs), None)):
            process.progress(operation.id, about, progress)
        return None


def _as_the_lab_knows(job: str, operation: KnownOperation) -> str:
    """A job's ID as the target's file reads it, which may be a URL where the client's is a part."""
    if job in operation.jobs:
        return job
    return next((own for own in operation.jobs if has_word(own, job) or has_word(job, own)), job)
