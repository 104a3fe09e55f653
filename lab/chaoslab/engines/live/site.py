"""One run's gateway on loopback ports, and the server or the target behind it."""

import socket
from abc import ABC, abstractmethod
from functools import partial

import trio

from chaoslab.engines.live.channel import Finished
from chaoslab.engines.live.clock import RunClock
from chaoslab.engines.live.nginx import left_to_gateway, run_nginx
from chaoslab.engines.sim.memory import dial_in_memory
from chaoslab.faults import play_site_fault
from chaoslab.plan.spec import RunSpec
from chaoslab.plan.timeline import make_plan
from chaoslab.runtime.reactor import Reactor
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.sockets import LOOPBACK
from chaoslab.runtime.streams import Sink
from chaoslab.systems.reference.backends.worker import ObservedWorker
from chaoslab.systems.reference.server import ObservedServer
from chaoslab.systems.site import Site, reference_gateway
from chaoslab_reports.history.events import Event, LabLagged, RunEnded


class LiveSite(ABC):
    def __init__(self, spec: RunSpec, clock: RunClock) -> None:
        self.spec = spec
        self.scheduler = Reactor(clock)
        self.recorder = Recorder(clock)
        self._scope = trio.CancelScope()

    async def run(
        self,
        started: trio.Event,
        own_ports: bool = True,
        *,
        task_status: trio.TaskStatus[list[int]] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Reports a port for each device: that is how the gateway tells them apart.

        Without `own_ports` they are all 0, and connections come through `accept`.
        """
        with self._scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self.scheduler.run)
                site = await self._build(nursery)
                self._gateway, self._worker = site.gateway, site.worker
                ports = [
                    self.scheduler.listen(partial(site.gateway.accept, device)) if own_ports else 0
                    for device in range(self.spec.scenario.devices.count)
                ]
                faults = make_plan(self.spec.scenario, self.spec.seed).site_faults
                task_status.started(ports)
                await started.wait()
                for fault in faults:
                    nursery.start_soon(play_site_fault, fault, site, self.recorder)

    def accept(self, device: int, stream: trio.SocketStream, already_read: bytes) -> None:
        trio.lowlevel.notify_closing(stream.socket)
        connection = socket.socket(fileno=stream.socket.detach())
        self.scheduler.answer(connection, partial(self._gateway.accept, device), already_read)

    async def finish(self, devices: Finished) -> list[Event]:
        """The history. The site stops after the devices, to have the cause of all they saw."""
        if self._worker is not None:
            self._worker.record_ledger()
        self.recorder.stopped = True
        self._scope.cancel()
        own = [e for e in self.recorder.events if e.at <= devices.at or isinstance(e, LabLagged)]
        events = sorted([*own, *devices.events], key=lambda event: event.at)
        return [self.spec.first_event(), *events, RunEnded(devices.at)]

    @abstractmethod
    async def _build(self, nursery: trio.Nursery) -> Site: ...


class _ToServer:
    """Hypercorn expects no OSError from a stream, and takes a reset as it takes a close."""

    def __init__(self, server: ObservedServer, back: Sink) -> None:
        self._server = dial_in_memory(server, back)

    def feed(self, data: bytes) -> None:
        self._server.feed(data)

    def close(self) -> None:
        self._server.close()

    def reset(self, error: OSError) -> None:
        self._server.close()


class ReferenceSite(LiveSite):
    async def _build(self, nursery: trio.Nursery) -> Site:
        scenario = self.spec.scenario
        server = ObservedServer(self.spec, self.recorder)
        # Real sockets, which the reactor reads and writes for the server.
        port = self.scheduler.listen(partial(_ToServer, server))
        dial = partial(self.scheduler.dial, port)
        nursery.start_soon(server.run, dial)
        await server.wait_until_up()
        worker = None
        if scenario.server.workers != "pool":
            worker = ObservedWorker(self.spec, self.recorder)
            await nursery.start(worker.run, server, f"http://{LOOPBACK}:{port}")
        proxy = scenario.proxy
        if self.spec.nginx:
            nginx_port = await nursery.start(run_nginx, proxy, port, scenario.devices.count)
            proxy, dial = left_to_gateway(proxy), partial(self.scheduler.dial, nginx_port)
        return Site(reference_gateway(proxy, dial, self.scheduler, self.recorder), server, worker)
