import gc
import socket
import weakref
from contextlib import ExitStack
from unittest import mock

import pytest
import requests
import trio
import trio.testing

from chaoslab.engines.live.lag import SITE_TURNS, calm_collector, let_lag_be_noted, watch_loop
from chaoslab.engines.live.shard import _ReportingRecorder
from chaoslab.engines.live.toxiproxy.api import Toxic, ToxiproxyApi
from chaoslab.engines.live.toxiproxy.program import run_toxiproxy
from chaoslab.engines.wiring import Wiring
from chaoslab.errors import LabError
from chaoslab.network.route import Relay
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.interrupts import ungrouped
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.sockets import LOOPBACK, Address
from chaoslab.runtime.streams import Inbox
from chaoslab.scenario.load import parse
from chaoslab_reports.history import events as h
from lab_runs import fault, needs_toxiproxy


@pytest.mark.parametrize(("turn_s", "lags"), [(0.001, False), (0.05, True)])
async def test_a_busy_loop_lags_although_no_single_turn_is_slow(mock_clock, turn_s, lags):
    recorder = Recorder(trio.current_time)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch_loop, "the server", [recorder], SITE_TURNS)
        for _ in range(500):
            mock_clock.jump(turn_s)
            await trio.lowlevel.checkpoint()
        nursery.cancel_scope.cancel()
    assert bool(recorder.events) == lags


async def test_a_stall_that_lasts_until_the_end_of_a_run_is_noted(mock_clock):
    for _ in range(20):  # Trio shuffles the tasks of each turn
        recorder = Recorder(trio.current_time)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch_loop, "the server", [recorder], SITE_TURNS)
            await trio.testing.wait_all_tasks_blocked()
            mock_clock.jump(2)
            await let_lag_be_noted(SITE_TURNS)
            assert recorder.events
            nursery.cancel_scope.cancel()


@pytest.mark.parametrize(("to_begin", "to_end"), [(0.25, 0.25), (2, 0), (0, 2)])
async def test_a_late_fault_is_lag_and_has_its_true_times(autojump_clock, to_begin, to_end):
    delays = iter([to_begin, to_end])

    class SlowRelay(Relay):
        async def follow(self, conditions):
            await trio.sleep(next(delays))

    slowdown = fault("network", "3s", "5s", 'rtt = "1s"')
    spec, worst = RunSpec(parse(f'duration = "1m"\n{slowdown}', "test"), "default"), {}
    recorder = _ReportingRecorder(trio.current_time, print, worst, "")
    wiring = Wiring(spec, Scheduler(trio.current_time), recorder)
    wiring.add_simulated_device(0, SlowRelay(lambda sink: Inbox()))
    async with trio.open_nursery() as nursery:
        wiring.faults.add(nursery, wiring.plan.devices[0].faults[0], wiring.devices[0])
    times = {type(event): event.at for event in recorder.events}
    assert (times[h.FaultBegan], times[h.FaultEnded]) == (3 + to_begin, 8 + to_end)
    assert worst == {"the faults": max(to_begin, to_end)}
    assert (h.LabLagged in times) == (2 in (to_begin, to_end))


@pytest.mark.programs
async def test_the_toxics_of_one_instant_go_to_toxiproxy_together(nursery, tmp_path):
    address = Address(LOOPBACK, await nursery.start(run_toxiproxy, needs_toxiproxy(), tmp_path))
    api, names = ToxiproxyApi(address), [f"device{number}" for number in range(40)]
    for name in names:
        await api.create_proxy(name, Address(LOOPBACK, 1))
    present = {}
    for latency in (5, 9):
        toxics = {"slow": Toxic("latency", "upstream", {"latency": latency})}
        with mock.patch("trio.open_tcp_stream", wraps=trio.open_tcp_stream) as connect:
            async with trio.open_nursery() as instant:
                for name in names:
                    instant.start_soon(api.set_toxics, name, toxics, present)
        assert connect.call_count == 1
        present = toxics
    with requests.Session() as session:
        session.trust_env = False
        proxies = session.get(f"http://{address}/proxies").json()
    assert [proxies[name]["toxics"][0]["attributes"]["latency"] for name in names] == [9] * 40
    with pytest.raises(LabError, match="404"):
        await api.set_toxics("unknown", toxics, {})


@pytest.mark.programs
@pytest.mark.parametrize("proxies", [1, 2])  # the last file goes to an accept, or to a dial
async def test_toxiproxy_out_of_files_is_the_labs_failure(tmp_path, proxies):
    limited = tmp_path / "limited"
    limited.write_text(f'#!/bin/sh\nulimit -n 24\nexec "{needs_toxiproxy()}" "$@"\n')
    limited.chmod(0o755)

    async def use_up_its_files(sockets):
        upstream = Address(
            *sockets.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()
        )
        async with trio.open_nursery() as nursery:
            port = await nursery.start(run_toxiproxy, limited, tmp_path)
            api = ToxiproxyApi(Address(LOOPBACK, port))
            ports = [await api.create_proxy(f"device{n}", upstream) for n in range(proxies)]
            for _ in range(20):
                sockets.enter_context(socket.create_connection((LOOPBACK, ports[0])))

    expected = pytest.raises(LabError, match="Toxiproxy ran out of open files")
    with ExitStack() as sockets, expected, ungrouped(), trio.fail_after(60):
        await use_up_its_files(sockets)


def test_garbage_is_set_aside_only_as_devices_start_and_only_until_the_end():
    class Loop:
        def __init__(self):
            self.itself = self

    def garbage_before_many_objects():
        garbage = weakref.ref(Loop())
        kept.extend([] for _ in range(50_000))
        return garbage

    kept, before = [], (gc.get_threshold(), list(gc.callbacks))
    with calm_collector(devices=10):
        early, late = garbage_before_many_objects(), garbage_before_many_objects()
        assert early() is not None
        assert late() is None
    gc.collect()
    assert early() is None
    assert (gc.get_threshold(), gc.callbacks) == before


@pytest.mark.parametrize(("stall_at", "noted"), [(4.75, True), (5.25, False)])
async def test_a_stall_is_lag_only_if_it_begins_before_the_end(autojump_clock, stall_at, noted):
    recorder, worst = Recorder(trio.current_time), {}
    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch_loop, "loop", [recorder], SITE_TURNS, worst, 5)
        await trio.sleep(stall_at)
        autojump_clock.jump(2)
    assert (bool(recorder.events), worst["loop"] > 1) == (noted, noted)
