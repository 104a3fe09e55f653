"""How a fault on the link learns which operations it has really touched, and what befell them."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import trio

from chaoslab_reports.history.events import Stall


class AppRequest(Protocol):
    """One request or stream of an app."""

    operation: str
    route: str

    @property
    def is_open(self) -> bool:
        """Whether the app is still waiting for it."""


class ExposureTracker:
    """Reports, as it happens, each operation that one fault touches and each answer it discards."""

    def __init__(
        self,
        on_exposed: Callable[[AppRequest], None] = lambda exchange: None,
        on_discarded: Callable[[AppRequest | None], None] = lambda exchange: None,
        fault: int = 0,
    ) -> None:
        self.fault = fault  # its index, by which the gateway reports what it does in its name
        self._on_exposed = on_exposed
        self._on_discarded = on_discarded
        self._exposed: set[str] = set()
        self.discarded = 0
        self.most_discarded = math.inf
        self.lasting = trio.CancelScope()  # cancelled once it has discarded that many

    def touch(self, exchange: AppRequest | None) -> None:
        """Reports its operation as exposed, once, if the app is still waiting."""
        if exchange and exchange.operation not in self._exposed and exchange.is_open:
            self._exposed.add(exchange.operation)
            self._on_exposed(exchange)

    def discard(self, exchange: AppRequest | None) -> None:
        """Counts a discarded answer. None is that of a real app, which the lab cannot see into."""
        if exchange is None or exchange.is_open:
            self.discarded += 1
            self._on_discarded(exchange)
            if self.is_spent:
                self.lasting.cancel()

    @property
    def is_spent(self) -> bool:
        return self.discarded >= self.most_discarded


class Death(NamedTuple):
    """When a connection stopped carrying packets, unknown to the device, and by which fault."""

    at: float
    fault: int | None


class ConnectionUse:
    """What one connection is used for now, its losses, and the faults that have killed it."""

    __slots__ = ("death", "exchanges", "keeps_alive", "killed_by", "on_http1_request", "stalls")

    def __init__(self, exchange: AppRequest | None = None) -> None:
        # By stream. None is the one request at a time of HTTP/1.1, or the one that is connecting.
        self.exchanges: dict[int | None, AppRequest] = {None: exchange} if exchange else {}
        self.killed_by: list[ExposureTracker] = []
        self.death: Death | None = None
        self.stalls: list[Stall] = []  # the last ends at infinity while it lasts
        self.keeps_alive = True  # False withholds the stack's TCP keep-alives from it
        self.on_http1_request: Callable[[], None] | None = None

    def carry(self, exchange: AppRequest | None, stream: int | None = None) -> None:
        """Notes a request that goes out on the connection."""
        if stream is not None:
            self.exchanges = {key: each for key, each in self.exchanges.items() if each.is_open}
        elif self.on_http1_request:
            self.on_http1_request()
        if exchange:
            self.exchanges[stream] = exchange
            for exposure in self.killed_by:
                exposure.touch(exchange)

    def note_death(self, at: float, fault: int | None) -> None:
        self.death = self.death or Death(round(at, 6), fault)

    def note_loss(self, at: float) -> None:
        if self.stalls and (last := self.stalls[-1]).ended_at == math.inf:
            self.stalls[-1] = Stall(last.began_at, math.inf, last.packets + 1)
        else:
            self.stalls.append(Stall(at, math.inf, 1))

    def note_recovery(self, at: float) -> None:
        self.stalls[-1] = Stall(self.stalls[-1].began_at, at, self.stalls[-1].packets)

    def stalls_between(self, since: float, until: float) -> list[Stall]:
        """Those parts of its stalls, while it was alive."""
        until = min(until, self.death.at) if self.death else until
        found = []
        for stall in reversed(self.stalls):
            if stall.ended_at <= since:
                break
            began, ended = (
                round(max(stall.began_at, since), 3),
                round(min(stall.ended_at, until), 3),
            )
            if began < ended:
                found.append(Stall(began, ended, stall.packets))
        return found[::-1]

    def expose_to(self, exposure: ExposureTracker) -> None:
        """Reports all that it carries, since streams share their connection's fate."""
        for exchange in self.exchanges.values():
            exposure.touch(exchange)
