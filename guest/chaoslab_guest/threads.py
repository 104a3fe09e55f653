"""Puts `threading`, `queue`, `time.sleep` and file locks on the guest's scheduler."""

import _thread
import asyncio
import errno
import fcntl
import functools
import importlib
import operator
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable
from types import GenericAlias
from typing import Any

from chaoslab_guest import latency, scheduler
from chaoslab_guest.locks import Lock, RLock, Signal
from chaoslab_guest.patching import module_globals, replace_functions

_SHORTEST_SLEEP_S = 0.00005  # as on Linux; and a thread that polls with sleep(0) lets time pass


def install() -> None:
    """Patches the process. Call it once, before any thread is started."""
    _replace_real_locks()
    replace_functions(
        {
            _thread.allocate_lock: Lock,
            _thread.LockType: Lock,
            _thread.RLock: RLock,
            _thread.start_new_thread: _start_new_thread,
            queue.SimpleQueue: SimpleQueue,
            scheduler.real_sleep: _sleep,
            fcntl.flock: _flock,
            fcntl.lockf: _lockf,
            fcntl.fcntl: _fcntl,
        }
    )
    _patch_threading(threading)
    queue.Queue.get = _taking_work(queue.Queue.get)  # type: ignore[method-assign]
    call_soon = asyncio.BaseEventLoop.call_soon_threadsafe

    @functools.wraps(call_soon)
    def call_soon_threadsafe(*args: Any, **options: Any) -> Any:
        if scheduler.running_users_code() and not _in_event_loop():
            latency.hand_back()
        return call_soon(*args, **options)

    asyncio.BaseEventLoop.call_soon_threadsafe = call_soon_threadsafe  # type: ignore
    scheduler.on_kill.append(_abandon_imports)


def _replace_real_locks() -> None:
    """A thread may park with a module's lock, as it does with that of `concurrent.futures`."""
    kinds: dict[type, Any] = {_thread.LockType: Lock, _thread.RLock: RLock}
    ours: dict[object, object] = {}
    for names, key, value in module_globals():
        if type(value) in kinds:
            names[key] = ours.setdefault(value, kinds[type(value)]())


def _patch_threading(module: Any) -> None:
    module._allocate_lock = Signal
    main = module.main_thread()
    if sys.version_info >= (3, 13):
        module._ThreadHandle = _Handle
        module._start_joinable_thread = _start_joinable_thread
        name = "_handle" if hasattr(main, "_handle") else "_os_thread_handle"
        setattr(main, name, _Handle(main.ident))
    else:
        module._set_sentinel = _set_sentinel
        module._shutdown_locks.discard(main._tstate_lock)
        main._tstate_lock = Signal()
        main._tstate_lock.acquire()

    start = module.Thread.start

    @functools.wraps(start)
    def start_as_work(thread: Any) -> None:
        if type(getattr(thread, "_started", None)) is threading.Event:
            thread._started.__class__ = _Started
        start(thread)

    module.Thread.start = start_as_work


class _Started(threading.Event):
    """What a new thread sets, just before it runs its target."""

    def set(self) -> None:
        super().set()
        latency.take_work()


def _start_new_thread(function: Callable[..., object], args: Any, kwargs: Any = None) -> int:
    threads = scheduler.current().threads
    return threads.spawn(functools.partial(function, *args, **kwargs or {})).ident


def _set_sentinel() -> Signal:
    """Up to Python 3.12: the lock that is released when this thread has ended."""
    sentinel = Signal()
    scheduler.current().at_end.append(sentinel.release)
    return sentinel


class _Handle:
    """From Python 3.13: what a thread is joined by."""

    def __init__(self, ident: int = 0) -> None:
        self.ident = ident
        self._done = threading.Event()

    def is_done(self) -> bool:
        return self._done.is_set()

    def join(self, timeout: float | None = None) -> None:
        self._done.wait(None if timeout is None or timeout < 0 else timeout)

    def _set_done(self) -> None:
        self._done.set()


def _start_joinable_thread(
    function: Callable[[], object], handle: _Handle | None = None, daemon: bool = True
) -> _Handle:
    handle = handle or _Handle()
    thread = scheduler.current().threads.spawn(function)
    thread.at_end.append(handle._set_done)
    handle.ident = thread.ident
    return handle


def _sleep(seconds: float, /) -> None:
    if not isinstance(seconds, float):
        seconds = operator.index(seconds)
    if not seconds >= 0:
        raise ValueError("sleep length must be non-negative")
    scheduler.sleep(max(seconds, _SHORTEST_SLEEP_S))


def _in_event_loop() -> bool:
    return asyncio._get_running_loop() is not None


def _taking_work(get: Callable[..., Any]) -> Any:
    """Makes a queue's `get` the point where work is handed to a thread."""

    @functools.wraps(get)
    def get_work(self: Any, block: bool = True, timeout: float | None = None) -> Any:
        thread = scheduler.current()
        if thread is thread.threads.serving or _in_event_loop():
            return get(self, block, timeout)
        thread.wants_work = True
        try:
            item = get(self, block, timeout)
        finally:
            thread.wants_work = False
        latency.take_work()
        return item

    return get_work


class SimpleQueue:
    """`queue.SimpleQueue`. As in the real one, `put` takes no lock, so a finalizer may call it."""

    def __init__(self) -> None:
        self._items: deque[Any] = deque()
        self._filled = Signal()

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        self._items.append(item)
        self._signal()

    @_taking_work
    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if block and timeout is not None and timeout < 0:
            raise ValueError("'timeout' must be a non-negative number")
        due = None if timeout is None else scheduler.deadline(timeout)
        while not self._items:
            left = -1 if due is None else max(0, due - scheduler.current().threads.now)
            if not block or not self._filled.acquire(timeout=left):
                raise queue.Empty
        item = self._items.popleft()
        if self._items:
            self._signal()
        return item

    def _signal(self) -> None:
        if self._filled.locked():
            self._filled.release()

    def put_nowait(self, item: Any) -> None:
        self.put(item)

    def get_nowait(self) -> Any:
        return self.get(False)

    def empty(self) -> bool:
        return not self._items

    def qsize(self) -> int:
        return len(self._items)

    __class_getitem__: Any = classmethod(GenericAlias)


def _abandon_imports(killed: scheduler.Threads) -> None:
    """Lets other clients import the modules that a killed one was in the middle of."""
    module_locks = importlib._bootstrap._module_locks  # type: ignore[attr-defined]
    idents = {thread.ident for thread in killed.members}
    for name, reference in list(module_locks.items()):
        lock = reference()
        if lock is not None and lock.owner in idents:
            sys.modules.pop(name, None)
            lock.owner = _thread.get_ident()
            while lock.count:
                lock.release()


_real_flock, _real_lockf, _real_fcntl = fcntl.flock, fcntl.lockf, fcntl.fcntl
_WITHOUT_WAITING = {
    getattr(fcntl, name + "W"): getattr(fcntl, name)
    for name in ("F_SETLK", "F_OFD_SETLK")
    if hasattr(fcntl, name)
}


def _flock(fd: Any, operation: int, /) -> None:
    if operation & (fcntl.LOCK_NB | fcntl.LOCK_UN):
        _real_flock(fd, operation)
    else:
        _poll(_real_flock, fd, operation | fcntl.LOCK_NB)


def _lockf(fd: Any, command: int, /, *region: int) -> None:
    if command & (fcntl.LOCK_NB | fcntl.LOCK_UN):
        _real_lockf(fd, command, *region)
    else:
        _poll(_real_lockf, fd, command | fcntl.LOCK_NB, *region)


def _fcntl(fd: Any, command: int, argument: Any = 0, /) -> Any:
    if command in _WITHOUT_WAITING:
        return _poll(_real_fcntl, fd, _WITHOUT_WAITING[command], argument)
    return _real_fcntl(fd, command, argument)


def _poll(take: Callable[..., Any], *args: Any) -> Any:
    """Waits for a file lock. Its holder may be another replica, which cannot wake this one."""
    threads = scheduler.current().threads
    since = threads.now
    while True:
        try:
            return take(*args)
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                raise
        # Ever more seldom, since a standby may wait all day.
        scheduler.sleep(min(5, max(0.001, (threads.now - since) / 20)))
