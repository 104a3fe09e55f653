"""Loss in bursts: a radio that is either good, and loses nothing, or bad, and loses everything."""

import math
from random import Random


class GilbertLoss:
    """Both kinds have exponential lengths. Bad ones last `burst` s on average, and fill `loss` of
    the time, which must be under 1.
    """

    def __init__(self, random: Random, loss: float, burst: float) -> None:
        self._random = random
        self._loss = loss
        self._memory_s = burst * (1 - loss)  # one over the sum of the two rates of change
        self._bad = False
        self._seen_at = -math.inf

    def is_bad(self, now: float) -> bool:
        """Drawn from the last state seen, so that the spells of an idle hour cost nothing."""
        remembered = math.exp((self._seen_at - now) / self._memory_s)
        self._bad = self._random.random() < self._loss + (self._bad - self._loss) * remembered
        self._seen_at = now
        return self._bad
