"""What happens to a single packet between a device and the gateway."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from chaoslab.network.bottleneck import Bottleneck
from chaoslab.network.impact import Impact
from chaoslab.network.loss import GilbertLoss
from chaoslab.network.radio import Meter
from chaoslab.runtime.scheduler import Scheduler

HEADER_BYTES = 52  # IPv4, and TCP with timestamps


@dataclass(frozen=True)
class Conditions:
    rtt: float
    loss: float = 0.0
    bandwidth: float | None = None  # bits a second, each way
    loss_burst: float | None = None  # the mean length of a bad spell; None is independent loss


class Path:
    """With `relayed`, something else (Toxiproxy) gives the stream's bytes their latency, and the
    path adds only what that cannot: handshakes, the waits after a loss, and shared bandwidth.
    """

    def __init__(
        self, scheduler: Scheduler, random: Random, conditions: Conditions, *, relayed: bool = False
    ) -> None:
        self.scheduler = scheduler
        self.relayed = relayed
        self.offline = False
        self.changed_by: list[Impact] = []  # the faults that set the conditions now
        self.losing_responses: list[Impact] = []
        self.meter = Meter(scheduler.now)
        self.random = random
        self._bottlenecks = {True: Bottleneck(scheduler), False: Bottleneck(scheduler)}
        self._spells: GilbertLoss | None = None
        self._conditions = Conditions(conditions.rtt)
        self.conditions = conditions

    @property
    def conditions(self) -> Conditions:
        return self._conditions

    @conditions.setter
    def conditions(self, conditions: Conditions) -> None:
        loss, burst = conditions.loss, conditions.loss_burst
        if (loss, burst) != (self._conditions.loss, self._conditions.loss_burst):
            self._spells = GilbertLoss(self.random, loss, burst) if burst and 0 < loss < 1 else None
        self._conditions = conditions
        for bottleneck in self._bottlenecks.values():
            bottleneck.set_rate(conditions.bandwidth)

    def carry(self, up: bool, payload: int, trips: float, arrive: Callable[[], None]) -> None:
        """Lose the packet, or deliver it after its turn on the wire and `trips` round trips."""
        if self.offline:
            return
        size = payload + HEADER_BYTES
        if self._conditions.bandwidth:
            self._bottlenecks[up].send(size, partial(self._travel, up, size, trips, arrive))
        else:
            self._travel(up, size, trips, arrive)

    def _travel(self, up: bool, size: int, trips: float, arrive: Callable[[], None]) -> None:
        if up:
            self.meter.count(size, up=True)
        conditions = self._conditions
        if self._spells is None:
            if self.random.random() >= conditions.loss and not self.offline:
                self.scheduler.after(trips * conditions.rtt, arrive)
        elif not self.offline:
            # The radio is at the device: a packet meets it first going up, and last coming down.
            # That is also the one place where a relayed packet is at its true time.
            if not up:
                self.scheduler.after(
                    trips * conditions.rtt, partial(self._land, self._spells, arrive)
                )
            elif not self._spells.is_bad(self.scheduler.now()):
                self.scheduler.after(trips * conditions.rtt, arrive)

    def _land(self, spells: GilbertLoss, arrive: Callable[[], None]) -> None:
        if not spells.is_bad(self.scheduler.now()):
            arrive()
