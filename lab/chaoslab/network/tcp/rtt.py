"""Linux's estimate of the round trip, and the timeout that follows from it."""

MIN_MARGIN_S = 0.2
MAX_TIMEOUT_S = 120.0


class RoundTrip:
    """The estimate behind the timeout [tcp_rtt_estimator]. It rises at once and falls slowly."""

    def __init__(self, sample: float) -> None:
        self.smoothed = self.least = sample
        self._deviation = sample / 2
        self._margin = self._round_margin = max(2 * sample, MIN_MARGIN_S)
        self._round_ends = 0
        self.timeout = min(sample + self._margin, MAX_TIMEOUT_S)

    def add(self, sample: float, acked: int, sent: int) -> None:
        if sample < self.least:
            self.least = sample
        error = sample - self.smoothed
        self.smoothed += error / 8
        change = abs(error) - self._deviation
        self._deviation += change / (32 if error < 0 < change else 4)
        if 4 * self._deviation > self._round_margin:
            self._round_margin = 4 * self._deviation
            self._margin = max(self._margin, self._round_margin)
        if acked > self._round_ends:
            self._margin -= (self._margin - self._round_margin) / 4
            self._round_ends, self._round_margin = sent, MIN_MARGIN_S
        self.timeout = min(self.smoothed + self._margin, MAX_TIMEOUT_S)

    def back_off(self) -> None:
        """It stays doubled until the next sample."""
        self.timeout = min(2 * self.timeout, MAX_TIMEOUT_S)
