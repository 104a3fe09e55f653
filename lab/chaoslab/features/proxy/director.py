"""Fires faults: the scenario's on time, and those of the keyboard and control URL on demand."""

import math
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import cast

import trio

from chaoslab.config.times import write_time
from chaoslab.faults.model import Anchor, Fault, Injection
from chaoslab.features.proxy.journal import Journal
from chaoslab.gateway.gateway import Gateway
from chaoslab.interfaces import Device, System
from chaoslab.network.exposure import AppRequest, ExposureTracker
from chaoslab.network.route import DeviceRoute
from chaoslab.scenario.describe import describe_fault
from chaoslab_reports.proxy import history as h


@dataclass(frozen=True)
class _RealDevice:
    """As much of a Device as the network's faults use."""

    route: DeviceRoute

    def signal_return(self) -> None:
        """A proxy cannot make the system tell the app that it is online again."""


@dataclass(eq=False)
class Shot:
    fault: Fault
    at: float
    lasts: float | None
    fired_by: str
    dated: float | None = None  # as the request that set it off, which waits for it
    record: h.Fault | None = None  # once it has taken hold
    settled: trio.Event = field(default_factory=trio.Event)
    over: trio.Event = field(default_factory=trio.Event)
    touched: list[int] = field(default_factory=list)  # indexes of requests
    exposure: ExposureTracker = field(init=False)

    def __post_init__(self) -> None:
        self.exposure = ExposureTracker(self._touch, self._touch)

    def _touch(self, exchange: AppRequest | None) -> None:
        if exchange:
            self.touched.append(int(exchange.operation))


class Director:
    def __init__(
        self, route: DeviceRoute, gateway: Gateway, journal: Journal, nursery: trio.Nursery
    ) -> None:
        self._device = cast(Device, _RealDevice(route))
        self._site = cast(System, SimpleNamespace(gateway=gateway))
        self._journal = journal
        self._nursery = nursery
        self._armed: list[Shot] = []
        self._playing: list[Shot] = []

    @property
    def in_force(self) -> list[Shot]:
        return [shot for shot in self._playing if shot.record]

    @property
    def unfired(self) -> list[str]:
        shots = (shot for shot in (*self._playing, *self._armed) if not shot.record)
        return [describe_fault(shot.fault) for shot in shots if not shot.fault.type.by_hand]

    def arm(self, shot: Shot) -> None:
        """Its time counts from the next time that its anchor is reached."""
        self._armed.append(shot)

    def reach(self, anchor: Anchor | None, at: float) -> None:
        """None is any request."""
        last_at: dict[float, Shot] = {}
        for shot in [shot for shot in self._armed if shot.fault.after == anchor]:
            self._armed.remove(shot)
            shot.dated = None if shot.at else at
            self.fire(shot, last_at.get(shot.at))
            last_at[shot.at] = shot

    def fire(self, shot: Shot, behind: Shot | None = None) -> None:
        """Faults of one instant take hold in the file's order, each `behind` the last."""
        self._playing.append(shot)
        self._nursery.start_soon(self._play, shot, behind)

    async def settled(self) -> None:
        """Until the faults that are due at once have taken hold."""
        for shot in [shot for shot in self._playing if not (shot.at or shot.settled.is_set())]:
            await shot.settled.wait()

    async def heal(self, shots: list[Shot]) -> None:
        for shot in shots:
            shot.exposure.lasting.cancel()
        for shot in shots:
            await shot.over.wait()

    async def _play(self, shot: Shot, behind: Shot | None) -> None:
        await trio.sleep(shot.at)
        if behind:
            await behind.settled.wait()
        if action := shot.fault.type.by_hand:
            long = f", for {write_time(shot.lasts)}" if shot.lasts else ""
            self._journal.say("fault", f"your turn ({shot.fault.kind}): {action}{long}")
            now, lasts = self._journal.now(), shot.lasts
            for_good = lasts is None and not shot.fault.type.heals_itself
            self._journal.history.away.append((now, None if for_good else now + (lasts or 0)))
        else:
            await self._hold(shot)
        self._playing.remove(shot)
        shot.settled.set()
        shot.over.set()

    async def _hold(self, shot: Shot) -> None:
        fault, journal = shot.fault, self._journal
        name = ", ".join([fault.kind, *fault.options.details()])
        async with self._injection(fault, shot.exposure) as effect:
            at = journal.now() if shot.dated is None else shot.dated
            shot.record = record = h.Fault(
                at,
                fault.kind,
                name,
                shot.fired_by,
                not fault.type.is_instant,
                effect.cuts_off,
                touched=shot.touched,
            )
            journal.history.faults.append(record)
            long = f" for {write_time(shot.lasts)}" if shot.lasts else " until it is healed"
            if (until := fault.options.until()) and not shot.lasts:
                long = f" until {until}"
            journal.say("fault", f"{name}{long * (not fault.type.is_instant)} ({shot.fired_by})")
            shot.settled.set()
            if fault.type.is_instant:
                return
            # Only the wait is cancelled: an injection undoes itself on a normal exit.
            with shot.exposure.lasting:
                await trio.sleep(math.inf if shot.lasts is None else shot.lasts)
        record.ended_at = journal.now()
        idle = fault.type.traits.discards_answers and not shot.touched
        journal.say(
            "fault", f"{fault.kind} is over" + "; it discarded no answer about a job" * idle
        )

    def _injection(self, fault: Fault, exposure: ExposureTracker) -> Injection:
        return fault.inject(self._site if fault.type.hits.is_shared else self._device, exposure)
