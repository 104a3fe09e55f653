"""Notices when a part of the lab falls behind the clock, which would pass for network delay."""

from collections.abc import Awaitable, Callable, Iterable

import trio

from chaoslab.recorder import Recorder
from chaoslab_reports.history import LabLagged

TOLERATED_S = 0.5
_PERIOD_S = 0.1


async def watch_lag(
    part: str, recorders: Iterable[Recorder], probe: Callable[[], Awaitable[None]] | None = None
) -> None:
    """Without `probe` it watches this process; with it, whatever has to answer that."""
    while True:
        due = trio.current_time() + _PERIOD_S
        await trio.sleep_until(due)
        if probe:
            due = trio.current_time()
            await probe()
        behind = trio.current_time() - due
        if behind > TOLERATED_S:
            for recorder in recorders:
                recorder.add(LabLagged(recorder.now(), part, round(behind, 3)))
