"""The rate limiter for the lab's own questions to a target."""

import trio

MOST_REQUESTS_PER_S = 50

# Between questions, once a rate limit is known: at first, at the least and at the most.
_FIRST_GAP_S, _LEAST_GAP_S, _MOST_GAP_S = 0.5, 0.25, 2.0
_EASING = 0.95


class Pace:
    """Shared by all who ask, so that the lab is a bounded load, and leaves the apps their share."""

    def __init__(self) -> None:
        self.was_limited = False
        self._gap = 1 / MOST_REQUESTS_PER_S
        self._free_at = self._held_until = 0.0
        self._queue = trio.StrictFIFOLock()

    @property
    def held_for(self) -> float:
        """How much longer the target has asked to be left alone."""
        return max(0.0, self._held_until - trio.current_time())

    async def wait(self) -> None:
        """For this question's turn."""
        async with self._queue:
            while True:
                await trio.sleep_until(max(self._free_at, self._held_until))
                if not self.held_for:  # or a refusal came meanwhile
                    break
            self._free_at = trio.current_time() + self._gap
            if self.was_limited:
                self._gap = max(_LEAST_GAP_S, self._gap * _EASING)

    def limited(self, seconds: float) -> None:
        """The target has said to slow down, and to wait that long first."""
        # Refusals that were on their way together are one piece of news.
        if not self.held_for:
            self._gap = min(max(2 * self._gap, _FIRST_GAP_S), _MOST_GAP_S)
        self.was_limited = True
        self._held_until = max(self._held_until, trio.current_time() + max(seconds, self._gap))
