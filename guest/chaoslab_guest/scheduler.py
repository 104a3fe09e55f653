"""The scheduler of a guest process: real threads, of which one runs at a time.

A thread runs until it parks. It then picks the next one of its guest, by seed. If there is none, it
answers the lab's step itself and reads the next, so a guest with one thread never switches.
"""

import _thread
import heapq
import itertools
import math
import sys
import time
from collections.abc import Callable
from random import Random
from typing import Any, NoReturn

real_start_thread = _thread.start_new_thread
real_lock = _thread.allocate_lock
real_sleep = time.sleep
_real_start_joinable = getattr(_thread, "start_joinable_thread", None)  # from Python 3.13
_real_sentinel: Any = getattr(_thread, "_set_sentinel", None)  # until then
_get_ident = _thread.get_ident

# A shorter wait may be polling, which the lab puts off in a long silence.
_LONG_WAIT_S = 0.6

Exchange = Callable[[float | None], "Threads"]


class Threads:
    """The threads of one guest, and its monotonic time."""

    def __init__(self, seed: str) -> None:
        self.now = 0.0
        self.owner: Any = None
        self.slowness = 0.0  # the seconds that a slow database adds to a call, on average
        self.write_delay = 0.0  # and to a write, before others can see it
        self.random = Random(f"threads/{seed}")
        self.killed = False
        self.serving: Thread | None = None  # the one that runs the guest's event loop
        self.members: list[Thread] = []
        self._runnable: list[Thread] = []
        self._timers: list[tuple[float, int, Thread]] = []
        self._long_waits: list[float] = []  # when each is over, even if it was cancelled

    def note_wait(self, due: float) -> None:
        if _LONG_WAIT_S < due - self.now < math.inf:
            heapq.heappush(self._long_waits, due)

    def end_of_long_wait(self) -> float | None:
        """The next time at which the guest must be stepped, however idle it is."""
        waits = self._long_waits
        while waits and waits[0] <= self.now:
            heapq.heappop(waits)
        return waits[0] if waits else None

    def spawn(self, function: Callable[[], object]) -> "Thread":
        """Starts a thread, which runs when its turn comes. The first is the one that serves."""
        thread = Thread(self)
        try:
            thread._start(function)
        except BaseException:
            self.members.remove(thread)
            raise
        self.serving = self.serving or thread
        self._runnable.append(thread)
        return thread

    def kill(self) -> None:
        """Leaves every thread parked for good: unwinding one would run its `finally` blocks."""
        self.killed = True
        self._runnable.clear()
        self._timers.clear()
        for hook in on_kill:
            hook(self)

    def _next(self) -> "Thread | None":
        runnable, timers = self._runnable, self._timers
        while timers and timers[0][0] <= self.now:
            _, ticket, thread = heapq.heappop(timers)
            if thread._ticket == ticket:
                thread._ticket = 0
                runnable.append(thread)
        if not runnable or self.killed:
            return None
        return runnable.pop(self.random.randrange(len(runnable)) if len(runnable) > 1 else 0)

    def _next_timer(self) -> float | None:
        timers = self._timers
        if len(timers) > 2 * len(self.members) + 64:
            timers[:] = sorted(each for each in timers if each[2]._ticket == each[1])
        while timers and timers[0][2]._ticket != timers[0][1]:
            heapq.heappop(timers)
        return timers[0][0] if timers and not self.killed else None


class Thread:
    """One real thread."""

    def __init__(self, threads: Threads) -> None:
        self.threads = threads
        self.ident = 0
        self.at_end: list[Callable[[], object]] = []
        self.blocked_on: Any = None  # the lock that it waits for with no timeout
        self.wants_work = False  # it waits at an empty queue
        self.owes_time = False  # it was handed work, which has taken no time yet
        self.calls_in_a_row = 0  # that took time, since it last waited for anything else
        self._ticket = 0  # names the wait that it is parked in, so that stale timers are known
        self._woken = False
        self._turn = real_lock()
        self._turn.acquire()
        threads.members.append(self)

    def wake(self) -> None:
        """Makes the thread runnable, if it is parked."""
        require_turn()
        if self._ticket:
            self._ticket = 0
            self._woken = True
            self.threads._runnable.append(self)

    def move_to(self, threads: Threads) -> None:
        """Makes the thread another guest's. A timeout that it was waiting for is forgotten."""
        self.threads.members.remove(self)
        self.threads = threads
        threads.members.append(self)

    def _start(self, function: Callable[[], object]) -> None:
        waiting = real_lock()
        waiting.acquire()
        work = [function]  # popped, so that what it refers to is freed within the thread's turn

        def run() -> None:
            global _holder
            waiting.release()
            self._turn.acquire()
            _holder = self.ident
            try:
                work.pop()()
            except SystemExit:
                pass
            except BaseException:
                sys.excepthook(*sys.exc_info())
            if _real_start_joinable:
                real_start_thread(self._reap, (handle.join,))
            else:
                sentinel = _real_sentinel()
                sentinel.acquire()
                real_start_thread(self._reap, (sentinel.acquire,))

        if _real_start_joinable:
            handle = _real_start_joinable(run)
            self.ident = handle.ident
        else:
            self.ident = real_start_thread(run, ())
        waiting.acquire()

    def _reap(self, join: Callable[[], object]) -> None:
        # Python frees a thread's locals after its last line, and that runs users' code, such as
        # the closing of a database. So the turn is passed on from outside, when that is over.
        global _holder
        join()
        _holder = _get_ident()
        self.threads.members.remove(self)
        for hook in self.at_end:
            hook()
        _pick(self.threads)._turn.release()


def _skip_ahead(timer: float | None) -> Threads:
    """The exchange until `begin`, for libraries that wait while they are imported."""
    if timer is None:
        raise RuntimeError("Every thread is blocked, before the guest has started.")
    _current.threads.now = timer
    return _current.threads


def _raise(text: str) -> NoReturn:
    raise RuntimeError(text)


on_kill: list[Callable[[Threads], object]] = []
_tickets = itertools.count(1)
_exchange: Exchange = _skip_ahead
_stop: Callable[[str], object] = _raise
_exchanging = False
_current = Thread(Threads(""))
_current.threads.serving = _current
_holder = _current.ident = _get_ident()  # the real thread whose turn it is


def begin(threads: Threads, exchange: Exchange, stop: Callable[[str], object]) -> None:
    """Makes the calling thread the one that serves `threads`, which gets all that came before."""
    global _exchange, _stop, _holder
    _exchange, _stop = exchange, stop
    _holder = _current.ident = _get_ident()
    earlier = _current.threads
    if earlier is not threads:
        for thread in earlier.members.copy():
            thread.move_to(threads)
        threads._runnable += earlier._runnable
        for due, ticket, thread in earlier._timers:
            heapq.heappush(threads._timers, (due - earlier.now + threads.now, ticket, thread))
    threads.serving = _current


def current() -> Thread:
    return _current


def running_users_code() -> bool:
    """Whether the caller is a thread in its turn, which may park, and not the exchange."""
    return not _exchanging and _get_ident() == _holder


def alone() -> bool:
    """Whether the process has started no thread that still lives, so that it may fork."""
    return len(_current.threads.members) == 1


def stop(text: str) -> None:
    _stop(text)


def park(timeout: float | None) -> bool:
    """Lets others run, until this thread is woken (True) or `timeout` seconds are over (False)."""
    return park_until(None if timeout is None else deadline(timeout))


def deadline(timeout: float) -> float:
    """The time in `timeout` seconds. No timeout rounds to none, or a wait for its rest spins."""
    now = _current.threads.now
    return max(now + timeout, math.nextafter(now, math.inf)) if timeout > 0 else now


def park_until(due: float | None) -> bool:
    """As `park`, up to a time on the guest's monotonic clock."""
    global _holder
    require_turn()
    thread = _current
    threads = thread.threads
    thread._woken, thread.calls_in_a_row = False, 0
    thread._ticket = ticket = next(_tickets)
    if due is not None and due != math.inf:
        heapq.heappush(threads._timers, (due, ticket, thread))
        threads.note_wait(due)
    following = _pick(threads)
    if following is not thread:
        following._turn.release()
        thread._turn.acquire()
        _holder = thread.ident
    return thread._woken


def sleep(seconds: float) -> None:
    """Parks for the whole time, whoever wakes the thread meanwhile."""
    due = deadline(seconds)
    while park_until(due):
        pass


def _pick(threads: Threads) -> Thread:
    global _current, _exchanging
    while (thread := threads._next()) is None:
        _exchanging = True
        threads = _exchange(threads._next_timer())
        _exchanging = False
    _current = thread
    return thread


def require_turn() -> None:
    """Stops the run if the caller is a thread that this scheduler did not start."""
    if _get_ident() == _holder:
        return
    stop(
        "A thread that compiled code started has called into Python. It runs on real time, where "
        "the lab cannot follow it. Replace that library with a fake, or use the live engine."
    )
