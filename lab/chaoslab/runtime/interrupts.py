"""Signal handling: Ctrl-C and SIGTERM always stop a command, but never in what must be whole."""

import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar

from chaoslab.errors import LabError, UsageError

Result = TypeVar("Result")

_STOPS = (signal.SIGINT, signal.SIGTERM)
_received: list[int] = []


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


def raise_if_interrupted() -> None:
    """For a long wait under `interruptibly` which keeps Trio from cancelling."""
    if _received:
        raise KeyboardInterrupt


@contextmanager
def _noting_stops() -> Iterator[None]:
    def note(number: int, frame: FrameType | None) -> None:
        _received.append(number)
        handlers[number](number, frame)

    handlers: dict[int, Any] = {stop: signal.getsignal(stop) for stop in _STOPS}
    try:
        for stop in _STOPS:
            signal.signal(stop, note)
        yield
    finally:
        for stop in _STOPS:
            signal.signal(stop, handlers[stop])
        _received.clear()


def run_interruptibly(main: Callable[[], Awaitable[Result]]) -> Result:
    """Runs `main` on Trio, `interruptibly`."""
    import trio  # slow, and a command that only reads results has no use for it

    with ungrouped():
        return trio.run(interruptibly, main)


async def interruptibly(main: Callable[[], Awaitable[Result]]) -> Result:
    """Awaits `main`.

    On SIGINT or SIGTERM it is cancelled, and then KeyboardInterrupt is raised. Left to Python, that
    exception lands in whatever code is running, which may swallow it.
    """
    import trio

    with trio.open_signal_receiver(*_STOPS) as signals, _noting_stops():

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
