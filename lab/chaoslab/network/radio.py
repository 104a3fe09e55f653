"""A device's traffic, and the energy that a model of its radio would spend on it."""

import math

from chaoslab.network.settings import Radio

TRANSFER_S = 0.1  # a packet keeps the radio at transfer power this long, and the tail follows


class RadioMeter:
    """Counts one device's bytes, and the time that its radio spends in each state."""

    __slots__ = (
        "_bytes_down", "_bytes_up", "_last_at", "_tail_s", "_transfer_s", "_wakes", "radio",
    )  # fmt: skip

    def __init__(self) -> None:
        self.radio = Radio()
        self._bytes_up = self._bytes_down = 0
        self._last_at = -math.inf
        self._wakes = 0
        self._transfer_s = self._tail_s = 0.0

    @property
    def bytes(self) -> int:
        return self._bytes_up + self._bytes_down

    def count(self, size: int, now: float, *, up: bool) -> None:
        """Counts a packet. It pays for a whole tail; the next takes back what it cuts short."""
        if up:
            self._bytes_up += size
        else:
            self._bytes_down += size
        if (gap := now - self._last_at) > 0:
            self._last_at, tail = now, self.radio.tail
            if gap <= TRANSFER_S:
                self._transfer_s += gap
            else:
                self._wakes += gap > TRANSFER_S + tail
                self._transfer_s += TRANSFER_S
                self._tail_s += min(gap - TRANSFER_S, tail)

    def joules(self) -> float:
        radio = self.radio
        # A watt for each Mbit/s is a joule for each Mbit.
        per_megabit = self._bytes_up * radio.up_power + self._bytes_down * radio.down_power
        return (
            self._wakes * radio.wake * radio.wake_power
            + self._transfer_s * radio.transfer_power
            + self._tail_s * radio.tail_power
            + per_megabit * 8 / 1e6
        )
