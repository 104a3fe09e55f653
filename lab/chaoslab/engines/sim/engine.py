"""One run on the virtual clock."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO

import trio

from chaoslab.engines.wiring import Wiring
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.interrupts import ungrouped
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.virtual_clock import run_seeded
from chaoslab.systems.reference.system import ReferenceSystem
from chaoslab.systems.target.app import booted
from chaoslab.systems.target.controls import ControlJobs
from chaoslab.systems.target.system import TargetSystem
from chaoslab.systems.target.watched_job import EndedUnseen
from chaoslab_reports.history.events import Event, RunEnded, TimersPutOff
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
    with ungrouped():
        if spec.target:
            for event in _history_against_app(spec):
                keep(event)
            return
        keep(spec.first_event())
        if failure := run_seeded(partial(_play_while_kept, spec, keep), spec.seed):
            raise failure
        keep(RunEnded(spec.scenario.duration))


def _history_against_app(spec: RunSpec) -> list[Event]:
    """Asks about jobs only near their usual end. If one is early, it begins anew, and asks on."""
    with suppress(EndedUnseen), ungrouped():
        return run_seeded(partial(_play_against_app, spec, True), spec.seed)
    return run_seeded(partial(_play_against_app, spec, False), spec.seed)


async def _play_against_app(spec: RunSpec, punctual: bool, scheduler: Scheduler) -> list[Event]:
    """The history of a run against an `app`. It is whole only once the jobs are seen out."""
    assert spec.target is not None
    try:
        async with booted(spec.target, scheduler, spec.seed) as app:
            put_off: list[Event] = []
            if spec.scenario.uptime:
                app.spare_polling(0, lambda: put_off.append(TimersPutOff(0.0)))
                await trio.sleep(spec.scenario.uptime)
            began = scheduler.now()
            recorder = Recorder(lambda: scheduler.now() - began)
            recorder.events += [*app.printed, *put_off]
            app.output.keep, app.output.now = recorder.add, recorder.now
            devices = spec.scenario.devices
            jobs = devices.count * devices.operations
            app.spare_polling(jobs, lambda: recorder.add(TimersPutOff(recorder.now())))
            wiring = Wiring(spec, scheduler, recorder)
            await wiring.play(
                TargetSystem(spec, scheduler, recorder, ControlJobs(punctual=punctual))
            )
            return await wiring.history(recorder.events, spec.scenario.duration)
    finally:
        scheduler.clear()


async def _play_while_kept(
    spec: RunSpec, keep: Callable[[Event], None], scheduler: Scheduler
) -> OSError | None:
    """Plays the run, and ends it if a write fails.

    Raised where it happens, the server or an app would take that for a broken connection and carry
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
        await Wiring(spec, scheduler, recorder).play(ReferenceSystem(spec, scheduler, recorder))
    scheduler.clear()  # or packets still on their way would arrive while Trio shuts down
    return failure
