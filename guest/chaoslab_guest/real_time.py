"""The other ways in which real time could reach a guest.

Each would let a timeout or an expiry never come, and the code pass. So each is put on virtual time,
or stops the run.
"""

import datetime
import os
import select
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, TypeVar

from chaoslab_guest import guards, host, scheduler
from chaoslab_guest.patching import after_import, replace_functions, set_on_builtin_type

_Result = TypeVar("_Result")

_OTHER_EVENT_LOOPS = {
    "trio": "run sleep sleep_until sleep_forever open_nursery current_time move_on_after",
    "gevent.monkey": "patch_all",
    "gevent": "spawn spawn_later sleep",
    "eventlet": "monkey_patch spawn spawn_n sleep",
}
_COMPILED_CACHES = ("cachebox", "moka_py", "theine_core")
_select = select.select


def _stop(problem: str, advice: str = "") -> NoReturn:
    host.stop(f"{problem} {advice or 'Use'} the live engine.")


def _wait(look: Callable[[], _Result], timeout: float | None) -> _Result | None:
    """Looks until something is found. What is awaited cannot wake this thread, so it polls."""
    threads = scheduler.current().threads
    since = threads.now
    due = scheduler.deadline(float("inf") if timeout is None or timeout < 0 else timeout)
    while not (found := look()):
        if threads.now >= due:
            return None
        pause = min(1, max(0.001, (threads.now - since) / 20))
        scheduler.park_until(min(due, threads.now + pause))
    return found


def _is_virtual() -> bool:
    """The fork server and the watchdog wait for real."""
    return host.started() and scheduler.running_users_code()


def _virtual_select(read: Any, write: Any, error: Any, timeout: float | None = None, /) -> Any:
    if not _is_virtual() or (timeout is not None and timeout <= 0):
        return _select(read, write, error, timeout)
    if not (read or write or error) and timeout:
        scheduler.sleep(timeout)
        return [], [], []

    def look() -> Any:
        found = _select(read, write, error, 0)
        return found if any(found) else None

    return _wait(look, timeout) or ([], [], [])


def _patch_poll(cls: Any, unit: float) -> None:
    real = cls.poll

    def poll(self: Any, timeout: float | None = None, *rest: Any, **options: Any) -> Any:
        if not _is_virtual():
            return real(self, timeout, *rest, **options)
        seconds = None if timeout is None else timeout * unit
        return _wait(lambda: real(self, 0, *rest, **options), seconds) or []

    set_on_builtin_type(cls, "poll", poll)


def _patch_kqueue(cls: Any) -> None:
    real = cls.control

    def control(self: Any, changes: Any, most: int, timeout: float | None = None, /) -> Any:
        if not _is_virtual() or not most:
            return real(self, changes, most, timeout)
        return (
            real(self, changes, most, 0) or _wait(lambda: real(self, None, most, 0), timeout) or []
        )

    set_on_builtin_type(cls, "control", control)


def _patch_semaphores(module: Any) -> None:
    """The locks, events and queues of `multiprocessing`, which threads may use too."""
    real = module.SemLock.acquire

    def acquire(self: Any, block: bool = True, timeout: float | None = None) -> bool:
        if not _is_virtual() or not block:
            return bool(real(self, block, timeout))
        return bool(_wait(lambda: real(self, False), timeout and max(0, timeout)))

    set_on_builtin_type(module.SemLock, "acquire", acquire)
    set_on_builtin_type(module.SemLock, "__enter__", acquire)


def _guard_signal(name: str, is_harmless: Callable[..., bool] = lambda *_: False) -> None:
    real = getattr(signal, name)

    def guarded(*arguments: Any) -> Any:
        if _is_virtual() and not is_harmless(*arguments):
            advice = "Use asyncio.timeout or threading.Timer in its place, or"
            _stop(f"The code calls signal.{name}, and signals come on real time.", advice)
        return real(*arguments)

    setattr(signal, name, guarded)


def _refuse_event_loop(names: str, module: Any) -> None:
    """Importing one is harmless: httpx and AnyIO do, if it is installed."""

    def refusal(name: str) -> Callable[..., NoReturn]:
        problem = (
            f"The code calls {module.__name__}.{name}, and the virtual clock runs asyncio only."
        )
        return lambda *_, **__: _stop(problem)

    for name in names.split():
        setattr(module, name, refusal(name))


def _refuse_cache(module: Any) -> None:
    _stop(
        f"The code imports {module.__name__}, whose entries expire by the real clock.",
        "Use cachetools in its place, or",
    )


def _refuse_uptime(path: object, *_: object) -> None:
    if path == "/proc/uptime":
        _stop("The code reads /proc/uptime, which tells real time.", "Use time.monotonic(), or")


def _patch_pydantic(types: Any) -> None:
    """pydantic-core asks the real clock whether a date is past or future."""
    for name in ("PastDate", "FutureDate", "PastDatetime", "FutureDatetime"):
        cls = getattr(types, name, None)
        if hasattr(cls, "__get_pydantic_core_schema__"):
            _check_on_virtual_time(cls, types.core_schema)


def _check_on_virtual_time(cls: Any, core_schema: Any) -> None:
    from pydantic_core import PydanticKnownError

    real = cls.__get_pydantic_core_schema__

    def check(kind: Any, value: Any) -> Any:
        is_date = kind.startswith("date_")
        now = datetime.date.today() if is_date else datetime.datetime.now(value.tzinfo)
        if not (value < now if kind.endswith("past") else value > now):
            raise PydanticKnownError(kind)
        return value

    def schema(source: Any, handler: Any) -> Any:
        plain = real(source, handler)
        kind = f"{plain['type']}_{plain.pop('now_op')}"
        return core_schema.no_info_after_validator_function(partial(check, kind), plain)

    cls.__get_pydantic_core_schema__ = staticmethod(schema)


def _times() -> os.times_result:
    return os.times_result((time.process_time(), 0.0, 0.0, 0.0, time.monotonic()))


def install() -> None:
    # Static, as `selectors` keeps the function on a class.
    replace_functions({_select: staticmethod(_virtual_select), os.times: _times})
    after_import(
        "selectors", lambda module: setattr(module.SelectSelector, "_select", select.select)
    )
    _patch_poll(type(select.poll()), 0.001)
    if hasattr(select, "epoll"):
        _patch_poll(select.epoll, 1)
    if hasattr(select, "kqueue"):
        _patch_kqueue(select.kqueue)
    after_import("_multiprocessing", _patch_semaphores)
    _guard_signal("alarm", lambda seconds: not seconds)
    _guard_signal("setitimer", lambda _, seconds, *interval: not seconds)
    for name in {"pause", "sigwait", "sigwaitinfo", "sigtimedwait"} & vars(signal).keys():
        _guard_signal(name)
    for module, names in _OTHER_EVENT_LOOPS.items():
        after_import(module, partial(_refuse_event_loop, names))
    for module in _COMPILED_CACHES:
        after_import(module, _refuse_cache)
    guards.on_audit["open"].append(_refuse_uptime)
    after_import("pydantic.types", _patch_pydantic)
