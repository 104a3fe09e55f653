"""The half of a live run that has the devices: a Trio process beside Locust's.

Trio cannot run under gevent. Locust writes to standard input how many users it has started here.
Back on standard output go the requests, for Locust's statistics, and the count of devices that have
finished.
"""

import math
import os
import sys
import time
from collections import deque
from contextlib import ExitStack, suppress
from functools import cache

import msgspec
import trio

from chaoslab.engines.live import channel as m
from chaoslab.engines.live.clock import RunClock, WorkerClock
from chaoslab.engines.live.cluster.shared import SharedJobs
from chaoslab.engines.live.cluster.tunnel import Tunnel
from chaoslab.engines.live.lag import (
    DEVICE_TURNS,
    SITE_TURNS,
    calm_collector,
    note_lag,
    watch_loop,
    watch_program,
)
from chaoslab.engines.live.locust import SETTINGS_VARIABLE
from chaoslab.engines.live.shard import LocustRequest, Shard, Surroundings
from chaoslab.engines.live.toxiproxy.api import ToxiproxyApi
from chaoslab.errors import LabError, UsageError
from chaoslab.runtime.interrupts import run_interruptibly

_ASK_TIME_EVERY_S = 0.1
_TELL_LOCUST_EVERY_S = 0.25  # a line for each request would wake Locust for each
_MASTER_SILENT_S = 60


class _Devices:
    def __init__(self, host: m.HostSettings) -> None:
        self.closing = ExitStack()
        self._host = host
        stream = trio.SocketStream(trio.socket.socket(fileno=host.engine_fd))
        self._engine = m.Channel(stream, _MASTER_SILENT_S if host.name else math.inf)
        self._clock = WorkerClock() if host.name else RunClock()
        self._post, self._mail = trio.open_memory_channel[m.Message](math.inf)
        self._tunnel = Tunnel(self._engine.send)
        self._jobs: SharedJobs | None = None
        self._started = trio.Event()
        self._times_asked = deque[float]()  # and not yet told
        self._lags: dict[str, float] = {}
        self._requests: list[LocustRequest] = []
        self._shards: list[Shard] = []
        self._finished = 0
        self._all_returned = False

    async def run(self) -> None:
        """Plays what the engine assigns, until the engine has gone."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._play, nursery)
            if self._host.name:
                nursery.start_soon(self._ask_time)
            with suppress(trio.TooSlowError):
                await self._engine.run(self._take)
            if not self._all_returned:
                raise LabError(m.MASTER_GONE)
            nursery.cancel_scope.cancel()

    def _take(self, message: m.Message) -> None:
        match message:
            case m.Carried() | m.HungUp():
                self._tunnel.take(message)
            case m.PlacesTold(run, taken):
                counter = self._shards[run].counter
                assert counter is not None
                counter.told(taken)
            case m.TimeTold():
                self._take_time(message)
            case m.ControlsTold() | m.Gathered():
                assert self._jobs is not None
                self._jobs.told(message)
            case m.Stop(run):
                self._shards[run].playing.cancel()
            case m.Dismissed():
                self._all_returned = True
            case _:
                self._post.send_nowait(message)

    async def _ask_time(self) -> None:
        while True:
            self._times_asked.append(now := time.monotonic())
            self._engine.send(m.TimeAsked(now))
            await trio.sleep(_ASK_TIME_EVERY_S)
            self._note_master_lag()  # it may never answer before the run ends

    def _take_time(self, told: m.TimeTold) -> None:
        assert isinstance(self._clock, WorkerClock)
        self._clock.compare(told.asked_at, told.at)
        self._note_master_lag()
        self._times_asked.popleft()
        if self._jobs:
            self._jobs.last_end_at = max(self._jobs.last_end_at, told.last_job_end_at)

    def _note_master_lag(self) -> None:
        """Notes how long the oldest question has waited, as requests behind it have."""
        recorders = [shard.recorder for shard in self._shards if shard.waits_for_master]
        if recorders and self._times_asked and self._started.is_set():
            waited = min(time.monotonic() - self._times_asked[0], self._clock.now())
            note_lag(f"the master, as seen by {self._host.name}", recorders, waited, self._lags)

    async def _prepare(self, setup: m.Setup, api: ToxiproxyApi, nursery: trio.Nursery) -> None:
        send = self._engine.send
        around = Surroundings(self._host, self._clock, send, self._requests.append, self._lags)
        if setup.own_gateways:
            self._jobs = SharedJobs(setup.hosts, send)
            nursery.start_soon(self._jobs.keep_telling)
        say_once = cache(lambda news: send(m.Said(news)))
        for run, assignment in enumerate(setup.assignments):
            shard = Shard(run, assignment, setup.shards[run], around)
            if self._jobs:
                await shard.carry_gateway(nursery, self._started, self._jobs, say_once)
            elif self._host.name:
                shard.use_tunnel(self._tunnel)
            await shard.prepare(api)
            self._shards.append(shard)

    async def _play(self, nursery: trio.Nursery) -> None:
        host, lags, send = self._host, self._lags, self._engine.send
        send(m.Spawned(await _count_users()))
        setup, api = await self._mail.receive(), ToxiproxyApi(host.toxiproxy)
        assert isinstance(setup, m.Setup)
        await self._prepare(setup, api, nursery)
        self.closing.enter_context(calm_collector(sum(map(len, setup.shards))))
        send(m.Ready())
        start = await self._mail.receive()
        assert isinstance(start, m.Start)
        self._clock.start(start.epoch)
        self._started.set()
        turns = SITE_TURNS if setup.own_gateways else DEVICE_TURNS

        async def play(shard: Shard) -> None:
            send(await shard.play(turns))
            self._finished += len(shard.devices)

        recorders = [shard.recorder for shard in self._shards]
        nursery.start_soon(self._tell_locust)
        async with trio.open_nursery() as watching:
            part = f"the devices' process{host.where}"
            watching.start_soon(watch_loop, part, recorders, turns, lags)
            watching.start_soon(watch_program, f"Toxiproxy{host.where}", recorders, api.ping, lags)
            async with trio.open_nursery() as playing:
                for shard in self._shards:
                    playing.start_soon(play, shard)
            watching.cancel_scope.cancel()

    async def _tell_locust(self) -> None:
        async with trio.lowlevel.FdStream(os.dup(sys.stdout.fileno())) as locust:
            last = False
            while not last:
                await trio.sleep(_TELL_LOCUST_EVERY_S)
                last = self._all_returned
                news = {"requests": self._requests, "finished": self._finished, "last": last}
                line = msgspec.json.encode(news) + b"\n"
                self._requests.clear()
                await locust.send_all(line)


async def _count_users() -> int:
    async with trio.lowlevel.FdStream(os.dup(sys.stdin.fileno())) as locust:
        if line := await locust.receive_some():
            return int(line)
    raise LabError("Locust went away before it had started its users.")


async def _main() -> None:
    devices = _Devices(msgspec.json.decode(os.environ[SETTINGS_VARIABLE], type=m.HostSettings))
    with devices.closing:
        await devices.run()


if __name__ == "__main__":
    try:
        run_interruptibly(_main)
    except (LabError, UsageError) as error:
        sys.exit(str(error))
