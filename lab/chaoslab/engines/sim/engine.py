"""One run on the virtual clock."""

from collections.abc import Callable
from functools import partial
from typing import IO

import trio

from chaoslab.devices.script import DeviceScript
from chaoslab.engines.sim.memory import MemoryRoute, dial_in_memory
from chaoslab.faults import play_site_fault
from chaoslab.plan.spec import RunSpec
from chaoslab.plan.timeline import make_plan, random_stream
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.virtual_clock import run_seeded
from chaoslab.systems.reference.server import ObservedServer
from chaoslab.systems.site import Site, reference_gateway
from chaoslab_reports.history.events import Event, RunEnded
from chaoslab_reports.history.stored import Writer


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
    spec: RunSpec, keep: Callable[[Event], None], scheduler: Scheduler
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

    recorder = Recorder(scheduler.now, keep_or_stop)
    with trio.CancelScope() as scope:
        await _play(spec, recorder, scheduler)
    scheduler.clear()  # or packets still on their way would arrive while Trio shuts down
    return failure


async def _play(spec: RunSpec, recorder: Recorder, scheduler: Scheduler) -> None:
    plan = make_plan(spec.scenario, spec.seed)
    server = ObservedServer(spec, recorder)
    dial = partial(dial_in_memory, server)
    site = Site(reference_gateway(spec.scenario.proxy, dial, scheduler, recorder), server)
    scripts = []
    for planned in plan.devices:
        route = MemoryRoute(
            scheduler,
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
