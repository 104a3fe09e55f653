"""The devices' processes as the engine sees them: the one on this machine, or one a worker."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import trio

from chaoslab.engines.live import channel as m
from chaoslab.engines.live.early_stop import Progress
from chaoslab.errors import LabError

_SILENT_AT_FIRST_S = 120  # its programs are starting
_SILENT_S = 15
_LEAD_S = 0.3  # for word of the start to reach every process


class WorkerLost(LabError):
    """A worker died or fell silent before it had returned its events."""


@dataclass
class _Host:
    name: str  # empty for this machine
    channel: m.Channel
    serve: Callable[[m.WorkerRequest], None]
    users: int = 0
    runs_stopped: int = 0
    runs_finished: int = 0
    progress: dict[int, Progress] = field(default_factory=dict)  # by run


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
    """Starts every host together, and gathers the events that they return.

    `service_for` takes the way to one host, and gives what serves that host's requests.
    """

    def __init__(
        self,
        expected: int,
        runs: int,
        service_for: Callable[[m.Send], Callable[[m.WorkerRequest], None]],
        nursery: trio.Nursery,
    ) -> None:
        self.lags: dict[str, float] = {}
        self.all_joined = trio.Event()
        self._expected = expected
        self._runs = runs
        self._service_for = service_for
        self._nursery = nursery
        self._hosts: list[_Host] = []
        self._parts = defaultdict[int, list[m.Finished]](list)
        self._post, self._mail = trio.open_memory_channel[m.Message](math.inf)

    def __len__(self) -> int:
        return len(self._hosts)

    @property
    def complete(self) -> bool:
        return self.all_joined.is_set()

    @property
    def playing(self) -> bool:
        return any(host.runs_stopped < self._runs for host in self._hosts)

    def add(self, name: str, stream: trio.abc.Stream) -> None:
        """Takes in a host. A worker is first told its name, in a line of its own."""
        # On this machine, the engine sees the process itself die.
        channel = m.Channel(stream, _SILENT_AT_FIRST_S if name else math.inf)
        self._hosts.append(_Host(name, channel, self._service_for(channel.send)))
        self._nursery.start_soon(self._hear, self._hosts[-1], stream)
        if len(self) == self._expected:
            self.all_joined.set()

    async def start(self, assignments: list[m.Assignment], own_gateways: bool) -> float:
        """Starts the runs once all are ready, and gives the monotonic time at which they do."""
        await self._from_each(m.Spawned)
        sizes = [assignment.devices for assignment in assignments]
        users = [host.users for host in self._hosts]
        if sum(users) != sum(sizes):
            raise LabError(f"Locust started {sum(users)} users for {sum(sizes)} devices.")
        for host, shard in zip(self._hosts, split(sizes, users), strict=True):
            host.channel.send(m.Setup(assignments, shard, own_gateways, len(self)))
        await self._from_each(m.Ready)
        epoch = time.monotonic() + _LEAD_S
        for host in self._hosts:
            host.channel.patience = _SILENT_S if host.name else math.inf
            host.channel.send(m.Start(epoch))
        return epoch

    def progress(self, run: int) -> list[Progress]:
        return [host.progress.get(run, Progress()) for host in self._hosts]

    def stop(self, run: int) -> None:
        for host in self._hosts:
            host.channel.send(m.Stop(run))

    async def next_finished(self) -> list[m.Finished]:
        """The parts of the next run of which every host has returned its own."""
        while True:
            part = await self._mail.receive()
            assert isinstance(part, m.Finished)
            self.lags |= part.lags
            self._parts[part.run].append(part)
            if len(self._parts[part.run]) == len(self):
                return self._parts.pop(part.run)

    async def _from_each(self, kind: type[m.Message]) -> None:
        for _ in self._hosts:
            message = await self._mail.receive()
            assert isinstance(message, kind)

    async def _hear(self, host: _Host, stream: trio.abc.Stream) -> None:
        how = "died, or lost its connection"
        try:
            with suppress(trio.BrokenResourceError):
                if host.name:
                    await stream.send_all(host.name.encode() + b"\n")
            await host.channel.run(partial(self._take, host))
        except trio.TooSlowError:
            how = f"was not heard for {host.channel.patience} s"
        if host.runs_finished < self._runs:
            raise WorkerLost(f"{host.name} {how}")

    def _take(self, host: _Host, message: m.Message) -> None:
        if isinstance(message, m.WorkerRequest):
            host.serve(message)
        elif isinstance(message, m.Reached):
            host.progress[message.run] = message.progress
        elif isinstance(message, m.Stopped):
            host.runs_stopped += 1
        else:
            if isinstance(message, m.Spawned):
                host.users = message.users
            elif isinstance(message, m.Finished):
                host.runs_finished += 1
                if host.runs_finished == self._runs:
                    host.channel.send(m.Dismissed())
            self._post.send_nowait(message)
