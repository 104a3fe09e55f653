"""Runs Trio for a command, so that Ctrl-C always stops it and errors come out plain."""

import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from chaoslab.errors import LabError, UsageError

Result = TypeVar("Result")


def run_interruptibly(main: Callable[[], Awaitable[Result]]) -> Result:
    """Raises KeyboardInterrupt, after cancelling `main`, on SIGINT or SIGTERM.

    Left to Python, that exception lands in whatever code is running, which may swallow it.
    """

    async def run() -> Result:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:

            async def cancel_on_signal() -> None:
                await anext(signals)
                nursery.cancel_scope.cancel()

            async with trio.open_nursery() as nursery:
                nursery.start_soon(cancel_on_signal)
                result = await main()
                nursery.cancel_scope.cancel()
                return result
        raise KeyboardInterrupt

    try:
        return trio.run(run)
    except BaseExceptionGroup as group:
        error: BaseException = group
    while isinstance(error, BaseExceptionGroup):
        error = (error.subgroup((UsageError, LabError)) or error).exceptions[0]
    raise error
