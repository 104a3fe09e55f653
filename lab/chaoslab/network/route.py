"""The way from a device to the gateway, as faults see it. Each engine has its own kind."""

from abc import ABC, abstractmethod
from dataclasses import replace
from random import Random

from chaoslab.network.impact import Impact
from chaoslab.network.link import Link
from chaoslab.network.path import Conditions, Path
from chaoslab.network.settings import Network
from chaoslab.network.tcp.connection import TcpOptions
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.streams import Sink

CHROME_KEEP_ALIVE_S = 45.0


class Route(ABC):
    """Faults may overlap, so each kind is counted or stacked here."""

    relay: str | None = None  # the program that carries the bytes, if any

    def __init__(
        self, scheduler: Scheduler, random: Random, network: Network, *, web: bool
    ) -> None:
        self._usual = Conditions(network.rtt, network.loss, network.bandwidth, network.loss_burst)
        self._changes: list[dict[str, float]] = []
        self._offline = 0
        path = Path(scheduler, random, self._usual, relayed=self.relay is not None)
        options = TcpOptions(network.tls, network.nat_idle, CHROME_KEEP_ALIVE_S if web else None)
        self.link = Link(path, options, self._dial)

    @property
    def injector(self) -> str:
        """The part that makes black holes and latency on this route."""
        return self.relay or "link"

    async def change(self, changes: dict[str, float]) -> None:
        self._changes.append(changes)
        await self._apply_changes()

    async def change_back(self, changes: dict[str, float]) -> None:
        self._changes = [other for other in self._changes if other is not changes]
        await self._apply_changes()

    def set_offline(self, offline: bool) -> None:
        self._offline += 1 if offline else -1
        self.link.path.offline = self._offline > 0

    async def silence_connections(self, impact: Impact) -> None:
        self.link.silence_connections(impact)
        await self._black_hole_relay()

    async def abort_connections(self) -> None:
        # The app hears of it last, so that it cannot react before the fault is on record.
        await self._black_hole_relay()
        self.link.abort_connections()

    async def _apply_changes(self) -> None:
        conditions = self._usual
        for changes in self._changes:
            conditions = replace(conditions, **changes)
        self.link.path.conditions = conditions
        await self._update_relay()

    @abstractmethod
    def _dial(self, device: Sink) -> Sink:
        """Open the far side of a connection whose handshake has got through."""

    @abstractmethod
    async def _update_relay(self) -> None:
        """Bring the relay into line with the conditions."""

    @abstractmethod
    async def _black_hole_relay(self) -> None:
        """Silence what the relay carries now, and leave the way open for new connections."""
