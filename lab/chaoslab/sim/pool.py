"""Spreads runs over the cores."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

from chaoslab.errors import LabError
from chaoslab.run_spec import RunSpec
from chaoslab.sim.engine import simulate
from chaoslab_reports.history import encode


def run_all(
    specs: Sequence[RunSpec],
    keep: Callable[[int, bytes, float], None],
    show_progress: Callable[[float], None],
) -> None:
    """`keep` gets each run's index, history and wall time; `show_progress` the share done."""
    costs = [_estimate_cost(spec) for spec in specs]
    longest_first = sorted(range(len(specs)), key=lambda index: -costs[index])
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(
        min(len(specs), _cores()), multiprocessing.get_context("spawn"), _start_worker
    )
    try:
        # Workers inherit this, so Ctrl-C reaches only the process that tidies up.
        interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            futures = {pool.submit(_run, specs[index]): index for index in longest_first}
        finally:
            signal.signal(signal.SIGINT, interrupt)
        done = 0.0
        for future in as_completed(futures):
            index = futures.pop(future)
            keep(index, *future.result())
            done += costs[index]
            show_progress(done / sum(costs))
    except BrokenExecutor as error:
        raise LabError("A simulation process died. It may have run out of memory.") from error
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _estimate_cost(spec: RunSpec) -> float:
    """Roughly in requests. It only orders the runs and moves the progress bar."""
    scenario, strategy = spec.scenario, spec.strategy
    per_event = 1.0 if strategy.transport == "long-poll" else 0.3
    per_device = scenario.devices.operations * (3 + per_event * scenario.job.progress_events)
    if strategy.transport == "poll" or strategy.backoff == "fixed":
        per_device += 0.3 * scenario.duration / strategy.poll_interval
    elif any(fault.lasts for fault in scenario.faults):
        per_device += 0.02 * scenario.duration
    return scenario.devices.count * per_device


def _start_worker() -> None:
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run(spec: RunSpec) -> tuple[bytes, float]:
    began = time.perf_counter()
    stored = encode(simulate(spec))
    wall_s = time.perf_counter() - began
    gc.collect()
    return stored, wall_s
