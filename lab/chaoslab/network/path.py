"""What happens to a single packet between a device and the gateway: queueing, loss and delay."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from chaoslab.network.exposure import ExposureTracker
from chaoslab.network.radio import RadioMeter
from chaoslab.runtime.scheduler import Scheduler, Timer

HEADER_BYTES = 52  # IPv4, and TCP with timestamps

_Then = Callable[[], None]


@dataclass(frozen=True, slots=True)
class Conditions:
    """How good a path is at one time."""

    rtt: float
    loss: float = 0.0
    bandwidth: float | None = None  # bits a second, each way
    loss_burst: float | None = None  # the mean length of a bad spell; None is independent loss


class _Bottleneck:
    """One direction of a path with limited bandwidth: packets leave in turn, at the present rate.

    The queue drops nothing, like the deep buffers of a mobile network.
    """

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
        """Changes the rate, also for what is queued, so that a slow spell ends when it ends."""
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


class GilbertLoss:
    """Loss in bursts: a radio that is either good, and loses nothing, or bad, and loses everything.

    Both spells have exponential lengths. Bad ones last `burst` s on average, and fill `loss` of
    the time, which must be under 1.
    """

    def __init__(self, random: Random, loss: float, burst: float) -> None:
        self._random = random
        self._loss = loss
        self._memory_s = burst * (1 - loss)  # one over the sum of the two rates of change
        self._bad = False
        self._seen_at = -math.inf

    def is_bad(self, now: float) -> bool:
        """Draws the state from the last one seen, so that an idle hour's spells cost nothing."""
        remembered = math.exp((self._seen_at - now) / self._memory_s)
        self._bad = self._random.random() < self._loss + (self._bad - self._loss) * remembered
        self._seen_at = now
        return self._bad


class PacketPath:
    """Carries one device's packets, both ways.

    With `relayed`, something else (Toxiproxy) gives the stream's bytes their latency, and the
    path adds only what that cannot: handshakes, the waits after a loss, and shared bandwidth.
    """

    def __init__(
        self, scheduler: Scheduler, random: Random, conditions: Conditions, *, relayed: bool = False
    ) -> None:
        self.scheduler = scheduler
        self.relayed = relayed
        self.offline = False
        self.changed_by: list[ExposureTracker] = []  # the faults that set the conditions now
        self.losing_responses: list[ExposureTracker] = []
        self.meter = RadioMeter()
        self._random = random
        self._draws_owed = 0  # by packets that could not be lost
        self._bottlenecks: dict[bool, _Bottleneck] = {}  # up and down, once there is a limit
        self._bursts: GilbertLoss | None = None
        self._conditions = Conditions(conditions.rtt)
        self.conditions = conditions

    @property
    def conditions(self) -> Conditions:
        return self._conditions

    @conditions.setter
    def conditions(self, conditions: Conditions) -> None:
        loss, burst = conditions.loss, conditions.loss_burst
        if (loss, burst) != (self._conditions.loss, self._conditions.loss_burst):
            random = self._random
            self._bursts = GilbertLoss(random, loss, burst) if burst and 0 < loss < 1 else None
        while loss and self._draws_owed:
            self._draws_owed -= 1
            self._random.random()
        self._conditions = conditions
        if conditions.bandwidth and not self._bottlenecks:
            self._bottlenecks = {up: _Bottleneck(self.scheduler) for up in (True, False)}
        for bottleneck in self._bottlenecks.values():
            bottleneck.set_rate(conditions.bandwidth)

    def carry(
        self, up: bool, payload: int, trips: float, arrive: _Then, lost: _Then = lambda: None
    ) -> None:
        """Loses the packet, or delivers it after its turn on the wire and `trips` round trips."""
        if self.offline:
            lost()
            return
        size = payload + HEADER_BYTES
        if self._conditions.bandwidth:
            self._bottlenecks[up].send(size, partial(self._travel, up, size, trips, arrive, lost))
        else:
            self._travel(up, size, trips, arrive, lost)

    def _travel(self, up: bool, size: int, trips: float, arrive: _Then, lost: _Then) -> None:
        now, conditions, bursts = self.scheduler.now(), self._conditions, self._bursts
        if up:
            self.meter.count(size, now, up=True)
        if not conditions.loss:
            # Each packet has a draw, but a path that never loses one needs no generator.
            self._draws_owed += 1
            is_lost = self.offline
        elif bursts is None:
            is_lost = self._random.random() < conditions.loss or self.offline
        elif up:
            is_lost = self.offline or bursts.is_bad(now)
        else:
            # The radio is at the device: a packet meets it first going up, and last coming down.
            # That is also the one place where a relayed packet is at its true time.
            is_lost, arrive = self.offline, partial(self._land, bursts, arrive, lost)
        if is_lost:
            lost()
        else:
            self.scheduler.at(now + trips * conditions.rtt, arrive)

    def _land(self, bursts: GilbertLoss, arrive: _Then, lost: _Then) -> None:
        (lost if bursts.is_bad(self.scheduler.now()) else arrive)()
