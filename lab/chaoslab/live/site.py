"""One run's gateway and server, each on loopback ports of its own."""

from functools import partial

import trio

from chaoslab.agenda import Agenda
from chaoslab.faults import play_site_fault
from chaoslab.live.channel import RunClock
from chaoslab.live.sockets import answer, dial_port, listen
from chaoslab.plan import make_plan
from chaoslab.recorder import Recorder
from chaoslab.run_spec import RunSpec
from chaoslab.site import Site


class LiveSite:
    def __init__(self, spec: RunSpec, clock: RunClock) -> None:
        self._spec = spec
        self._agenda = Agenda(clock)
        self._scope = trio.CancelScope()
        self.recorder = Recorder(clock)

    async def run(
        self,
        started: trio.Event,
        *,
        task_status: trio.TaskStatus[list[int]] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Reports a port for each device: that is how the gateway tells them apart."""
        with self._scope:
            async with trio.open_nursery() as nursery:
                listener, port = await listen()
                dial_server = partial(dial_port, nursery, port)
                site = Site(self._spec, self._agenda, self.recorder, lambda _: dial_server)

                async def accept_for_server() -> None:
                    async with listener:
                        while True:
                            site.backend.accept(await listener.accept())

                nursery.start_soon(self._agenda.run)
                nursery.start_soon(site.backend.run)
                nursery.start_soon(accept_for_server)
                await site.backend.wait_until_up()
                ports = []
                for device in range(self._spec.scenario.devices.count):
                    entrance, port = await listen()
                    handler = partial(answer, partial(site.gateway.accept, device))
                    nursery.start_soon(trio.serve_listeners, handler, [entrance])
                    ports.append(port)
                task_status.started(ports)
                await started.wait()
                for fault in make_plan(self._spec.scenario, self._spec.seed).site_faults:
                    nursery.start_soon(play_site_fault, fault, site, self.recorder)

    def stop(self) -> None:
        self.recorder.stopped = True
        self._scope.cancel()
