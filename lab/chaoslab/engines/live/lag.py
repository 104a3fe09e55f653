"""Notices when a part of the lab falls behind the clock, which would pass for network delay."""

import csv
import gc
import io
import math
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager

import trio

from chaoslab.runtime.recorder import Recorder
from chaoslab_reports.history.events import LabLagged

TOLERATED_S = 0.5
_PERIOD_S = 0.1

# About how many turns of Trio's loop one request on a new connection takes in each process.
SITE_TURNS = 40
DEVICE_TURNS = 12

_OBJECTS_PER_DEVICE = 300  # about what a device with one stream holds, in each process
_THRESHOLDS = (10_000, -1, 400)  # with -1, what outlives one collection is old at once


@contextmanager
def calm_collector(devices: int = 0) -> Iterator[None]:
    """Keeps garbage collections short, and full ones rare, since they stop the loop.

    What the devices make as they start mostly lasts, so it is set aside unread until the end.
    """

    def set_aside(phase: str, info: object) -> None:
        if gc.get_threshold()[0] > _THRESHOLDS[0]:
            gc.freeze()
            gc.set_threshold(*_THRESHOLDS)

    before = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_THRESHOLDS[0] + _OBJECTS_PER_DEVICE * devices, *_THRESHOLDS[1:])
    gc.callbacks.append(set_aside)
    try:
        yield
    finally:
        gc.callbacks.remove(set_aside)
        gc.set_threshold(*before)
        gc.unfreeze()


async def watch_loop(
    part: str,
    recorders: Iterable[Recorder],
    turns: int,
    worst: dict[str, float] | None = None,
    seconds: float = math.inf,
) -> None:
    """Times that many turns of Trio's loop, again and again for `seconds`.

    Under load no single turn is slow, but a request waits for every one of its turns.
    """
    until = trio.current_time() + seconds
    while (due := trio.current_time() + _PERIOD_S) <= until:
        await trio.sleep_until(due)
        for _ in range(turns):
            await trio.lowlevel.checkpoint()
        note_lag(part, recorders, trio.current_time() - due, worst)


async def let_lag_be_noted(turns: int) -> None:
    """Waits until a `watch_loop` of that many turns has noted a lag that has only just ended."""
    for _ in range(turns + 2):  # it has to wake first, and may come last in a turn
        await trio.lowlevel.checkpoint()


async def watch_program(
    part: str,
    recorders: Iterable[Recorder],
    ping: Callable[[], Awaitable[None]],
    worst: dict[str, float],
) -> None:
    while True:
        await trio.sleep(_PERIOD_S)
        asked_at = trio.current_time()
        await ping()
        note_lag(part, recorders, trio.current_time() - asked_at, worst)


def write_lags(worst: dict[str, float]) -> bytes:
    text = io.StringIO()
    rows = [(part, f"{seconds:.3f}") for part, seconds in worst.items()]
    csv.writer(text).writerows([("part", "worst_lag_s"), *rows])
    return text.getvalue().encode()


def note_lag(
    part: str, recorders: Iterable[Recorder], behind: float, worst: dict[str, float] | None
) -> None:
    if worst is not None:
        worst[part] = max(worst.get(part, 0.0), behind)
    if behind > TOLERATED_S:
        for recorder in recorders:
            recorder.add(LabLagged(recorder.now(), part, round(behind, 3)))
