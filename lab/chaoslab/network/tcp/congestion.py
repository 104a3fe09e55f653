"""What paces a TCP sender, as in Linux: cubic's window, and the estimate of the round trip."""

import math

MIN_MARGIN_S = 0.2
MAX_TIMEOUT_S = 120.0
FIRST_WINDOW = 10
MAX_WINDOW = 256
CUBIC_BETA = 0.7
CUBIC_C = 0.4
CUBIC_ALPHA = 3 * (1 - CUBIC_BETA) / (1 + CUBIC_BETA)  # segments a round trip, to match Reno


class CongestionWindow:
    """How many segments may be in flight."""

    __slots__ = (
        "_credit", "_curve_base", "_curve_began", "_delivered", "_filled", "_most_used", "_peak",
        "_reno", "_round_ends", "_size_before", "_threshold_before", "sent", "size", "threshold",
    )  # fmt: skip

    def __init__(self, size: int) -> None:
        self.size = size
        self.threshold = MAX_WINDOW
        self._credit = 0  # segments delivered since it last grew
        self._peak = self._curve_base = 0
        self._curve_began: float | None = None
        self._reno = 0.0
        self._size_before, self._threshold_before = size, self.threshold  # the last cut
        self._delivered = self.sent = 0  # since the last cut
        self._most_used = self._round_ends = 0
        self._filled = False

    def note_use(self, outstanding: int, filled: bool, acked: int, sent: int) -> None:
        """Notes how full it is, since one that is not used does not grow [tcp_cwnd_validate]."""
        busier = not self._filled and outstanding > self._most_used
        if acked >= self._round_ends or filled or busier:
            self._most_used, self._filled, self._round_ends = outstanding, filled, sent

    def grow(self, delivered: int, now: float, rtt: float) -> None:
        if self.size < self.threshold:
            if not (self._filled or self.size < 2 * self._most_used):
                return
            step = min(delivered, self.threshold - self.size)
            self.size, delivered = self.size + step, delivered - step
        elif not self._filled:
            return
        if delivered:
            self._credit += delivered
            if self._credit * self._cubic_rate(delivered, now, rtt) >= 1:
                self.size, self._credit = min(self.size + 1, MAX_WINDOW), 0

    def _cubic_rate(self, delivered: int, now: float, rtt: float) -> float:
        """Segments to add for each one delivered [bictcp_update]."""
        if self._curve_began is None:
            self._curve_began, self._curve_base, self._reno = now, self.size, self.size
        top = max(self._peak, self._curve_base)
        past_top = now + rtt - self._curve_began - math.cbrt((top - self._curve_base) / CUBIC_C)
        self._reno += CUBIC_ALPHA * delivered / self.size
        target = max(int(top + CUBIC_C * past_top**3), int(self._reno))
        # Linux's bounds: a half at most, and a twentieth at least while no peak is known.
        return min(max((target - self.size) / self.size, 0.0 if self._peak else 0.05), 0.5)

    def cut(self) -> None:
        self._size_before = self.size
        self._threshold_before = max(self.threshold, self.size * 3 // 4)
        self.threshold = max(2, int(self.size * CUBIC_BETA))
        self._peak = int(self.size * (1 + CUBIC_BETA) / 2) if self.size < self._peak else self.size
        self._curve_began = None
        self._credit = self._delivered = self.sent = 0

    def collapse(self) -> None:
        self.size, self._peak, self._curve_began = 1, 0, None

    def undo_cut(self) -> None:
        self.size = max(self.size, self._size_before)
        self.threshold = max(self.threshold, self._threshold_before)

    def ease_down(self, delivered: int, in_flight: int, going_well: bool) -> None:
        """Sizes it while recovering, to send in proportion to arrivals [tcp_cwnd_reduction]."""
        self._delivered += delivered
        if in_flight > self.threshold:
            room = math.ceil(self._delivered * self.threshold / self._size_before) - self.sent
        else:
            room = max(self._delivered - self.sent, delivered) + going_well
            room = min(room, self.threshold - in_flight)
        self.size = in_flight + max(room, 0 if self.sent else 1)

    def rest(self, idle: float, now: float, timeout: float) -> None:
        """Allows for idle time: the curve stood still; each timeout halves [tcp_cwnd_restart]."""
        if self._curve_began is not None:
            self._curve_began = min(self._curve_began + idle, now)
        if self.size > FIRST_WINDOW and idle > timeout:
            self.threshold = max(self.threshold, self.size * 3 // 4)
            self.size = max(self.size >> int(idle / timeout), FIRST_WINDOW)


class RttEstimator:
    """The round trip, and a timeout that rises at once and falls slowly [tcp_rtt_estimator]."""

    __slots__ = (
        "_deviation", "_margin", "_round_ends", "_round_margin", "least", "smoothed", "timeout",
    )  # fmt: skip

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
        """Doubles the timeout, until the next sample."""
        self.timeout = min(2 * self.timeout, MAX_TIMEOUT_S)
