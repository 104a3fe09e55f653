"""One time for a run, in every process and on every host: the master's monotonic clock."""

import math
import time
from collections.abc import Callable

# A worker's distance adds to the scenario's own round trip, and half of it may be clock error.
FARTHEST_S = 0.05
# Quartz is good to a ten-thousandth. Beyond this, the devices' own timers are off too.
_MOST_DRIFT = 0.001


class RunClock:
    """Seconds since the runs started. The monotonic clock is the same in a host's processes."""

    def __init__(self) -> None:
        self.epoch = time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self.epoch

    def start(self, epoch: float) -> None:
        self.epoch = epoch

    def doubts(self) -> list[str]:
        return []


class WorkerClock(RunClock):
    """A worker's estimate of the master's clock.

    The master reads its clock between a question and its answer, which bounds the offset. The
    quickest exchange before the start sets the offset. After that it moves only when an exchange
    proves it wrong, so a slow answer cannot bend it.
    """

    def __init__(self, own: Callable[[], float] = time.monotonic) -> None:
        self.epoch = 0.0
        self.offset = 0.0  # the master's clock less this host's
        self.round_trip = math.inf  # the quickest
        self._own = own
        self._at_start: tuple[float, float] | None = None  # the offset, and its round trip
        self._worst_drift = 0.0
        self._latest = -math.inf

    def now(self) -> float:
        # It stands still for a moment where a correction would take it back.
        self._latest = max(self._latest, self._own() + self.offset - self.epoch)
        return self._latest

    def start(self, epoch: float) -> None:
        self.epoch, self._latest = epoch, -math.inf
        self._at_start = self.offset, self.round_trip

    def compare(self, asked_at: float, masters: float) -> None:
        """Corrects the offset by an answer that has just come. `asked_at` is this host's."""
        least, most = masters - self._own(), masters - asked_at
        if self._at_start is None and most - least < self.round_trip:
            self.offset = (least + most) / 2
        self.offset = min(max(self.offset, least), most)
        self.round_trip = min(self.round_trip, most - least)
        if self._at_start:
            drift = abs(self.offset - self._at_start[0])
            if drift > FARTHEST_S + self._at_start[1] + _MOST_DRIFT * (masters - self.epoch):
                self._worst_drift = max(self._worst_drift, drift)

    def doubts(self) -> list[str]:
        found = []
        if self.round_trip > FARTHEST_S:
            found.append(
                f"is {self.round_trip * 1000:.0f} ms from the master and back, which adds to "
                f"every time measured; use one within {FARTHEST_S * 1000:.0f} ms"
            )
        if self._worst_drift:
            found.append(
                f"has a clock that moved {self._worst_drift:.2f} s against the master's during "
                "the run, so its devices' timers were off"
            )
        return found
