"""One run on the virtual clock."""

from functools import partial

import trio

from chaoslab.agenda import Agenda
from chaoslab.backend import Backend
from chaoslab.device.script import DeviceScript
from chaoslab.faults import play_site_fault
from chaoslab.plan import make_plan, random_stream
from chaoslab.recorder import Recorder
from chaoslab.run_spec import RunSpec
from chaoslab.sim.memory import MemoryRoute, dial_in_memory
from chaoslab.sim.virtual_time import run_seeded
from chaoslab.site import Site, reference_gateway
from chaoslab_reports.history import Event, RunEnded


def simulate(spec: RunSpec) -> list[Event]:
    return run_seeded(partial(_play, spec), spec.seed)


async def _play(spec: RunSpec, agenda: Agenda) -> list[Event]:
    plan = make_plan(spec.scenario, spec.seed)
    recorder = Recorder(agenda.now)
    backend = Backend(spec, recorder)
    dial = partial(dial_in_memory, backend)
    site = Site(reference_gateway(spec.scenario.proxy, dial, agenda, recorder), backend)
    scripts = []
    for planned in plan.devices:
        route = MemoryRoute(
            agenda,
            random_stream(spec.seed, planned.index, "link"),
            spec.scenario.network,
            partial(site.gateway.accept, planned.index),
            web=planned.kind == "web",
        )
        scripts.append(DeviceScript(spec, planned, route, recorder))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(backend.run, dial)
        await backend.wait_until_up()
        for fault in plan.site_faults:
            nursery.start_soon(play_site_fault, fault, site, recorder)
        for script in scripts:
            nursery.start_soon(script.play)
        await recorder.sleep_until(spec.scenario.duration)
        for script in scripts:
            script.device.record_end()
        recorder.stopped = True
        nursery.cancel_scope.cancel()
    agenda.clear()  # or packets still on their way would arrive while Trio shuts down
    return [spec.first_event(), *recorder.events, RunEnded(spec.scenario.duration)]
