"""The Trio process beside Locust, where the devices live. Trio cannot run under gevent.

Locust writes a device's number to standard input when a user starts for it. Back on standard
output go each request, for Locust's statistics, and each device that has finished.
"""

import gc
import json
import os
import sys
from collections.abc import Callable
from functools import partial

import trio

from chaoslab.agenda import Agenda
from chaoslab.device.script import DeviceScript
from chaoslab.live.channel import Channel, Finished, Order, RunClock, Setup, Start
from chaoslab.live.lag import DEVICE_TURNS, watch_loop, watch_program
from chaoslab.live.route import ToxiproxyRoute
from chaoslab.live.sockets import dial_port
from chaoslab.live.toxiproxy_api import ToxiproxyApi
from chaoslab.plan import make_plan, random_stream
from chaoslab.recorder import Recorder
from chaoslab.sink import Inbox, Sink
from chaoslab_reports.history import Attempted, Event

_LEAD_S = 0.3  # for word of the start to reach the engine

Tell = Callable[[dict[str, object]], None]


class _ReportingRecorder(Recorder):
    def __init__(self, clock: RunClock, label: str, tell_locust: Tell) -> None:
        super().__init__(clock)
        self._label = label
        self._tell_locust = tell_locust

    def add(self, event: Event) -> None:
        super().add(event)
        if isinstance(event, Attempted) and not self.stopped:
            self._tell_locust(
                {
                    "name": f"{event.route} in {self._label}",
                    "milliseconds": (event.at - event.started_at) * 1000,
                    "error": None if event.ok else event.result,
                }
            )


class _Run:
    def __init__(self, index: int, order: Order, clock: RunClock, tell_locust: Tell) -> None:
        self._index = index
        self._ports = order.ports
        self._spec = order.spec()
        self._agenda = Agenda(clock)
        self._scripts: list[DeviceScript] = []
        self._nursery: trio.Nursery
        self.recorder = _ReportingRecorder(clock, f"{order.name}/{order.strategy}", tell_locust)

    async def prepare(self, api: ToxiproxyApi) -> None:
        spec = self._spec
        for planned in make_plan(spec.scenario, spec.seed).devices:
            random, web = random_stream(spec.seed, planned.index, "link"), planned.kind == "web"
            route = ToxiproxyRoute(
                self._agenda, random, spec.scenario.network, api, self._dial, web=web
            )
            name = f"run{self._index}-device{planned.index}"
            await route.prepare(name, self._ports[planned.index], spares=len(planned.faults))
            self._scripts.append(DeviceScript(spec, planned, route, self.recorder))

    async def play(self) -> Finished:
        await self.recorder.sleep_until(0)
        async with trio.open_nursery() as self._nursery:
            self._nursery.start_soon(self._agenda.run)
            for script in self._scripts:
                self._nursery.start_soon(script.play)
            await self.recorder.sleep_until(self._spec.scenario.duration)
            for script in self._scripts:
                script.device.record_end()
            # Let a lag that has only just ended be noted first.
            await trio.lowlevel.checkpoint()
            self.recorder.stopped, ended_at = True, self.recorder.now()
            self._nursery.cancel_scope.cancel()
        return Finished(self._index, ended_at, self.recorder.events)  # type: ignore[arg-type]

    def _dial(self, port: int, device: Sink) -> Sink:
        return dial_port(self._nursery, port, device)


async def _main(engine: Channel) -> None:
    setup = await engine.receive()
    assert isinstance(setup, Setup)
    api, clock, to_locust = ToxiproxyApi(setup.toxiproxy_port), RunClock(), Inbox()

    def tell_locust(message: dict[str, object]) -> None:
        to_locust.feed(json.dumps(message).encode() + b"\n")

    async def play(run: _Run, first_user: int, users: int) -> None:
        await engine.send(await run.play())
        tell_locust({"finished": list(range(first_user, first_user + users))})

    runs = [_Run(index, order, clock, tell_locust) for index, order in enumerate(setup.orders)]
    sizes = [len(order.ports) for order in setup.orders]
    for run in runs:
        await run.prepare(api)
    await _wait_for_users(sum(sizes))
    gc.freeze()
    clock.epoch += clock() + _LEAD_S
    await engine.send(Start(clock.epoch))
    recorders = [run.recorder for run in runs]
    async with trio.open_nursery() as background:
        background.start_soon(watch_loop, "the devices' process", recorders, DEVICE_TURNS)
        background.start_soon(watch_program, "Toxiproxy", recorders, api.ping)
        async with trio.open_nursery() as writing:
            writing.start_soon(_write_to_locust, to_locust)
            async with trio.open_nursery() as playing:
                for index, run in enumerate(runs):
                    playing.start_soon(play, run, sum(sizes[:index]), sizes[index])
            to_locust.close()
        background.cancel_scope.cancel()


async def _wait_for_users(users: int) -> None:
    async with trio.lowlevel.FdStream(os.dup(sys.stdin.fileno())) as locust:
        async for lines in locust:
            users -= lines.count(b"\n")
            if not users:
                return
    sys.exit("Locust went away before it had started its users.")


async def _write_to_locust(messages: Inbox) -> None:
    async with trio.lowlevel.FdStream(os.dup(sys.stdout.fileno())) as locust:
        while lines := await messages.receive():
            await locust.send_all(lines)


async def _start(engine_fd: int) -> None:
    await _main(Channel(trio.SocketStream(trio.socket.socket(fileno=engine_fd))))


if __name__ == "__main__":
    trio.run(partial(_start, int(sys.argv[1])))
