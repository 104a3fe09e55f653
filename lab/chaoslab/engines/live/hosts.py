"""The devices' processes as the engine sees them: the one on this machine, or one a worker."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
import trio

from chaoslab.engines.live.channel import (
    Assignment,
    Channel,
    Finished,
    Message,
    Reached,
    Ready,
    Setup,
    Spawned,
    Start,
    Stop,
    TimeAsked,
    TimeTold,
)
from chaoslab.engines.wiring import Standing
from chaoslab.errors import LabError

_SILENT_AT_FIRST_S = 120  # its programs are starting
_SILENT_S = 15
_LEAD_S = 0.3  # for word of the start to reach every process


class WorkerLost(LabError):
    """A worker died or fell silent before it had returned its events."""


@dataclass
class _Host:
    name: str  # empty for this machine
    channel: Channel
    users: int = 0
    runs_finished: int = 0
    standings: dict[int, Standing] = field(default_factory=dict)  # by run


def split(sizes: Sequence[int], users: Sequence[int]) -> list[list[list[int]]]:
    """Shares each run's devices among the hosts. Runs meet alike hosts, so that they compare."""
    devices = iter(
        sorted((device, run) for run, size in enumerate(sizes) for device in range(size))
    )
    shards: list[list[list[int]]] = [[[] for _ in sizes] for _ in users]
    for shard, count in zip(shards, users, strict=True):
        for _ in range(count):
            device, run = next(devices)
            shard[run].append(device)
    return shards


class Hosts:
    """Starts every host together, and gathers the events that they return."""

    def __init__(self, expected: int, assignments: list[Assignment], nursery: trio.Nursery) -> None:
        self.lags: dict[str, float] = {}
        self.all_joined = trio.Event()
        self._expected = expected
        self._assignments = assignments
        self._nursery = nursery
        self._hosts: list[_Host] = []
        self._parts = defaultdict[int, list[Finished]](list)
        self._silence_s = _SILENT_AT_FIRST_S
        self._post, self._mail = trio.open_memory_channel[Message](math.inf)

    def __len__(self) -> int:
        return len(self._hosts)

    @property
    def complete(self) -> bool:
        return self.all_joined.is_set()

    def add(self, name: str, stream: trio.SocketStream) -> None:
        self._hosts.append(_Host(name, Channel(stream)))
        self._nursery.start_soon(self._hear, self._hosts[-1], stream)
        if len(self) == self._expected:
            self.all_joined.set()

    async def start(self) -> float:
        """Starts the runs once all are ready, and gives the monotonic time at which they do."""
        await self._from_each(Spawned)
        sizes = [len(assignment.ports) for assignment in self._assignments]
        users = [host.users for host in self._hosts]
        if sum(users) != sum(sizes):
            raise LabError(f"Locust started {sum(users)} users for {sum(sizes)} devices.")
        for host, shard in zip(self._hosts, split(sizes, users), strict=True):
            await self._tell(host, Setup(self._assignments, shard))
        await self._from_each(Ready)
        self._silence_s = _SILENT_S
        epoch = time.monotonic() + _LEAD_S
        for host in self._hosts:
            await self._tell(host, Start(epoch))
        return epoch

    def standings(self, run: int) -> list[Standing]:
        return [host.standings.get(run, "busy") for host in self._hosts]

    async def stop(self, run: int) -> None:
        for host in self._hosts:
            await self._tell(host, Stop(run))

    async def next_finished(self) -> Finished:
        """The next run of which every host has returned its part."""
        parts = self._parts
        while True:
            part = await self._mail.receive()
            assert isinstance(part, Finished)
            self.lags |= part.lags
            parts[part.run].append(part)
            if len(parts[part.run]) == len(self):
                whole = parts.pop(part.run)
                events = [event for each in whole for event in each.events]
                return Finished(part.run, max(each.at for each in whole), events)

    async def _from_each(self, kind: type[Message]) -> None:
        for _ in self._hosts:
            message = await self._mail.receive()
            assert isinstance(message, kind)

    async def _tell(self, host: _Host, message: Message) -> None:
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):  # `_hear` finds out too
            await host.channel.send(message)

    async def _hear(self, host: _Host, stream: trio.SocketStream) -> None:
        try:
            await self._hear_until_lost(host)
        except trio.TooSlowError:
            how = f"was silent for {self._silence_s} s"
        except (trio.BrokenResourceError, msgspec.DecodeError):
            how = "died, or lost its connection"
        finally:
            stream.socket.close()
        if host.runs_finished < len(self._assignments):
            raise WorkerLost(f"{host.name} {how}")

    async def _hear_until_lost(self, host: _Host) -> None:
        while True:
            # On this machine, the engine sees the process itself die.
            with trio.fail_after(self._silence_s if host.name else math.inf):
                message = await host.channel.receive()
            if isinstance(message, TimeAsked):
                await host.channel.send(TimeTold(message.at, time.monotonic()))
                continue
            if isinstance(message, Reached):
                host.standings[message.run] = message.standing
                continue
            if isinstance(message, Spawned):
                host.users = message.users
            host.runs_finished += isinstance(message, Finished)
            self._post.send_nowait(message)
