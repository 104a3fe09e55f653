"""What happens to a single packet between a device and the gateway."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from chaoslab.agenda import Agenda

HEADER_BYTES = 52  # IPv4, and TCP with timestamps


@dataclass(frozen=True)
class Conditions:
    rtt: float
    loss: float = 0.0
    bandwidth: float | None = None  # bits a second, each way


class Path:
    """With `relayed`, something else (Toxiproxy) gives the stream's bytes their latency and
    bandwidth, and the path adds only what that cannot: handshakes, and the waits after a loss.
    """

    def __init__(
        self, agenda: Agenda, random: Random, conditions: Conditions, *, relayed: bool = False
    ) -> None:
        self.agenda = agenda
        self.conditions = conditions
        self.relayed = relayed
        self.offline = False
        self.device_bytes = 0
        self._random = random
        self._free_at = {True: 0.0, False: 0.0}

    def carry(
        self, up: bool, payload: int, trips: float, arrive: Callable[[], None], *, relayed: bool
    ) -> None:
        """Lose the packet, or deliver it after `trips` round trips and its turn on the wire."""
        if self.offline:
            return
        size = payload + HEADER_BYTES
        conditions = self.conditions
        lost = self._random.random() < conditions.loss
        delay = trips * conditions.rtt
        if conditions.bandwidth and not relayed:
            now = self.agenda.now()
            self._free_at[up] = max(now, self._free_at[up]) + size * 8 / conditions.bandwidth
            delay += self._free_at[up] - now
        if up:
            self.device_bytes += size
        if not lost:
            self.agenda.after(delay, arrive)
