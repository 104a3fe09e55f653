"""One life of a user's Python client: its module, the device that it is given, and its crashes."""

import asyncio
import inspect
import os
import platform
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Coroutine, Iterator, MutableMapping
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from chaoslab_guest import client_modules, guards, host
from chaoslab_guest.client_lives import Lives
from chaoslab_guest.patching import after_import

_REQUIRED = {"launch": ("device",), "tap": ("operation", "body")}
_SIGNALS = ("came_back", "went_away")
# By a package whose code makes the connection.
_LIBRARIES = {
    "aiohttp": "aiohttp",
    "aiohappyeyeballs": "aiohttp",
    "websockets": "websockets",
    "httpcore": "httpx",
    "anyio": "httpx",
}


class Storage(MutableMapping[str, str]):
    """Text by name, which survives a kill."""

    def __init__(self, guest: host.Guest, saved: dict[str, str]) -> None:
        self._guest, self._saved = guest, saved

    def __getitem__(self, name: str) -> str:
        return self._saved[name]

    def __setitem__(self, name: str, text: str) -> None:
        for each in (name, text):
            if not isinstance(each, str):
                raise TypeError(f"storage holds text, not {type(each).__name__}: use json.dumps")
        self._saved[name] = text
        self._guest.send(["store", name, text])

    def __delitem__(self, name: str) -> None:
        del self._saved[name]
        self._guest.send(["store", name, None])

    def __iter__(self) -> Iterator[str]:
        return iter(self._saved)

    def __len__(self) -> int:
        return len(self._saved)


class Device:
    """What `launch` is given."""

    def __init__(self, guest: host.Guest, options: dict[str, Any]) -> None:
        self.address: str = options["address"]
        self.headers: dict[str, str] = options["headers"]
        self.storage = Storage(guest, options["storage"])
        self._guest = guest

    def show(
        self, operation: str, status: str, job: object = None, progress: float | None = None
    ) -> None:
        """Says what the screen shows. "completed", "failed" and "error" are ends."""
        if isinstance(progress, float) and not -1e300 < progress < 1e300:
            raise ValueError(f"progress must be from 0 to 1, not {progress}")
        self._guest.send(["show", operation, status, None if job is None else str(job), progress])


def main(settings: dict[str, Any], options: dict[str, Any]) -> None:
    """Runs on the guest's own thread, until the guest is killed."""
    lives = _prepare(settings["folder"], settings["path"])
    guest, url = host.current(), urlsplit(options["address"])
    guest.address = url.hostname or "", url.port or 80
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    _report_stacks(guest, loop)
    crashes = _Crashes(guest, loop)
    # Imported outside the loop, as a script's modules are.
    module = client_modules.load(Path(settings["entry"]))
    _check_contract(module, Path(settings["entry"]).name)
    app = _App(module, loop, crashes)
    for kind in ("tap", *_SIGNALS):
        guest.handlers[kind] = partial(loop.call_soon_threadsafe, app.call, kind)

    def end() -> None:
        crashes.report_unheard()
        lives.end()

    guest.handlers["ending"] = end
    app.launch(Device(guest, options))
    while True:
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt) as error:  # a loop lets only these through
            crashes.report(error)


class _App:
    """Calls the module's functions, each in a task of its own."""

    def __init__(
        self, module: ModuleType, loop: asyncio.AbstractEventLoop, crashes: "_Crashes"
    ) -> None:
        self._module, self._loop, self._crashes = module, loop, crashes
        self._tasks: set[asyncio.Task[None]] = set()
        self._launched = asyncio.Event()

    def launch(self, device: Device) -> None:
        self._start(self._run("launch", device)).add_done_callback(lambda _: self._launched.set())

    def call(self, name: str, *arguments: object) -> None:
        async def once_launched() -> None:
            await self._launched.wait()
            await self._run(name, *arguments)

        if hasattr(self._module, name):
            self._start(once_launched())

    def _start(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _run(self, name: str, *arguments: object) -> None:
        try:
            if inspect.isawaitable(result := getattr(self._module, name)(*arguments)):
                await result
        except (Exception, SystemExit) as error:
            self._crashes.report(error)


class _Crashes:
    """Reports each exception that nothing handles.

    asyncio tells of a task's only when the task is collected, which may be never, or in the middle
    of another guest's step. So failed tasks are held here, and let go at set times.
    """

    def __init__(self, guest: host.Guest, loop: asyncio.AbstractEventLoop) -> None:
        self._guest = guest
        self._failed: dict[Any, float] = {}  # tasks whose exception is unread, and since when
        create_task = loop.create_task

        def create_watched_task(*arguments: Any, **options: Any) -> Any:
            task = create_task(*arguments, **options)
            task.add_done_callback(self._note_end)
            return task

        loop.create_task = create_watched_task  # type: ignore[method-assign]
        loop.set_exception_handler(self._handle)
        _crashes[guest] = self

    def report(self, error: BaseException, seconds_ago: float = 0.0) -> None:
        """Sends the exception, and then the client's own calls that led to it."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        said = "".join(traceback.format_exception_only(error)).strip()
        frames = reversed(list(traceback.walk_tb(error.__traceback__)))
        text = said + guards.describe(frames).removeprefix(", at:")
        self._guest.send(["crash", text, seconds_ago])

    def release_unreachable(self) -> None:
        """Lets go of the failed tasks that the client has no way to await."""
        if self._failed:
            held = {weakref.ref(t): at for t, at in self._failed.items() if t._log_traceback}
            self._failed = {}
            self._failed = {task: at for each, at in held.items() if (task := each())}

    def report_unheard(self) -> None:
        """At the end of the life, reports the failed tasks that it kept and never awaited."""
        for task, at in self._failed.items():
            if task._log_traceback:
                self.report(task.exception(), self._guest.wall - at)

    def _note_end(self, task: Any) -> None:
        if task._log_traceback:
            self._failed[task] = self._guest.wall

    def _handle(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error, future = context.get("exception"), context.get("future")
        # Libraries leave errors in plain futures that nobody has a reason to read.
        if error is None or not (future is None or isinstance(future, asyncio.Task)):
            loop.default_exception_handler(context)
        else:
            self.report(error)


_crashes: dict[host.Guest, _Crashes] = {}


def _check_contract(module: ModuleType, name: str) -> None:
    for function, parameters in (_REQUIRED | dict.fromkeys(_SIGNALS, ())).items():
        wanted = f"`def {function}({', '.join(parameters)})`"
        if not hasattr(module, function):
            if function in _REQUIRED:
                host.stop(f"{name} needs a function {wanted}, which may be async.")
            continue
        try:
            inspect.signature(getattr(module, function)).bind(*parameters)
        except TypeError:
            host.stop(f"In {name}, `{function}` must be a function like {wanted}.")


def _report_stacks(guest: host.Guest, loop: asyncio.AbstractEventLoop) -> None:
    """Has the loop say, before each connection, which library is making it."""

    def reporting(connect: Callable[..., Any]) -> Callable[..., Any]:
        def report_and_connect(*arguments: Any, **options: Any) -> Any:
            guest.send(["stack", _stack_of(_calling_library())])
            return connect(*arguments, **options)

        return report_and_connect

    for name in ("create_connection", "sock_connect"):
        setattr(loop, name, reporting(getattr(loop, name)))


def _calling_library() -> str:
    frame: Any = sys._getframe()
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in _LIBRARIES:
            return _LIBRARIES[package] if _LIBRARIES[package] in sys.modules else package
        frame = frame.f_back
    return "asyncio"


@cache
def _stack_of(library: str) -> str:
    version = str(getattr(sys.modules[library], "__version__", "")).split(".")[:2]
    python = f"{platform.python_implementation()} {sys.version_info[0]}.{sys.version_info[1]}"
    return f"{library} {'.'.join(version)}".rstrip() + f" on {python}"


@cache
def _prepare(folder: str, project: str) -> Lives:
    """What every copy in the process shares."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ["NO_PROXY"] = "*"  # or macOS would go by its own settings
    after_import("ssl", _load_no_certificates)
    host.after_step.insert(0, _after_step)
    threading.excepthook = _report_thread
    return Lives(folder, project)


def _load_no_certificates(ssl: Any) -> None:
    """Nothing here speaks TLS, and httpx would load every certificate again for each client."""
    for name in ("load_verify_locations", "load_default_certs", "set_default_verify_paths"):
        setattr(ssl.SSLContext, name, lambda *_, **__: None)


def _after_step() -> None:
    if crashes := _crashes.get(host.current()):
        crashes.release_unreachable()


def _report_thread(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_value and not isinstance(failure.exc_value, SystemExit):
        _crashes[host.current()].report(failure.exc_value)
