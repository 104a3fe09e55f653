"""Spreads runs over the cores."""

import gc
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from typing import TypeVar

from chaoslab.errors import LabError
from chaoslab.run_spec import RunSpec
from chaoslab.sim.engine import simulate_into

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_all(
    specs: Sequence[RunSpec],
    keep: Callable[[int, bytes, float], None],
    show_progress: Callable[[float], None],
) -> None:
    """`keep` gets each run's index, history and wall time; `show_progress` the share done."""
    costs = [_estimate_cost(spec) for spec in specs]
    longest_first = sorted(range(len(specs)), key=lambda index: -costs[index])
    with worker_pool(len(specs)) as pool:
        futures = {pool.submit(_run, specs[index]): index for index in longest_first}
        done = 0.0
        for future in as_completed(futures):
            index = futures.pop(future)
            keep(index, *future.result())
            done += costs[index]
            show_progress(done / sum(costs))


class Pool:
    def __init__(self, executor: ProcessPoolExecutor, size: int) -> None:
        self._executor = executor
        self._size = size
        self._full_at = len(multiprocessing.active_children()) + size

    def submit(self, work: Callable[[Item], Result], item: Item) -> Future[Result]:
        if len(multiprocessing.active_children()) >= self._full_at:
            return self._executor.submit(work, item)
        # A new worker inherits this, so Ctrl-C reaches only the process that tidies up.
        interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            return self._executor.submit(work, item)
        finally:
            signal.signal(signal.SIGINT, interrupt)

    def in_order(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Works only a little ahead, so that a reader who stops early has wasted little."""
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(self.submit(work, item))
            if len(ahead) > 4 * self._size:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


@contextmanager
def worker_pool(most: int) -> Iterator[Pool]:
    """A process for each core, up to `most`. None outlives the block."""
    size = min(most, _cores())
    others = set(multiprocessing.active_children())
    executor = ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _start_worker)
    try:
        yield Pool(executor, size)
    except BrokenExecutor as error:
        raise LabError("A simulation process died. It may have run out of memory.") from error
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        executor.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _estimate_cost(spec: RunSpec) -> float:
    """Roughly in requests. It only orders the runs and moves the progress bar."""
    scenario, strategy = spec.scenario, spec.strategy
    per_event = 1.0 if strategy.transport == "long-poll" else 0.3
    job, every = scenario.job, scenario.messages.every
    per_job = 3 + per_event * job.events_in(job.duration.high) + (job.upload or 0) / 30_000
    per_device = scenario.devices.operations * (
        per_job + (job.duration.high / every if every else 0)
    )
    if strategy.transport == "poll" or strategy.backoff == "fixed":
        per_device += 0.3 * scenario.duration / strategy.poll_interval
    elif any(fault.lasts for fault in scenario.faults):
        per_device += 0.02 * scenario.duration
    return scenario.devices.count * per_device


def tune_collector() -> None:
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)


def _start_worker() -> None:
    tune_collector()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run(spec: RunSpec) -> tuple[bytes, float]:
    gc.collect()  # what the last run left; after a worker's final run it would be wasted
    began = time.perf_counter()
    try:
        # It has no name, so however the process ends, no half of a history is left behind.
        with tempfile.TemporaryFile() as file:
            simulate_into(file, spec)
            file.seek(0)
            return file.read(), time.perf_counter() - began
    except OSError as error:
        raise LabError(
            f"Cannot write a history to the temporary folder: {error}. "
            "Make room there, or name another in TMPDIR."
        ) from error
