"""The Trio process beside Locust, where the devices live. Trio cannot run under gevent.

Locust writes to standard input how many users it has started here. Back on standard output go
the requests, for Locust's statistics, and the count of devices that have finished.
"""

import math
import os
import sys
import time
from contextlib import suppress

import msgspec
import trio

from chaoslab.engines.live.channel import (
    Channel,
    Message,
    Ready,
    Setup,
    Spawned,
    Start,
    TimeAsked,
    TimeTold,
)
from chaoslab.engines.live.clock import RunClock, WorkerClock
from chaoslab.engines.live.host_settings import BERTH_VARIABLE, HostSettings
from chaoslab.engines.live.lag import DEVICE_TURNS, calm_the_collector, watch_loop, watch_program
from chaoslab.engines.live.shard import Request, Share
from chaoslab.engines.live.toxiproxy_api import ToxiproxyApi
from chaoslab.errors import LabError, UsageError
from chaoslab.runtime.interrupts import run_interruptibly

_ASK_TIME_EVERY_S = 0.1
_TELL_LOCUST_EVERY_S = 0.25  # a line for each request would wake Locust for each
_MASTER_SILENT_S = 60


class _Devices:
    def __init__(self, berth: HostSettings) -> None:
        self._berth = berth
        self._engine = Channel(trio.SocketStream(trio.socket.socket(fileno=berth.engine_fd)))
        self._clock = WorkerClock() if berth.door else RunClock()
        self._post, self._mail = trio.open_memory_channel[Message](math.inf)
        self._requests: list[Request] = []
        self._finished = 0
        self._all_returned = False

    async def run(self) -> None:
        """Until the engine has gone."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._play)
            if self._berth.door:
                nursery.start_soon(self._ask_time)
            await self._hear_engine()
            nursery.cancel_scope.cancel()

    async def _hear_engine(self) -> None:
        try:
            while True:
                with trio.fail_after(_MASTER_SILENT_S if self._berth.door else math.inf):
                    message = await self._engine.receive()
                if isinstance(message, TimeTold) and isinstance(self._clock, WorkerClock):
                    self._clock.compare(message.asked_at, message.at)
                else:
                    self._post.send_nowait(message)
        except (trio.BrokenResourceError, trio.TooSlowError):
            if not self._all_returned:
                raise LabError("The master ended the run early, or cannot be reached.") from None

    async def _send(self, message: Message) -> None:
        with suppress(trio.BrokenResourceError):  # `_hear_engine` finds out too
            await self._engine.send(message)

    async def _ask_time(self) -> None:
        while True:
            await self._send(TimeAsked(time.monotonic()))
            await trio.sleep(_ASK_TIME_EVERY_S)

    async def _play(self) -> None:
        berth, lags = self._berth, dict[str, float]()
        await self._send(Spawned(await _count_users()))
        setup = await self._mail.receive()
        assert isinstance(setup, Setup)
        api = ToxiproxyApi(berth.toxiproxy)
        shares = [
            Share(run, order, setup.shares[run], berth, self._clock, self._requests.append, lags)
            for run, order in enumerate(setup.orders)
        ]
        for share in shares:
            await share.prepare(api)
        calm_the_collector()
        await self._send(Ready())
        start = await self._mail.receive()
        assert isinstance(start, Start)
        self._clock.start(start.epoch)

        async def play(share: Share) -> None:
            finished = await share.play()
            finished.lags = lags
            await self._send(finished)
            self._finished += len(share.devices)

        recorders = [share.recorder for share in shares]
        async with trio.open_nursery() as telling:
            telling.start_soon(self._tell_locust)
            async with trio.open_nursery() as watching:
                part = f"the devices' process{berth.where}"
                watching.start_soon(watch_loop, part, recorders, DEVICE_TURNS, lags)
                watching.start_soon(
                    watch_program, f"Toxiproxy{berth.where}", recorders, api.ping, lags
                )
                async with trio.open_nursery() as playing:
                    for share in shares:
                        playing.start_soon(play, share)
                self._all_returned = True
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
    await _Devices(msgspec.json.decode(os.environ[BERTH_VARIABLE], type=HostSettings)).run()


if __name__ == "__main__":
    try:
        run_interruptibly(_main)
    except (LabError, UsageError) as error:
        sys.exit(str(error))
