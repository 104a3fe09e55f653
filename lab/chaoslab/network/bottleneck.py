"""One direction of a link with limited bandwidth: packets leave in turn, at the present rate."""

from collections import deque
from collections.abc import Callable

from chaoslab.runtime.scheduler import Scheduler, Timer


class Bottleneck:
    """The queue drops nothing, like the deep buffers of a mobile network."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._rate: float | None = None
        self._waiting: deque[tuple[float, Callable[[], None]]] = deque()  # bits left, and then what
        self._began_at = 0.0
        self._timer = Timer()

    def send(self, size: int, then: Callable[[], None]) -> None:
        self._waiting.append((size * 8, then))
        if len(self._waiting) == 1:
            self._serve()

    def set_rate(self, rate: float | None) -> None:
        """What is queued goes on at the new rate, so a slow spell ends when it ends."""
        if self._waiting and self._rate:
            bits, then = self._waiting[0]
            sent = (self._scheduler.now() - self._began_at) * self._rate
            self._waiting[0] = max(0.0, bits - sent), then
        self._rate = rate
        self._timer.cancel()
        self._serve()

    def _serve(self) -> None:
        while self._waiting and not self._rate:
            self._waiting.popleft()[1]()
        if self._waiting and self._rate:
            self._began_at = self._scheduler.now()
            self._timer = self._scheduler.after(self._waiting[0][0] / self._rate, self._sent)

    def _sent(self) -> None:
        self._waiting.popleft()[1]()
        self._serve()
