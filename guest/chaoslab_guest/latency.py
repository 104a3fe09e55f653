"""The virtual time that a database call, or work handed to a thread, takes.

Without it, nothing could come between a check and an insert, and no race would ever happen.
"""

import math

from chaoslab_guest import scheduler

SHORTEST_S, LONGEST_S = 0.0001, 0.003
_SPREAD = math.log(LONGEST_S / SHORTEST_S)
# A bulk load takes microseconds a row in life. So past this many calls in a row, few take time.
_BULK, _ONE_IN = 200, 50


def call() -> None:
    """A call to the database has run. Others run before its caller learns the result."""
    scheduler.current().owes_time = False
    _pause(1)


def write() -> None:
    """A change is about to be made visible.

    In life it first waits for the disk, and a read that began later still sees the old state.
    """
    if seconds := scheduler.current().threads.write_delay:
        scheduler.sleep(seconds)


def take_work() -> None:
    """This thread is about to begin work that was handed to it.

    The time passes now or when it hands the result back, since either can be the gap of a race.
    Each pause costs a step of the lab, so it is both only while the database is slow.
    """
    thread = scheduler.current()
    if thread.threads.slowness:
        thread.owes_time = True
        _pause(0.5)
    else:
        thread.owes_time = thread.threads.random.random() < 0.5
        if not thread.owes_time:
            _pause(0.5)


def hand_back() -> None:
    """This thread is about to pass something to an event loop."""
    thread = scheduler.current()
    if thread.owes_time:
        thread.owes_time = False
        _pause(0.5)


def _pause(share_of_slowness: float) -> None:
    thread = scheduler.current()
    threads = thread.threads
    thread.calls_in_a_row = calls = thread.calls_in_a_row + 1
    if calls > _BULK and calls % _ONE_IN and not threads.slowness:
        return
    seconds = SHORTEST_S * math.exp(_SPREAD * threads.random.random())
    if threads.slowness:
        # With a long tail, as in life, so that one call can overtake another that began before it.
        seconds += threads.slowness * share_of_slowness * (0.25 + threads.random.expovariate(4 / 3))
    scheduler.sleep(seconds)
    thread.calls_in_a_row = calls
