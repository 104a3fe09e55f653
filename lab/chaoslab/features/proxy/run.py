"""Puts the proxy's parts together, and keeps them going until someone says stop."""

import signal
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import trio

from chaoslab.engines.live.lag import DEVICE_TURNS, watch_loop
from chaoslab.features.proxy.control import Control
from chaoslab.features.proxy.director import Director, Shot
from chaoslab.features.proxy.display import Display
from chaoslab.features.proxy.exchange import Observers
from chaoslab.features.proxy.jobs import Jobs
from chaoslab.features.proxy.journal import Journal
from chaoslab.features.proxy.keyboard import obey_keys
from chaoslab.features.proxy.passage import Passage, Way
from chaoslab.gateway.gateway import Gateway
from chaoslab.gateway.upstream import Upstream
from chaoslab.network.route import DeviceRoute, Relay
from chaoslab.plan.timeline import make_plan, random_stream
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.streams import Inbox
from chaoslab.scenario.describe import assumptions, describe_fault
from chaoslab.scenario.model import Scenario
from chaoslab.systems.target.session import Session
from chaoslab.target.api import TargetApi
from chaoslab.target.model import Target
from chaoslab_reports.history.events import LabLagged
from chaoslab_reports.proxy.history import FORMAT, History
from chaoslab_reports.wording import counted

_LAST_QUESTIONS_S = 3.0


@dataclass(frozen=True)
class Entrances:
    app: list[trio.SocketListener]
    control: list[trio.SocketListener]
    keyboard: bool


def new_history(scenario: Scenario, target: Target, seed: int) -> History:
    given = [assumptions(scenario)[subject] for subject in ("network", "gateway", "patience")]
    own = [
        ("Target", target.redact(target.argument)),
        ("Device", "all that connects is one device"),
    ]
    skipped = [describe_fault(fault) for fault in scenario.faults if fault.type.by_hand]
    return History(
        FORMAT,
        scenario.name,
        seed,
        scenario.patience,
        own + given,
        skipped=skipped,
        patience_after_faults=scenario.patience_after_faults,
    )


async def run_proxy(
    scenario: Scenario,
    target: Target,
    history: History,
    entrances: Entrances,
    on_ready: Callable[[], None],
) -> None:
    began = trio.current_time()
    display, stopped = Display(), trio.Event()

    def clock() -> float:
        return trio.current_time() - began

    journal = Journal(history, target.redact, clock, display.show)
    lags = Recorder(journal.now)

    async def obey_signals() -> None:
        async for _ in signals:
            stopped.set()

    with (
        trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals,
        closing(Session(target)) as session,
    ):
        async with trio.open_nursery() as nursery:
            way = build_way(scenario, session, journal, clock, nursery)
            director = way.observers.director
            control = Control(
                director, journal, random_stream(history.seed, "control"), stopped.set
            )

            async def carry(stream: trio.SocketStream) -> None:
                await Passage(way, stream).carry()

            nursery.start_soon(obey_signals)
            nursery.start_soon(watch_loop, "proxy", [lags], DEVICE_TURNS)
            nursery.start_soon(trio.serve_listeners, control.serve, entrances.control)
            nursery.start_soon(
                display.run, lambda: _footer(journal.so_far(), director, entrances.keyboard)
            )
            if entrances.keyboard:
                nursery.start_soon(obey_keys, director, journal, stopped.set)
            async with trio.open_nursery() as serving:
                serving.start_soon(trio.serve_listeners, carry, entrances.app)
                on_ready()
                await stopped.wait()
                serving.cancel_scope.cancel()
            until, unfired, faults = journal.now(), director.unfired, len(history.faults)
            with trio.move_on_after(_LAST_QUESTIONS_S):
                await _conclude(way.observers.jobs, history)
            nursery.cancel_scope.cancel()
        # What the last questions took is no part of the app's time.
        history.until, history.unfired = until, unfired
        del history.faults[faults:]
        for fault in history.faults:
            fault.ended_at = None if (fault.ended_at or 0) > until else fault.ended_at
        lagged = (event.seconds for event in lags.events if isinstance(event, LabLagged))
        history.worst_lag = max(lagged, default=0.0)
        with trio.move_on_after(1):
            await display.draw()


def build_way(
    scenario: Scenario,
    session: Session,
    journal: Journal,
    clock: Callable[[], float],
    nursery: trio.Nursery,
) -> Way:
    seed = journal.history.seed
    plan = make_plan(replace(scenario, devices=replace(scenario.devices, count=1)), seed)
    (device,) = plan.devices
    scheduler, unheard = Scheduler(clock), Recorder(clock)
    unheard.stopped = True  # the tap counts requests, and sees those that never get this far
    # Each passage brings its own way to the gateway, and to the target.
    nowhere = Upstream(lambda head, sink: Inbox(), lambda device, head, body: None)
    gateway = Gateway(scenario.proxy, nowhere, scheduler, unheard)
    random, web = random_stream(seed, 0, "link"), device.kind == "web"
    route = DeviceRoute(scheduler, random, scenario.network, Relay(lambda sink: Inbox()), web=web)
    director = Director(route, gateway, journal, nursery)
    for planned in sorted([*device.faults, *plan.system_faults], key=lambda each: each.index):
        director.arm(Shot(planned.fault, planned.at, planned.lasts, "scenario"))
    nursery.start_soon(scheduler.run)
    jobs = Jobs(session, journal, nursery)
    return Way(
        route, gateway, Observers(journal, jobs, director, TargetApi(session.target, "")), nursery
    )


async def _conclude(jobs: Jobs, history: History) -> None:
    """A submit that is at the target may yet turn out to be a duplicate."""
    await jobs.ask_once_more()
    recent = history.requests[-100:]
    with trio.move_on_after(1):
        while any(r.reached_target and r.target_status is None for r in recent):  # noqa: ASYNC110
            await trio.sleep(0.05)


def _footer(history: History, director: Director, keyboard: bool) -> str:
    faults = ", ".join(shot.fault.kind for shot in director.in_force) or "none"
    awaited = sum(job.state is not None and not job.fetches for job in history.jobs)
    parts = [
        f"faults: {faults}",
        counted(len(history.requests), "request"),
        counted(len(history.jobs), "job"),
        f"{awaited} not fetched",
        "? keys, q quit" if keyboard else "Ctrl-C stops",
    ]
    return f" {' | '.join(parts)} "
