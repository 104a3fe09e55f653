"""A pool of simulation processes stops at once, whatever happens to it."""

import multiprocessing
import os
import resource
import signal
import sys
import time
from multiprocessing.process import BaseProcess

import psutil
import pytest

from chaoslab.engines.sim import pool
from chaoslab.errors import LabError


@pytest.fixture(autouse=True, params=["spawn", "fork"] if sys.platform == "linux" else ["spawn"])
def no_worker_is_left(request, monkeypatch):
    monkeypatch.setattr(pool, "_can_fork", lambda: request.param == "fork")
    monkeypatch.setattr(pool, "_cores", lambda: 2)
    yield
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_a_worker_starts_is_not_lost(stop, monkeypatch):
    start = BaseProcess.start
    monkeypatch.setattr(BaseProcess, "start", lambda new: (start(new), os.kill(os.getpid(), stop)))
    usual = signal.signal(stop, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), pool.worker_pool(2) as workers:
            workers.submit(abs, -1).result()
    finally:
        signal.signal(stop, usual)


def test_ctrl_c_spares_a_worker_that_is_starting_and_its_errors_come_back():
    with pool.worker_pool(1) as workers:
        os.kill(multiprocessing.active_children()[0].pid, signal.SIGINT)
        assert list(workers.in_order(abs, range(0, -9, -1))) == list(range(9))
        with pytest.raises(RuntimeError, match="ValueError: invalid literal"):
            workers.submit(int, "x").result()


@pytest.mark.parametrize("victim", [min, max])
def test_a_killed_worker_is_noticed_while_the_other_works_on(victim):
    with pool.worker_pool(2) as workers:
        tasks = [workers.submit(time.sleep, 600) for _ in range(2)]
        os.kill(victim(each.pid for each in multiprocessing.active_children()), signal.SIGKILL)
        with pytest.raises(LabError, match=r"died \(status -9\)"):
            tasks[0].result()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on another process's memory")
def test_a_worker_that_runs_out_of_memory_stops_though_its_work_would_not():
    swallowing = "while True:\n try: bytes(1 << 30)\n except MemoryError: time.sleep(0.01)"
    with pool.worker_pool(1) as workers:
        worker = psutil.Process(multiprocessing.active_children()[0].pid)
        workers.submit(abs, 0).result()
        task = workers.submit(exec, f"import time\n{swallowing}")
        worker.rlimit(resource.RLIMIT_AS, (1 << 20, 1 << 20))
        with pytest.raises(LabError, match="ran out of memory"):
            task.result()
