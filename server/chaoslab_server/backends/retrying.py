"""Keeps trying a thing that is down, and says so without flooding the log."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.5
_QUIET_SECONDS = 30
_last_complaint: dict[str, float] = {}

Result = TypeVar("Result")


async def until_it_works(what: str, action: Callable[[], Awaitable[Result]]) -> Result:
    while True:
        try:
            return await action()
        except Exception as error:
            complain(f"Cannot {what} yet, and will keep trying", error)
        await asyncio.sleep(_PAUSE_SECONDS)


def complain(what: str, error: BaseException) -> None:
    now = time.monotonic()
    if what not in _last_complaint or now - _last_complaint[what] >= _QUIET_SECONDS:
        _last_complaint[what] = now
        cause = str(error) or type(error).__name__
        logger.warning("%s: %s", what, cause)
