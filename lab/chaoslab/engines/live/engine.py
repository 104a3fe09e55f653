"""The live engine: runs side by side, on the wall clock.

This process holds their systems, unless workers carry a target's gateways.
"""

import socket
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import trio

from chaoslab.engines.live.channel import Assignment, Finished, HostSettings
from chaoslab.engines.live.clock import RunClock
from chaoslab.engines.live.cluster.layout import JOIN_WITHIN_S, Layout
from chaoslab.engines.live.cluster.listener import MasterListener
from chaoslab.engines.live.cluster.merge import merge
from chaoslab.engines.live.cluster.offer import Offer, tie_to_master, values_of
from chaoslab.engines.live.cluster.services import Services
from chaoslab.engines.live.early_stop import CountedJobs, EarlyStop
from chaoslab.engines.live.hosts import Hosts, WorkerLost
from chaoslab.engines.live.lag import SITE_TURNS, calm_collector, watch_loop, write_lags
from chaoslab.engines.live.locust.process import leading_options, run_locust
from chaoslab.engines.live.system_side import SystemSide
from chaoslab.engines.live.toxiproxy.program import run_toxiproxy
from chaoslab.errors import LabError
from chaoslab.plan.spec import RunSpec
from chaoslab.plan.timing import expected_length, turns
from chaoslab.runtime.interrupts import run_interruptibly
from chaoslab.runtime.sockets import LOOPBACK, Address, free_port
from chaoslab.runtime.streams import Sink
from chaoslab_reports.history.events import Doubted, RunEnded
from chaoslab_reports.history.stored import encode

_OVERDUE_S = 60
_LAST_STATISTICS_S = 15


def run_all(
    specs: Sequence[RunSpec],
    toxiproxy: Path | None,
    keep: Callable[[int, bytes, float], None],
    keep_file: Callable[[str, bytes], None],
    show_progress: Callable[[float], None],
    layout: Layout | None = None,
) -> None:
    """Plays the runs.

    `keep` gets each run's index, history and wall time; `keep_file` the lab's statistics. With
    workers there is no `toxiproxy`, since each has its own.
    """
    planned, lags = turns(specs), dict[str, float]()
    for done, turn in enumerate(planned):
        folder = f"locust/{done + 1}/" if done else "locust/"

        def show(share: float, done: int = done) -> None:
            show_progress((done + share) / len(planned))

        runs = {index: specs[index] for index in turn}
        found = _run_together(
            runs, toxiproxy, keep, partial(_under, folder, keep_file), show, layout
        )
        lags |= {part: max(lag, lags.get(part, 0.0)) for part, lag in found.items()}
    if lags:
        keep_file("lag.csv", write_lags(lags))
        part = max(lags, key=lags.__getitem__)
        _say(f"The lab's own lag was at most {lags[part]:.3f} s ({part}).")


def _under(folder: str, keep_file: Callable[[str, bytes], None], name: str, data: bytes) -> None:
    keep_file(folder + name, data)


def _run_together(
    specs: Mapping[int, RunSpec],
    toxiproxy: Path | None,
    keep: Callable[[int, bytes, float], None],
    keep_statistics: Callable[[str, bytes], None],
    show_progress: Callable[[float], None],
    layout: Layout | None,
) -> dict[str, float]:
    """Plays runs at once, and gives the worst lag of each part of the lab."""
    with tempfile.TemporaryDirectory(prefix="chaoslab-") as scratch:
        engine = _Engine(specs, layout or Layout(), Path(scratch), keep, show_progress)
        try:
            run_interruptibly(partial(engine.run, toxiproxy))
        except WorkerLost as loss:
            engine.give_up(f"{loss}, so its devices' history is missing and nothing was measured")
            raise LabError(f"{loss}.") from None
        finally:
            engine.closing.close()
            for file in sorted(Path(scratch).glob("locust_*.csv")):
                keep_statistics(file.name.removeprefix("locust_"), file.read_bytes())
        return engine.lags


def _say(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


class _Engine:
    def __init__(
        self,
        specs: Mapping[int, RunSpec],
        layout: Layout,
        scratch: Path,
        keep: Callable[[int, bytes, float], None],
        show_progress: Callable[[float], None],
    ) -> None:
        self.lags: dict[str, float] = {}
        self.closing = ExitStack()
        self._layout = layout
        self._scratch = scratch
        self._keep = keep
        self._show_progress = show_progress
        self._clock = RunClock()
        self._jobs = CountedJobs(self._clock.now)
        self._started = trio.Event()
        self._say_once = cache(_say)
        self._specs = list(specs.values())
        self._sides: list[SystemSide] = []  # none if the workers have them
        self._indexes = list(specs)
        self._unfinished = dict(specs)
        self._users = sum(spec.scenario.devices.count for spec in specs.values())
        self._expected_s = max(map(expected_length, specs.values()))

    async def run(self, toxiproxy: Path | None) -> None:
        async with trio.open_nursery() as background:
            count, specs = self._layout.workers or 1, self._specs
            services = Services(specs, count, self._jobs, self._accept, self._say_once, background)
            hosts = Hosts(count, len(specs), services.for_worker, background)
            async with trio.open_nursery() as locust:
                if toxiproxy:
                    port = await background.start(run_toxiproxy, toxiproxy, self._scratch)
                    locust.start_soon(self._run_here, hosts, Address(LOOPBACK, port))
                carried = not toxiproxy and await self._gather_workers(hosts, background, locust)
                assignments = [
                    Assignment.of(spec, {} if carried else await self._host(spec, background))
                    for spec in self._specs
                ]
                await self._play(hosts, assignments)
                # A worker may die with its histories returned, and Locust would wait for it.
                locust.cancel_scope.relative_deadline = _LAST_STATISTICS_S
            background.cancel_scope.cancel()

    def give_up(self, reason: str) -> None:
        """Stores the unfinished runs as inconclusive.

        The other devices' part of a history would give plausible and wrong figures.
        """
        at = round(max(0.0, self._clock.now()), 6) if self._started.is_set() else 0.0
        for index, spec in self._unfinished.items():
            self._keep(index, encode([spec.first_event(), Doubted(at, reason), RunEnded(at)]), at)

    async def _host(self, spec: RunSpec, nursery: trio.Nursery) -> dict[int, int]:
        """Starts a run's system in this process, and gives the ports for this machine's devices."""
        self._sides.append(side := SystemSide(spec, self._clock.now, self._jobs, self._say_once))
        devices = range(0 if self._layout.workers else spec.scenario.devices.count)
        ports: dict[int, int] = await nursery.start(side.run, self._started, devices)
        return ports

    def _accept(self, run: int, device: int, to_device: Sink) -> Sink:
        return self._sides[run].gateway.accept(device, to_device)

    async def _run_here(self, hosts: Hosts, toxiproxy: Address) -> None:
        ours, theirs = socket.socketpair()
        # Held open here too, so that a death is told by Locust's status and log.
        self.closing.enter_context(theirs)
        hosts.add("", trio.SocketStream(trio.socket.from_stdlib_socket(ours)))
        options = leading_options(self._users, self._layout.web)
        await run_locust(options, self._scratch, HostSettings(theirs.fileno(), toxiproxy))

    async def _gather_workers(
        self, hosts: Hosts, background: trio.Nursery, locust: trio.Nursery
    ) -> bool:
        """Waits for the workers, and says whether they are to carry the gateways."""
        layout, port = self._layout, free_port()
        listener = MasterListener(layout, Offer.of(self._specs, layout.workers), hosts, port, _say)
        await background.start(listener.run)
        options = leading_options(self._users, layout.web)
        options += ["--master", "--expect-workers", str(layout.workers)]
        options += ["--master-bind-host", LOOPBACK, "--master-bind-port", str(port)]
        locust.start_soon(run_locust, options, self._scratch)
        target = self._specs[0].target
        patience = JOIN_WITHIN_S + round(target.job_timeout if target else 0)  # for a trial job
        with trio.move_on_after(patience):
            await hosts.all_joined.wait()
            await listener.wait_for_trials()
        if not hosts.complete:
            raise LabError(f"{len(hosts)} of {layout.workers} workers joined in {patience} s.")
        if target is None:
            return False
        reason = tie_to_master(self._specs) or next(iter(listener.obstacles), "")
        unlike = [name for name, values in listener.values.items() if values != values_of(target)]
        if reason and unlike:
            # The master's gateway could neither hide their values, nor ask about their jobs.
            raise LabError(
                f"Every request must go through the master, since {reason}. So set the target's "
                f"variables on {unlike[0]} as they are on the master."
            )
        _say(
            f"Every request goes through the master, since {reason}."
            if reason
            else "Each worker carries a gateway, and reaches the target itself."
        )
        return not reason

    async def _play(self, hosts: Hosts, assignments: list[Assignment]) -> None:
        self.closing.enter_context(calm_collector(self._users if self._sides else 0))
        with trio.move_on_after(_OVERDUE_S + self._users / 10) as setting_up:
            await hosts.all_joined.wait()
            self._clock.start(await hosts.start(assignments, own_gateways=not self._sides))
        if setting_up.cancelled_caught:
            raise LabError("Locust did not get its devices ready in time.")
        self._started.set()
        recorders = [side.recorder for side in self._sides]
        async with trio.open_nursery() as storing, trio.open_nursery() as watching:
            watching.start_soon(self._tick, hosts)
            if recorders:
                part = "the gateway and server"
                # After the end, all the devices hang up at once, which delays nothing.
                left = max(spec.scenario.duration for spec in self._specs) - self._clock.now()
                watching.start_soon(watch_loop, part, recorders, SITE_TURNS, self.lags, left)
            for run in (run for run, spec in enumerate(self._specs) if spec.target):
                watching.start_soon(self._stop_early, hosts, run)
            for _ in self._specs:
                storing.start_soon(self._store, await hosts.next_finished())
            watching.cancel_scope.cancel()
        self.lags |= hosts.lags
        self._show_progress(1.0)

    async def _tick(self, hosts: Hosts) -> None:
        longest = max(spec.scenario.duration for spec in self._specs)
        while hosts.playing:
            if self._clock.now() > longest + _OVERDUE_S:
                raise LabError(f"The devices had not finished {_OVERDUE_S} s after the runs' end.")
            self._show_progress(min(0.99, max(0.0, self._clock.now() / self._expected_s)))
            await trio.sleep(0.5)

    async def _stop_early(self, hosts: Hosts, run: int) -> None:
        own = self._sides[run : run + 1]
        stop = EarlyStop(self._specs[run], self._jobs, self._clock.now)
        await stop.wait(lambda: [*(side.progress() for side in own), *hosts.progress(run)])
        hosts.stop(run)

    async def _store(self, parts: list[Finished]) -> None:
        run, at = parts[0].run, max(part.at for part in parts)
        if self._sides:
            of_devices = [event for part in parts for event in part.events]
            events = await self._sides[run].finish(Finished(run, at, of_devices))
        else:
            events = await trio.to_thread.run_sync(merge, [part.events for part in parts])
        index = self._indexes[run]
        self._keep(index, await trio.to_thread.run_sync(encode, events), at)
        del self._unfinished[index]
