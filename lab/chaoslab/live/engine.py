"""All the runs at once on the wall clock. This process holds their gateways and servers."""

import gc
import socket
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import trio

from chaoslab.errors import LabError
from chaoslab.interruptible import run_interruptibly
from chaoslab.live.channel import Channel, Finished, Order, RunClock, Setup, Start
from chaoslab.live.lag import SITE_TURNS, watch_loop
from chaoslab.live.programs import run_locust, run_toxiproxy
from chaoslab.live.site import ReferenceSite
from chaoslab.live.target_site import TargetSite
from chaoslab.run_spec import RunSpec
from chaoslab.target.truth import Pace
from chaoslab_reports.history import encode

_OVERDUE_S = 60


def run_all(
    specs: Sequence[RunSpec],
    toxiproxy: Path,
    keep: Callable[[int, bytes, float], None],
    keep_file: Callable[[str, bytes], None],
    show_progress: Callable[[float], None],
) -> None:
    """`keep` gets each run's index, history and wall time; `keep_file` Locust's statistics."""
    with tempfile.TemporaryDirectory(prefix="chaoslab-") as scratch:
        try:
            run_interruptibly(
                partial(_run_all, specs, toxiproxy, Path(scratch), keep, show_progress)
            )
        finally:
            for file in sorted(Path(scratch).glob("locust_*.csv")):
                keep_file(f"locust/{file.name.removeprefix('locust_')}", file.read_bytes())


async def _run_all(
    specs: Sequence[RunSpec],
    toxiproxy: Path,
    scratch: Path,
    keep: Callable[[int, bytes, float], None],
    show_progress: Callable[[float], None],
) -> None:
    clock, started = RunClock(), trio.Event()
    pace = Pace()
    sites = [
        TargetSite(spec, clock, spec.target, pace) if spec.target else ReferenceSite(spec, clock)
        for spec in specs
    ]
    longest = max(spec.scenario.duration for spec in specs)
    users = sum(spec.scenario.devices.count for spec in specs)

    watchdog = trio.CancelScope()

    async def tick() -> None:
        with watchdog:
            while clock() < longest + _OVERDUE_S:
                show_progress(min(1.0, max(0.0, clock() / longest)))
                await trio.sleep(0.5)
            raise LabError(f"The devices had not finished {_OVERDUE_S} s after the runs' end.")
        show_progress(1.0)

    async def store(finished: Finished) -> None:
        events = await sites[finished.run].finish(finished)
        keep(finished.run, await trio.to_thread.run_sync(encode, events), finished.at)

    ours, theirs = socket.socketpair()
    with ours, theirs:
        async with trio.open_nursery() as background:
            toxiproxy_port = await background.start(run_toxiproxy, toxiproxy, scratch)
            orders = [
                Order.of(spec, await background.start(site.run, started))
                for spec, site in zip(specs, sites, strict=True)
            ]
            devices = Channel(trio.SocketStream(trio.socket.from_stdlib_socket(ours)))
            async with trio.open_nursery() as load:
                load.start_soon(run_locust, users, theirs.fileno(), scratch)
                gc.freeze()
                with trio.move_on_after(_OVERDUE_S + users / 10) as setting_up:
                    await devices.send(Setup(toxiproxy_port, orders))
                    start = await devices.receive()
                if setting_up.cancelled_caught:
                    raise LabError("Locust did not get its devices ready in time.")
                assert isinstance(start, Start)
                clock.epoch = start.epoch
                started.set()
                background.start_soon(tick)
                recorders = [site.recorder for site in sites]
                background.start_soon(watch_loop, "the gateway and server", recorders, SITE_TURNS)
                for _ in specs:
                    finished = await devices.receive()
                    assert isinstance(finished, Finished)
                    load.start_soon(store, finished)
                watchdog.cancel()
            background.cancel_scope.cancel()
