"""Where the parts of the lab write what they observe in one run."""

from collections.abc import Callable

import trio

from chaoslab.runtime.timers import Waiter
from chaoslab_reports.history.events import Event


class Recorder:
    """A run's clock and history. Events gather in `events`, unless a `keep` takes them."""

    def __init__(
        self, clock: Callable[[], float], keep: Callable[[Event], None] | None = None
    ) -> None:
        self._clock = clock
        self.events: list[Event] = []
        self._keep = keep or self.events.append
        self.stopped = False

    def now(self) -> float:
        return round(self._clock(), 6)

    async def sleep_until(self, at: float) -> None:
        if (seconds := at - self._clock()) > 0:
            await Waiter().wait_until(trio.current_time() + seconds)
        else:
            await trio.lowlevel.checkpoint()

    def note_lateness(self, due: float) -> None:
        """Notes that a fault due then has just begun or ended. On a virtual clock, none is late."""

    def add(self, event: Event) -> None:
        # Tearing a run down closes connections and cancels requests, and none of that is data.
        if not self.stopped:
            self._keep(event)
