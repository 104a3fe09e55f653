"""Plays cases at once on the wall clock, each with an nginx, a gateway and a server of its own.

real stack ── the kernel's TCP, and `Firewall` ── nginx ── gateway ── reference server
"""

from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path

import trio

from chaoslab.engines.live.lag import SITE_TURNS, calm_collector
from chaoslab.engines.wiring import Wiring
from chaoslab.network.exposure import ConnectionUse
from chaoslab.network.link import ResponseLoser
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.sockets import LOOPBACK, listen, pump
from chaoslab.runtime.streams import Inbox
from chaoslab.runtime.timers import run_scheduler
from chaoslab.systems.reference import nginx
from chaoslab_reports.history.events import ConnectionClosed, ConnectionOpened, LabLagged
from tools.validate.clients import firewall
from tools.validate.clients.case import Case
from tools.validate.clients.edge import EdgeSystem, make_certificate
from tools.validate.clients.real_device import RealDevice
from tools.validate.clients.recordings import Recordings
from tools.validate.clients.runtimes import Runtimes, hosted_runtimes
from tools.validate.clients.tally import LAG_THAT_MATTERS_S
from tools.validate.workers import making_hosts

_FIRST_PORT = 20_000  # below those that the kernel hands out, and above those that browsers bar
_PREPARING_S = 600
_LEAST_STAGGER_S = 0.5  # between the cases' starts, so that their taps do not queue for the CPU
_TICK_S = 0.2


class _LagRecorder(Recorder):
    """It records from the case's start, and notes far less lag than the lab's own runs do."""

    def note_lag(self, part: str, seconds: float) -> None:
        if seconds >= LAG_THAT_MATTERS_S:
            self.add(LabLagged(self.now(), part, round(seconds, 3)))

    def note_lateness(self, due: float) -> None:
        self.note_lag("a fault", self.now() - due)


class _Answer(Inbox):
    """What the gateway sends to nginx. A reset is for the device, so nginx is not told of it."""

    def __init__(self) -> None:
        super().__init__()
        self.lost = trio.Event()

    def close(self) -> None:
        if not self.lost.is_set():
            super().close()

    def reset(self, error: OSError) -> None:
        self.lost.set()


class _Stage:
    """One case's wiring."""

    def __init__(self, case: Case, ports: list[int], certificate: Path, runtimes: Runtimes) -> None:
        self.case, self.ports = case, ports
        self.devices: list[RealDevice] = []
        self.recorder = _LagRecorder(self._now)
        self.recorder.stopped = True
        self._began = 0.0
        self._runtimes = runtimes
        self._wiring = Wiring(case.spec, Scheduler(self._now), self.recorder)
        self._system = EdgeSystem(case.spec, self._wiring.scheduler, self.recorder, certificate)
        self._firewalls: list[firewall.Firewall] = []
        self._connections: dict[int, ConnectionOpened] = {}  # by nginx's number for each

    def _now(self) -> float:
        return trio.current_time() - self._began

    async def stand_by(self, task_status: trio.TaskStatus[None]) -> None:
        wiring, system, upstreams, nat = self._wiring, self._system, {}, firewall.Nat()
        async with trio.open_nursery() as self._nursery:
            await wiring.start_system(system, self._nursery)
            for index, port in enumerate(self.ports):
                relay = firewall.Firewall(nat, port, partial(system.gateway.accept, index))
                order = partial(self._runtimes.order, port - _FIRST_PORT)
                self._firewalls.append(relay)
                self.devices.append(
                    RealDevice(index, wiring.route(index, relay), self.recorder, order)
                )
                listener, upstreams[port] = await listen()
                self._nursery.start_soon(
                    trio.serve_listeners, partial(self._pass_on, index), [listener]
                )
            wiring.devices += self.devices
            await self._nursery.start(system.run_nginx, upstreams)
            task_status.started()

    async def play(self, recordings: Recordings) -> None:
        wiring, recorder = self._wiring, self.recorder
        for relay in self._firewalls:
            await relay.reset()  # those of the page, so that the app starts with no connection
        self._began, recorder.stopped = trio.current_time(), False
        self._nursery.start_soon(run_scheduler, wiring.scheduler)
        wiring.begin(self._nursery)
        await recorder.sleep_until(wiring.spec.scenario.duration)
        wiring.end()
        self._nursery.cancel_scope.cancel()
        for port in self.ports:
            await self._runtimes.order(port - _FIRST_PORT, "kill")
        # The gateway's connections are nginx's, one for each request. The devices' replace them.
        own = (e for e in recorder.events if not isinstance(e, ConnectionOpened | ConnectionClosed))
        events = sorted([*own, *self._connections.values()], key=lambda event: event.at)
        recordings.save(self.case, await wiring.history(events, recorder.now()))

    async def _pass_on(self, index: int, stream: trio.SocketStream) -> None:
        """Takes one request from nginx to the gateway. A lost answer resets the device's socket."""
        relay, path, answer = self._firewalls[index], self.devices[index].route.link.path, _Answer()

        async def reset_if_lost() -> None:
            await answer.lost.wait()
            await relay.reset(came_by.port)
            nursery.cancel_scope.cancel()

        if not (head := bytes(await stream.receive_some())):
            return
        came_by = self._system.came_by(head)
        self._connections.setdefault(came_by.serial, ConnectionOpened(self.recorder.now(), index))
        to_gateway = ResponseLoser(path, ConnectionUse(), relay.dial, answer).to_gateway
        to_gateway.feed(head)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(reset_if_lost)
            await pump(stream, answer, to_gateway)
            nursery.cancel_scope.cancel()
        to_gateway.close()


def _description(case: Case, index: int, port: int) -> dict[str, object]:
    scenario, strategy, stack = case.spec.scenario, case.spec.require_model(), case.stack
    return {
        "host": stack.name if stack.browser else "okhttp",
        # Firefox renews the connections of all its pages at once.
        "alone": stack.name == "firefox" and strategy.fresh_connection,
        "lives": 1 + sum(fault.kind == "kill" for fault in scenario.faults),
        "settings": {
            "baseUrl": f"https://{LOOPBACK}:{port}",
            "account": f"Bearer device-{index}",
            "stack": stack.name,
            "transport": strategy.transport,
            "sourceReconnects": strategy.browser_reconnect,
            "idempotencyKey": strategy.idempotency_key,
            "ping": round((strategy.ping or 0) * 1000),
            "freshConnection": strategy.fresh_connection,
            "nativeLines": case.native_lines,
            "times": {
                "requestTimeout": strategy.short_timeout * 1000,
                "watchdog": (strategy.watchdog or 0) * 1000,
                "lookUpAfter": (strategy.lookup_after or scenario.duration) * 1000,
            },
        },
    }


def play_for_real(cases: Sequence[Case], recordings: Recordings, scratch: Path) -> None:
    """It moves the process that calls it into a namespace for good."""
    with making_hosts():
        firewall.enter_namespace()
    longest_first = sorted(cases, key=lambda case: -case.spec.scenario.duration)
    trio.run(_play, longest_first, recordings, scratch)


async def _play(cases: Sequence[Case], recordings: Recordings, scratch: Path) -> None:
    stages: list[_Stage] = []
    ports = count(_FIRST_PORT)
    make_certificate(certificate := scratch / "certificate.pem")

    def note_lag(part: str, seconds: float) -> None:
        for stage in stages:
            stage.recorder.note_lag(part, seconds)

    async def watch_screens() -> None:
        devices = [device for stage in stages for device in stage.devices]
        while True:
            news = await runtimes.hear()
            if "lag" in news:
                note_lag(news["part"], news["lag"])
            else:
                devices[news["device"]].showed(news)

    async def watch_own_lag() -> None:
        while True:
            due = trio.current_time() + _TICK_S
            await trio.sleep_until(due)
            for _ in range(SITE_TURNS):  # no one turn is slow, but a request waits for them all
                await trio.lowlevel.checkpoint()
            note_lag("the lab", trio.current_time() - due)

    async with hosted_runtimes(scratch, certificate) as runtimes, trio.open_nursery() as nursery:
        for case in cases:
            own_ports = [next(ports) for _ in range(case.spec.scenario.devices.count)]
            stages.append(_Stage(case, own_ports, certificate, runtimes))
            await nursery.start(stages[-1].stand_by)
        apps = [_description(s.case, *device) for s in stages for device in enumerate(s.ports)]
        with trio.fail_after(_PREPARING_S):
            await runtimes.order(None, "prepare", apps)
            while not (versions := (await runtimes.hear()).get("versions")):
                pass  # lag, which does no harm yet
        recordings.note_versions(versions | {"nginx": nginx.version_of(nginx.require())})
        with calm_collector():
            nursery.start_soon(watch_screens)
            nursery.start_soon(watch_own_lag)
            # The shorter cases have the first half of the longest one in which to start.
            stagger = max(_LEAST_STAGGER_S, cases[0].spec.scenario.duration / 2 / len(cases))
            async with trio.open_nursery() as playing:
                for stage in stages:
                    playing.start_soon(stage.play, recordings)
                    await trio.sleep(stagger)
        nursery.cancel_scope.cancel()
