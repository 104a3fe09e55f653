"""One run on the virtual clock."""

from collections.abc import Callable
from functools import partial
from typing import IO

import trio

from chaoslab.agenda import Agenda
from chaoslab.device.script import DeviceScript
from chaoslab.faults import play_site_fault
from chaoslab.plan import make_plan, random_stream
from chaoslab.recorder import Recorder
from chaoslab.run_spec import RunSpec
from chaoslab.server import ObservedServer
from chaoslab.sim.memory import MemoryRoute, dial_in_memory
from chaoslab.sim.virtual_time import run_seeded
from chaoslab.site import Site, reference_gateway
from chaoslab_reports.history import Event, RunEnded, Writer


def simulate(spec: RunSpec) -> list[Event]:
    events: list[Event] = []
    _simulate(spec, events.append)
    return events


def simulate_into(file: IO[bytes], spec: RunSpec) -> None:
    """Writes the history in its stored form while the run goes on."""
    writer = Writer(file)
    _simulate(spec, writer.add)
    writer.finish()


def _simulate(spec: RunSpec, keep: Callable[[Event], None]) -> None:
    keep(spec.first_event())
    if failure := run_seeded(partial(_play_while_kept, spec, keep), spec.seed):
        raise failure
    keep(RunEnded(spec.scenario.duration))


async def _play_while_kept(
    spec: RunSpec, keep: Callable[[Event], None], agenda: Agenda
) -> OSError | None:
    """A failed write ends the run.

    Raised where it happens, the server or an app would take it for a broken connection and carry
    on, and the history would look whole.
    """
    failure: OSError | None = None

    def keep_or_stop(event: Event) -> None:
        nonlocal failure
        try:
            keep(event)
        except OSError as error:
            failure, recorder.stopped = error, True
            scope.cancel()

    recorder = Recorder(agenda.now, keep_or_stop)
    with trio.CancelScope() as scope:
        await _play(spec, recorder, agenda)
    agenda.clear()  # or packets still on their way would arrive while Trio shuts down
    return failure


async def _play(spec: RunSpec, recorder: Recorder, agenda: Agenda) -> None:
    plan = make_plan(spec.scenario, spec.seed)
    server = ObservedServer(spec, recorder)
    dial = partial(dial_in_memory, server)
    site = Site(reference_gateway(spec.scenario.proxy, dial, agenda, recorder), server)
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
        nursery.start_soon(server.run, dial)
        await server.wait_until_up()
        for fault in plan.site_faults:
            nursery.start_soon(play_site_fault, fault, site, recorder)
        for script in scripts:
            nursery.start_soon(script.play)
        await recorder.sleep_until(spec.scenario.duration)
        for script in scripts:
            script.device.record_end()
        recorder.stopped = True
        nursery.cancel_scope.cancel()
