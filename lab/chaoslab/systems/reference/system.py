"""The reference server as the `System` of a run, with sockets for any other programs."""

from functools import partial

import trio

from chaoslab.gateway.gateway import Gateway
from chaoslab.gateway.observer import SubmitObserver
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.gateway.upstream import Call, Upstream
from chaoslab.interfaces import System
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.reactor import Reactor
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.sockets import LOOPBACK
from chaoslab.runtime.streams import Dial
from chaoslab.systems.reference.backends.private import ObservedWorker
from chaoslab.systems.reference.nginx import left_to_gateway, run_nginx
from chaoslab.systems.reference.server import ObservedServer
from chaoslab_clients.reference_api import ORIGIN, ReferenceApi


class ReferenceSystem(System):
    """The server, with its worker and real nginx where the run has them. Those need a reactor."""

    server: ObservedServer
    worker: ObservedWorker | None = None

    def __init__(self, spec: RunSpec, scheduler: Scheduler, recorder: Recorder) -> None:
        self.server = ObservedServer(spec, recorder)
        self._spec = spec
        self._scheduler = scheduler
        self._recorder = recorder

    async def start(self, nursery: trio.Nursery) -> None:
        scenario, reactor = self._spec.scenario, self._scheduler
        if not isinstance(reactor, Reactor):
            await self._start_server(nursery, self.server.dial, self.server.call)
            return
        # Hypercorn reads every request here. Only other programs need a socket to reach it.
        await self._start_server(nursery, self.server.dial)
        port = reactor.listen(self.server.dial)
        if not scenario.server.backend.embedded:
            self.worker = ObservedWorker(self._spec, self._recorder)
            await nursery.start(self.worker.run, self.server, f"http://{LOOPBACK}:{port}")
        if self._spec.nginx:
            port = await nursery.start(run_nginx, scenario.proxy, port, scenario.devices.count)
            settings, dial = left_to_gateway(scenario.proxy), partial(reactor.dial, port)
            self.gateway = reference_gateway(settings, dial, reactor, self._recorder)

    def record_end(self) -> None:
        if self.worker:
            self.worker.record_ledger()

    async def _start_server(
        self, nursery: trio.Nursery, dial: Dial, call: Call | None = None
    ) -> None:
        settings = self._spec.scenario.proxy
        self.gateway = reference_gateway(settings, dial, self._scheduler, self._recorder, call)
        nursery.start_soon(self.server.run, dial)
        await self.server.wait_until_up()


def reference_gateway(
    proxy: GatewaySettings,
    dial: Dial,
    scheduler: Scheduler,
    recorder: Recorder,
    call: Call | None = None,
) -> Gateway:
    """A gateway in front of the reference server, which `dial` reaches."""
    observer = SubmitObserver(ReferenceApi(), lambda request: ORIGIN, recorder, hides_aborts=False)
    upstream = Upstream(
        lambda device, request, sink: dial(sink),
        observer,
        operation_of=observer.operation_of,
        call=call,
    )
    return Gateway(proxy, upstream, scheduler, recorder)
