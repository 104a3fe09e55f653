"""Notices when a part of the lab falls behind the clock, which would pass for network delay."""

from collections.abc import Awaitable, Callable, Iterable

import trio

from chaoslab.recorder import Recorder
from chaoslab_reports.history import LabLagged

TOLERATED_S = 0.5
_PERIOD_S = 0.1

# About how many turns of Trio's loop one request on a new connection takes in each process.
SITE_TURNS = 40
DEVICE_TURNS = 12


async def watch_loop(part: str, recorders: Iterable[Recorder], turns: int) -> None:
    """Under load no single turn is slow, but a request waits for every one of its turns."""
    while True:
        due = trio.current_time() + _PERIOD_S
        await trio.sleep_until(due)
        for _ in range(turns):
            await trio.lowlevel.checkpoint()
        _note(part, recorders, trio.current_time() - due)


async def watch_program(
    part: str, recorders: Iterable[Recorder], ping: Callable[[], Awaitable[None]]
) -> None:
    while True:
        await trio.sleep(_PERIOD_S)
        asked_at = trio.current_time()
        await ping()
        _note(part, recorders, trio.current_time() - asked_at)


def _note(part: str, recorders: Iterable[Recorder], behind: float) -> None:
    if behind > TOLERATED_S:
        for recorder in recorders:
            recorder.add(LabLagged(recorder.now(), part, round(behind, 3)))
