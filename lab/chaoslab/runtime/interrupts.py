"""Signal handling: Ctrl-C and SIGTERM always stop a command, but never in what must be whole."""

import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import trio

from chaoslab.errors import LabError, UsageError

Result = TypeVar("Result")

_STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Puts SIGINT and SIGTERM off until the end of the block, which should be brief."""
    if threading.current_thread() is not threading.main_thread():
        yield  # handlers run in the main thread alone
        return
    arrived: list[int] = []
    handlers = [signal.signal(stop, lambda number, _: arrived.append(number)) for stop in _STOPS]
    try:
        yield
    finally:
        for stop, handler in zip(_STOPS, handlers, strict=True):
            signal.signal(stop, handler)
        if arrived:
            signal.raise_signal(arrived[0])


@contextmanager
def interruptible() -> Iterator[None]:
    """Has SIGINT and SIGTERM raise KeyboardInterrupt, in a wait that keeps Trio from running."""
    is_main = threading.current_thread() is threading.main_thread()
    handled = [stop for stop in _STOPS if is_main and callable(signal.getsignal(stop))]
    handlers = [signal.signal(stop, signal.default_int_handler) for stop in handled]
    try:
        yield
    finally:
        for stop, handler in zip(handled, handlers, strict=True):
            signal.signal(stop, handler)


def run_interruptibly(main: Callable[[], Awaitable[Result]]) -> Result:
    """Runs `main` on Trio, `interruptibly`."""
    with ungrouped():
        return trio.run(interruptibly, main)


async def interruptibly(main: Callable[[], Awaitable[Result]]) -> Result:
    """Awaits `main`.

    On SIGINT or SIGTERM it is cancelled, and then KeyboardInterrupt is raised. Left to Python, that
    exception lands in whatever code is running, which may swallow it.
    """
    with trio.open_signal_receiver(*_STOPS) as signals:

        async def cancel_on_signal() -> None:
            await anext(signals)
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(cancel_on_signal)
            result = await main()
            nursery.cancel_scope.cancel()
            return result
    raise KeyboardInterrupt


@contextmanager
def ungrouped() -> Iterator[None]:
    """Raises the `first_error` of a group in its place."""
    try:
        yield
    except BaseExceptionGroup as group:
        error = first_error(group)
    else:
        return
    raise error


def first_error(error: BaseException) -> BaseException:
    """The one error to report of a nursery's group: one of the lab's own, if there is any."""
    while isinstance(error, BaseExceptionGroup):
        error = (error.subgroup((UsageError, LabError)) or error).exceptions[0]
    return error
