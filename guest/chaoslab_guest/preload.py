"""Imports an app's libraries in the fork server, so that a boot runs only the app's own modules.

A rehearsal, one boot in a scratch folder, notes which libraries the app imports. The server
then tries each in a fork of itself. If the import has done nothing that should differ from life to
life, that fork becomes the server. If it has, the library is left for each life to import.
"""

import asyncio
import importlib
import importlib.util
import json
import operator
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple, NoReturn

from chaoslab_guest import clock, guards, host, randomness, scheduler, seccomp
from chaoslab_guest.client_packages import holds_no_state

# With the first, the second is all but sure to be imported when the first request is served.
_IMPORTED_LATER = {"anyio": "anyio._backends._asyncio", "httpx": "httpcore"}
# What these draw or look up as they are imported has no bearing on what an app does.
_HARMLESS = (
    *("opentelemetry.", "fastapi.telemetry.", "wsgiref.handlers.", "rich.", "dateutil.parser."),
    *("aiohttp._websocket.writer.", "trio._core._run.", "structlog.stdlib."),
)
_LONGEST_IMPORT_S = 300

# Every import of a module that is not yet loaded goes through its `_find_and_load`.
_machinery: Any = sys.modules["_frozen_importlib"]
_find_and_load = _machinery._find_and_load
_source_to_code = SourceFileLoader.source_to_code
_alarm = signal.alarm


class _Import(NamedTuple):
    module: str
    within: list["_Import"]  # the imports that it led to

    @classmethod
    def read(cls, pair: list[Any]) -> "_Import":
        return cls(pair[0], [cls.read(inner) for inner in pair[1]])

    def modules(self) -> Iterator[str]:
        yield self.module
        for inner in self.within:
            yield from inner.modules()


def rehearse(notes: int, settings: dict[str, Any]) -> None:
    """Has this process write a line to `notes` for each library that the app imports."""
    rehearsal = _Rehearsal(notes, settings)
    _machinery._find_and_load = rehearsal.load

    def compile_noted(loader: Any, source: Any, path: Any, *rest: Any, **options: Any) -> Any:
        rehearsal.note({"compiled": path})
        return _source_to_code(loader, source, path, *rest, **options)

    SourceFileLoader.source_to_code = compile_noted  # type: ignore[method-assign, assignment]


class _Rehearsal:
    def __init__(self, notes: int, settings: dict[str, Any]) -> None:
        self._notes, self._folder = notes, settings["folder"]
        self._package = settings["entry"].partition(":")[0].partition(".")[0]
        self._is_client = settings["role"] == "client"
        self._environment = dict(os.environ)
        self._under_way: list[_Import | None] = [None]  # None for the user's own modules
        self._namespaces: dict[str, tuple[object, dict[str, object]]] = {}
        self.is_own = cache(self._is_own)
        self._remember_libraries()

    def note(self, note: dict[str, object]) -> None:
        os.write(self._notes, json.dumps(note).encode() + b"\n")

    def load(self, name: str, import_: object) -> Any:
        if name in sys.modules:
            return _find_and_load(name, import_)
        outer = self._under_way[-1]
        is_per_life = not outer and self._is_per_life(name)
        this = None if is_per_life or self.is_own(name.partition(".")[0]) else _Import(name, [])
        if this and outer:
            outer.within.append(this)
        elif this:
            return self._load_library(this, import_)
        return self._load(this, name, import_)

    def _load(self, this: _Import | None, name: str, import_: object) -> Any:
        # A library gets its .pyc files, as in any run. The user's own folder gets none.
        before = sys.dont_write_bytecode
        sys.dont_write_bytecode = not this or bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
        self._under_way.append(this)
        try:
            return _find_and_load(name, import_)
        finally:
            self._under_way.pop()
            sys.dont_write_bytecode = before

    def _load_library(self, this: _Import, import_: object) -> Any:
        if self._has_altered_a_library():  # what it imports from now on may depend on that
            _machinery._find_and_load = _find_and_load
            return _find_and_load(this.module, import_)
        changes = self._environment.items() ^ os.environ.items()
        note: dict[str, object] = {
            "import": this,
            "environment": {key: os.environ.get(key) for key, _ in changes},
            "path": [str(each) for each in sys.path if self._is_lasting(str(each))],
        }
        module = self._load(this, this.module, import_)
        self.note(note)
        self._remember_libraries()
        for first, second in _IMPORTED_LATER.items():
            if first in sys.modules:
                with suppress(Exception):
                    importlib.import_module(second)
        return module

    def _is_per_life(self, module: str) -> bool:
        """The lives of a client share a process, so each imports most libraries for itself."""
        return self._is_client and not holds_no_state(module)

    def _is_lasting(self, folder: str) -> bool:
        return folder.startswith(os.sep) and not folder.startswith(self._folder)

    def _is_own(self, package: str) -> bool:
        try:
            spec = importlib.util.find_spec(package)
        except (ImportError, ValueError):
            return True
        if spec is None or package == "chaoslab_guest":
            return False
        places = [spec.origin] if spec.has_location else spec.submodule_search_locations or []
        return package == self._package or any(guards.is_own(f"{each}/") for each in places)

    def _remember_libraries(self) -> None:
        for name, module in sys.modules.copy().items():
            if self._is_per_life(name):
                continue
            if type(module) is ModuleType and not name.startswith("chaoslab_guest"):
                namespace = vars(module)
                if not guards.is_own(namespace.get("__file__") or "<built in>"):
                    self._namespaces[name] = module, namespace.copy()

    def _has_altered_a_library(self) -> bool:
        """Whether the app has put a fake in place of a module, a class or a function."""
        if "django.conf" in sys.modules and sys.modules["django.conf"].settings.configured:
            return True
        for name, (module, before) in self._namespaces.items():
            if sys.modules.get(name) is not module:
                return True
            now = vars(module)
            if any(map(operator.is_not, before.values(), now.values())) and any(
                callable(old) and not _is_ours(old) and not _is_ours(now.get(key))
                for key, old in before.items()
                if now.get(key) is not old
            ):
                return True
        return False


def _is_ours(value: object) -> bool:
    return str(getattr(value, "__module__", "")).startswith("chaoslab_guest")


def preload(descriptor: int) -> None:
    """Imports what it safely can of a rehearsal's notes. It may return in another process."""
    lines = os.pread(descriptor, os.fstat(descriptor).st_size, 0).split(b"\n")[:-1]
    notes = [json.loads(line) for line in lines]
    imports = [(_Import.read(note["import"]), note) for note in notes if "import" in note]
    preloader = _Preloader({name for each, _ in imports for name in each.modules()})
    for each, note in imports:
        preloader.load(each, note["environment"], note["path"])
    _keep_compiled({note["compiled"] for note in notes if "compiled" in note})


class _Preloader:
    def __init__(self, permitted: set[str]) -> None:
        self._permitted = permitted  # which leaves out the app's own modules, and its fakes
        self._is_first = True  # of the processes that have been the server
        seccomp.adopt_orphans()

    def load(self, this: _Import, environment: dict[str, str | None], path: list[str]) -> None:
        if this.module in sys.modules:
            return
        if self._may_try(this.module) and self._adopt(this.module, environment, path):
            return
        for inner in this.within:
            self.load(inner, environment, path)

    def _may_try(self, module: str) -> bool:
        package = module.rpartition(".")[0]
        return module in sys.modules or (
            module in self._permitted and (not package or self._may_try(package))
        )

    def _adopt(self, module: str, environment: dict[str, str | None], path: list[str]) -> bool:
        verdict, report = os.pipe()
        if not (trial := os.fork()):
            os.close(verdict)
            _Trial(report, self._permitted).run(module, environment, path)
            os.write(report, b"!")
            os.close(report)
            self._is_first = False
            return True
        os.close(report)
        with open(verdict) as file:  # noqa: PTH123
            said = file.read()
        if said == "!":
            self._retire()
        os.waitpid(trial, 0)
        self._permitted -= {module, *said.split()}
        return False

    def _retire(self) -> NoReturn:
        """The first server stays, since the lab waits for it, and waits in turn for the others."""
        if self._is_first:
            os.closerange(3, 1024)
            with suppress(ChildProcessError):
                while True:
                    os.wait()
        os._exit(0)


class _Trial:
    """One import, watched. If it does what each life should do for itself, the process ends."""

    def __init__(self, report: int, permitted: set[str]) -> None:
        self._report, self._permitted = report, permitted
        self._under_way: list[str] = []
        self._undo: list[Callable[[], object]] = []
        self._before: object = None
        self._drawn = randomness.draws, clock.reads

    def run(self, module: str, environment: dict[str, str | None], path: list[str]) -> None:
        self._replace(sys, "path", path.copy())
        for key, value in environment.items():  # for compiled code, whose reads cannot be seen
            self._set_variable(key, value)
        self._watch(set(environment))
        _alarm(_LONGEST_IMPORT_S)
        self._before = _traces()
        try:
            importlib.import_module(module)
        except BaseException:
            self._give_up()
        _alarm(0)
        while self._undo:
            self._undo.pop()()

    def _watch(self, variables: set[str]) -> None:
        self._replace(_machinery, "_find_and_load", self._load)
        self._watch_calls(host, "real_getpid")
        self._watch_calls(os, "getcwd")
        self._replace(asyncio.BaseEventLoop, "__init__", self._give_up)
        self._watch_calls(type(os.environ), "__getitem__", lambda _, key: key in variables)
        hooks: dict[str, Callable[..., object]] = dict.fromkeys(
            ("os.mkdir", "os.chdir", "sqlite3.connect"), self._give_up
        )
        for event, hook in (hooks | {"open": self._opening}).items():
            guards.on_audit[event].insert(0, hook)
            self._undo.append(partial(guards.on_audit[event].remove, hook))

    def _watch_calls(
        self, owner: object, name: str, matters: Callable[..., bool] = lambda: True
    ) -> None:
        function = getattr(owner, name)

        def watched(*arguments: object) -> object:
            if matters(*arguments):
                self._looking_up()
            return function(*arguments)

        self._replace(owner, name, watched)

    def _load(self, name: str, import_: object) -> Any:
        self._check()
        self._under_way.append(name)
        if name not in self._permitted and name not in sys.modules:
            self._give_up()
        try:
            return _find_and_load(name, import_)
        finally:
            self._check()
            self._under_way.pop()

    def _check(self) -> None:
        """Judges what the innermost module has done since the last check."""
        drawn = randomness.draws, clock.reads
        if _traces() != self._before:
            self._give_up()
        if drawn != self._drawn:
            self._looking_up()
        self._drawn = drawn

    def _looking_up(self) -> None:
        """The innermost module has asked for something that differs from life to life."""
        if self._under_way and not f"{self._under_way[-1]}.".startswith(_HARMLESS):
            self._give_up()

    def _opening(self, file: object, mode: object, flags: int) -> None:
        if flags & os.O_ACCMODE or not (isinstance(file, int) or str(file).startswith(os.sep)):
            self._give_up()

    def _give_up(self, *_: object) -> NoReturn:
        os.write(self._report, " ".join(self._under_way).encode())
        os._exit(0)

    def _replace(self, owner: object, name: str, value: object) -> None:
        original = getattr(owner, name)
        setattr(owner, name, value)
        self._undo.append(lambda: setattr(owner, name, original))

    def _set_variable(self, key: str, value: str | None) -> None:
        def put(value: str | None) -> None:
            os.environ.pop(key, None) if value is None else os.environ.update({key: value})

        original = os.environ.get(key)
        put(value)
        self._undo.append(lambda: put(original))


def _traces() -> object:
    """What an import changes if it sleeps, prints, or keeps a thread or a file."""
    return (
        scheduler.current().threads.now,
        os.fstat(1).st_size,
        os.listdir("/proc/self/task"),  # noqa: PTH208
        os.listdir("/proc/self/fd"),  # noqa: PTH208
        sys.path.copy(),
    )


def _keep_compiled(files: set[str]) -> None:
    """Compiles, once for all lives, the modules that have no .pyc file."""
    loaded = {getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.values()}
    compiled: dict[tuple[str, bytes], CodeType] = {}
    with warnings.catch_warnings(action="ignore"):
        for file in sorted(files - loaded):
            with suppress(OSError, SyntaxError, ValueError):
                source = Path(file).read_bytes()
                compiled[file, source] = compile(source, file, "exec", dont_inherit=True)

    def compile_once(loader: Any, source: Any, path: Any, *rest: Any, **options: Any) -> Any:
        code = compiled.get((path, source)) if isinstance(source, bytes) else None
        return code or _source_to_code(loader, source, path, *rest, **options)

    SourceFileLoader.source_to_code = compile_once  # type: ignore[method-assign, assignment]
