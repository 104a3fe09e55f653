"""Locks that wait on virtual time, and the finding of deadlocks.

`threading` builds conditions, events, semaphores and barriers on these, as on the real ones.
"""

import _thread
import sys
import traceback
from collections import deque
from types import FrameType
from typing import Any

from chaoslab_guest import scheduler
from chaoslab_guest.scheduler import Thread, current

LONGEST_BLOCK_S = 300  # for an event loop's thread, while others go on and might yet free it
_FIRST_LOOK_S = 0.001
_CO_ASYNC = 0x80 | 0x200  # the flags of a coroutine's code, and of an async generator's
_OUR_FOLDER = __file__.removesuffix("locks.py")


class Signal:
    """A lock with no owner, which one thread waits at until another releases it."""

    __slots__ = ("__weakref__", "_frame", "_holder", "_locked", "_scoped", "_waiters")

    def __init__(self) -> None:
        self._locked = False
        self._holder: Thread | None = None
        self._frame: FrameType | None = None  # where the holder took it
        self._scoped = False  # by `with`
        self._waiters: deque[Thread] | None = None

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if timeout != -1:
            _check_timeout(blocking, timeout)
        if not self._locked:
            self._locked = True
            return True
        return bool(blocking) and timeout != 0 and self._wait(timeout)

    def release(self) -> None:
        if not self._locked:
            raise RuntimeError("release unlocked lock")
        self._locked = False
        self._holder = self._frame = None
        if self._waiters:
            self._pass_on(self._waiters)

    def locked(self) -> bool:
        return self._locked

    def __enter__(self) -> bool:
        return self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()

    def _at_fork_reinit(self) -> None:
        self.__init__()  # type: ignore[misc]

    def _pass_on(self, waiters: deque[Thread]) -> None:
        """Hands the lock to the first in line, so that a busy thread cannot starve the rest."""
        here = current().threads
        for waiter in waiters:
            # Clients share libraries. A worker of their common pool goes where its work is from.
            if waiter.wants_work and waiter.threads is not here and waiter.blocked_on is self:
                waiter.move_to(here)
            if waiter.threads is here:
                waiters.remove(waiter)
                self._locked, self._holder = True, waiter
                waiter.blocked_on = None
                waiter.wake()
                return
        for waiter in waiters:  # Another client may be suspended, so it is given nothing to hold.
            waiter.wake()

    def _wait(self, timeout: float) -> bool:
        me = current()
        since = me.threads.now
        due = None if timeout < 0 else scheduler.deadline(timeout)
        if self._waiters is None:
            self._waiters = deque()
        waiters = self._waiters
        waiters.append(me)
        if due is None:
            me.blocked_on = self
            if self._holder is not None and (cycle := _cycle(me)):
                _report("Threads wait for locks that they hold between them.", cycle)
        try:
            while me in waiters:
                holder, now = self._holder, me.threads.now
                if not self._locked or (holder is not None and holder.threads.killed):
                    waiters.remove(me)
                    self._locked = True
                elif due is not None and now >= due:
                    waiters.remove(me)
                    return False
                else:
                    scheduler.park_until(self._next_look(me, now - since, due))
        finally:
            me.blocked_on = None
        self._holder = None
        return True

    def _next_look(self, me: Thread, waited: float, due: float | None) -> float | None:
        """When a waiter looks again, though nobody has woken it."""
        threads, holder = me.threads, self._holder
        serves = me is threads.serving and due is None
        # Only the lab can give a guest its turn, so a lock that another holds has to be polled.
        shared = holder is not None and (holder.threads is not threads or _importing())
        if serves and waited >= LONGEST_BLOCK_S:
            _report(f"The event loop has waited {LONGEST_BLOCK_S} s for a lock.", threads.members)
        if shared:
            look = threads.now + max(_FIRST_LOOK_S, waited / 10)
            return look if due is None else min(look, due)
        if not serves:
            return due
        if waited and all(each.blocked_on is not None for each in threads.members):
            _report("Every thread waits for a lock, with no timeout.", threads.members)
        return threads.now + max(1, min(waited, LONGEST_BLOCK_S - waited))


class Lock(Signal):
    """`threading.Lock`. It notes who took it and where, for the finding of deadlocks."""

    __slots__ = ()

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if not Signal.acquire(self, blocking, timeout):
            return False
        self._holder, self._frame, self._scoped = current(), sys._getframe().f_back, False
        return True

    def __enter__(self) -> bool:
        if self._locked:
            self._wait(-1)
        self._locked = self._scoped = True
        self._holder, self._frame = current(), sys._getframe().f_back
        return True

    acquire_lock, release_lock, locked_lock = acquire, Signal.release, Signal.locked


class RLock(Signal):
    """`threading.RLock`."""

    __slots__ = ("_count",)

    def __init__(self) -> None:
        super().__init__()
        self._count = 0

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        me = current()
        if self._holder is me:
            self._count += 1
        elif Signal.acquire(self, blocking, timeout):
            self._holder, self._count, self._frame = me, 1, sys._getframe().f_back
        else:
            return False
        return True

    __enter__ = acquire

    def release(self) -> None:
        if self._holder is not current():
            raise RuntimeError("cannot release un-acquired lock")
        self._count -= 1
        if not self._count:
            Signal.release(self)

    # What `threading.Condition` and `importlib` ask of it.

    def _is_owned(self) -> bool:
        return self._holder is current()

    def _recursion_count(self) -> int:
        return self._count if self._is_owned() else 0

    def _release_save(self) -> int:
        count, self._count = self._count, 1
        self.release()
        return count

    def _acquire_restore(self, count: int) -> None:
        self.acquire()
        self._count = count


def _check_timeout(blocking: bool, timeout: float) -> None:
    if not blocking:
        raise ValueError("can't specify a timeout for a non-blocking call")
    if not timeout >= 0:
        raise ValueError("timeout value must be a non-negative number")
    if timeout > _thread.TIMEOUT_MAX:
        raise OverflowError("timeout value is too large")


def frames(thread: Thread) -> list[FrameType]:
    """The thread's stack, innermost first."""
    top = sys._current_frames().get(thread.ident)
    return [frame for frame, _ in traceback.walk_stack(top)] if top else []


def _importing() -> bool:
    """Whether this thread waits for a module, at a lock that does not say who imports it."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return bool(frame) and frame.f_globals.get("__name__", "").endswith(
        ("importlib._bootstrap", "_frozen_importlib")
    )


def _cycle(me: Thread) -> list[Thread]:
    """The threads that wait for each other, beginning with `me`, if none can ever go on."""
    chain = [me]
    while (lock := chain[-1].blocked_on) is not None and lock._holder not in (None, *chain):
        chain.append(lock._holder)
    if lock is None or lock._holder is not me:
        return []
    # Any thread may release a Lock, so one that waits at its own may be waiting for a signal.
    if len(chain) == 1 and not lock._scoped:
        return []
    return chain if all(_stays_held(each.blocked_on) for each in chain) else []


def _stays_held(lock: Signal) -> bool:
    """Whether only its holder will release it. A generator, say, may end on another thread."""
    if isinstance(lock, RLock):
        return True
    if lock._frame is None or lock._holder is None:
        return False
    return bool(lock._frame.f_code.co_flags & _CO_ASYNC) or lock._frame in frames(lock._holder)


def _report(cause: str, threads: list[Thread]) -> None:
    shown = [each for each in threads if not each.wants_work or each is each.threads.serving]
    lines = [f"The code is deadlocked. {cause}"]
    for thread in shown[:5]:
        stack = [f for f in frames(thread) if not f.f_code.co_filename.startswith(_OUR_FOLDER)]
        summary = traceback.StackSummary.extract((f, f.f_lineno) for f in reversed(stack[:8]))
        who = "The event loop's thread" if thread is thread.threads.serving else "A thread"
        lines += [f"{who} is at:", "".join(summary.format()).rstrip()]
        lock = thread.blocked_on
        if lock is not None and lock._frame is not None:
            code = lock._frame.f_code
            lines.append(f"  Its lock was taken in {code.co_name}, in {code.co_filename}.")
    if len(shown) > 5:
        lines.append(f"And {len(shown) - 5} more threads.")
    scheduler.stop("\n".join(lines))
