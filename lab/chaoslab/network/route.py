"""The way from a device to the gateway, as faults see it: a link, and perhaps a relay beyond it."""

from dataclasses import replace
from random import Random

from chaoslab.network.exposure import ExposureTracker
from chaoslab.network.link import Link
from chaoslab.network.path import Conditions, PacketPath
from chaoslab.network.settings import Network
from chaoslab.network.tcp.connection import TcpOptions
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.streams import Dial
from chaoslab_clients.stacks import Stack


class Relay:
    """What carries bytes from the far end of a link to the gateway. This one adds nothing."""

    program: str | None = None  # if one carries them, it makes the latency and the black holes

    def __init__(self, dial: Dial) -> None:
        self.dial = dial

    async def follow(self, conditions: Conditions) -> None:
        """Comes into line with the link's conditions."""

    async def black_hole(self) -> None:
        """Silences what it carries now, and leaves the way open for new connections."""

    # The link enacts the rest. A relay whose connections bypass the link has to do more.

    async def forget(self, *, resets: bool) -> None:
        """A NAT forgets what it carries now, and perhaps answers its next packet with a reset."""
        await self.black_hole()

    async def abort(self) -> None:
        """What it carries now fails on the device, and the other end hears nothing."""
        await self.black_hole()

    async def set_offline(self, offline: bool) -> None:
        """The device loses its network, or has it again."""


class DeviceRoute:
    """One device's link and relay. Faults may overlap, so each kind is counted or stacked here."""

    __slots__ = ("_changes", "_offline", "_relay", "_usual", "link")

    def __init__(
        self, scheduler: Scheduler, random: Random, network: Network, relay: Relay, stack: Stack
    ) -> None:
        self._usual = Conditions(network.rtt, network.loss, network.bandwidth, network.loss_burst)
        self._relay = relay
        self._changes: list[dict[str, float]] = []
        self._offline = 0
        path = PacketPath(scheduler, random, self._usual, relayed=relay.program is not None)
        options = TcpOptions(network.tls, network.nat_idle, stack.keep_alive)
        self.link = Link(path, options, relay.dial)

    @property
    def injector(self) -> str:
        """The part that makes black holes and latency on this route."""
        return self._relay.program or "link"

    @property
    def both_injectors(self) -> str:
        """The parts that make a fault of which the link does some, even beside a relay."""
        return f"{self._relay.program} and link" if self._relay.program else "link"

    async def change(self, changes: dict[str, float]) -> None:
        self._changes.append(changes)
        await self._apply_changes()

    async def change_back(self, changes: dict[str, float]) -> None:
        self._changes = [other for other in self._changes if other is not changes]
        await self._apply_changes()

    async def set_offline(self, offline: bool) -> None:
        self._offline += 1 if offline else -1
        self.link.path.offline = self._offline > 0
        await self._relay.set_offline(self.link.path.offline)

    async def silence_connections(self, exposure: ExposureTracker, *, resets: bool = False) -> None:
        # The link sends any reset: Toxiproxy has none of the keep-alives that draw one.
        self.link.silence_connections(exposure, resets=resets)
        await self._relay.forget(resets=resets)

    async def strand_connections(self, exposure: ExposureTracker) -> None:
        self.link.strand_connections(exposure)
        await self._relay.black_hole()

    async def abort_connections(self) -> None:
        # The app hears of it last, so that it cannot react before the fault is on record.
        await self._relay.abort()
        self.link.abort_connections()

    async def _apply_changes(self) -> None:
        conditions = self._usual
        for changes in self._changes:
            conditions = replace(conditions, **changes)
        self.link.path.conditions = conditions
        await self._relay.follow(conditions)
