"""Lets a long absence pass quickly for a server that polls while it has nothing to do.

Gradio looks at its queue a thousand times a second, so a day of that would take an hour.
"""

from collections.abc import Callable

_FREE_WAKES = 10_000  # in one silence
_GAP = 0.01  # of the silence so far
_MOST_GAP_S = 55.0  # so that a poller which waits for a certain minute still sees it
# A shorter wait is likely to be a database call's, and work is not held up in the middle. Unless
# they never end, and so are the polling itself.
_SHORT_S, _MOST_SHORT_WAITS = 0.01, 50


class Idling:
    """Puts off a server's polling, once it has been silent for so long that no job can be running.

    Short waits then end late. Long ones never do, since a scheduler may drop a clean-up that is
    late, and keys would not expire. Any message ends it. `on_first` is told when it first happens.
    """

    def __init__(self, after_s: float, now: float, on_first: Callable[[], object]) -> None:
        self._after_s = after_s
        self._on_first: Callable[[], object] | None = on_first
        self._spoke_at = now
        self._wakes = self._short_waits = 0

    def next_step(self, now: float, due: float, long_wait: float, *, spoke: bool) -> float:
        """When to step a guest again, which was stepped `now` and has a timer for `due`."""
        if spoke:
            self._spoke_at, self._wakes = now, 0
        self._wakes += 1
        silence = now - self._spoke_at
        latest = min(now + _GAP * silence, now + _MOST_GAP_S, long_wait)
        if self._wakes <= _FREE_WAKES or silence <= self._after_s or due >= latest:
            return due
        if due - now < _SHORT_S and self._short_waits < _MOST_SHORT_WAITS:
            self._short_waits += 1
            return due
        self._short_waits = 0
        if self._on_first:
            self._on_first()
            self._on_first = None
        return latest
