"""Spreads runs over the cores.

The standard library's pools can miss a worker's death, or wait for ever on half of its answer.
Here each worker has a pipe of its own, whose end is its death.
"""

import gc
import mmap
import multiprocessing
import os
import signal
import tempfile
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Generic, TypeVar

from chaoslab.engines.sim.engine import simulate_into
from chaoslab.errors import LabError, UsageError
from chaoslab.guests.process import apart
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.interrupts import uninterrupted
from chaoslab_clients.strategy import Strategy

Item = TypeVar("Item")
Result = TypeVar("Result")

_OUT_OF_MEMORY = 12  # a worker's exit status
_HEADROOM = 32 << 20  # bytes, which are mapped and never touched
_WATCH_EVERY_S = 0.1


def run_all(
    specs: Sequence[RunSpec],
    keep: Callable[[int, bytes, float], None],
    show_progress: Callable[[float], None],
    second_plays: Collection[int] = (),
) -> None:
    """Simulates the runs.

    `keep` gets each run's index, history and wall time; `show_progress` the share done.
    The guests of `second_plays`, which are indices, share nothing with those of the others.
    """
    costs = [estimate_cost(spec) for spec in specs]
    longest_first = sorted(range(len(specs)), key=lambda index: -costs[index])
    done, total = 0.0, sum(costs)
    with worker_pool(len(specs)) as pool:
        show_progress(0.0)
        indices = {
            pool.submit(_run_apart if index in second_plays else _run, specs[index]): index
            for index in longest_first
        }
        while indices:
            task = pool.next_finished()
            index = indices.pop(task)
            keep(index, *task.result())
            done += costs[index]
            show_progress(done / total)


class Task(Generic[Result]):
    """Work that has been given to a pool."""

    def __init__(self, pool: "Pool") -> None:
        self._pool = pool
        self.outcome: tuple[Result, Exception | None] | None = None

    def result(self) -> Result:
        while self.outcome is None:
            self._pool.next_finished()
        result, error = self.outcome
        if error:
            raise error
        return result


class Pool:
    """Worker processes, each with one task at a time."""

    def __init__(self, workers: dict[Connection, BaseProcess]) -> None:
        self._workers = workers
        self._busy: dict[Connection, Task[Any]] = {}
        self._waiting: deque[tuple[Task[Any], object]] = deque()

    def submit(self, work: Callable[[Item], Result], item: Item) -> Task[Result]:
        task = Task[Result](self)
        self._waiting.append((task, (work, item)))
        self._hand_out()
        return task

    def in_order(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The results in order. It works only a little ahead, for a reader who may stop early."""
        tasks = (self.submit(work, item) for item in items)
        ahead = deque(islice(tasks, 4 * len(self._workers)))
        while ahead:
            ahead.extend(islice(tasks, 1))
            yield ahead.popleft().result()

    def next_finished(self) -> Task[Any]:
        """Waits for a task to finish. Raises LabError as soon as any worker has died."""
        # On Windows, Ctrl-C does not end a wait.
        while not (ready := wait(list(self._workers), timeout=0.5)):
            pass
        pipe = next(pipe for pipe in self._workers if pipe in ready)
        try:
            outcome = pipe.recv()
        except (EOFError, OSError):
            raise _death_of(self._workers[pipe]) from None
        task = self._busy.pop(pipe)
        task.outcome = outcome
        self._hand_out()
        return task

    def _hand_out(self) -> None:
        for pipe in self._workers:
            if self._waiting and pipe not in self._busy:
                self._busy[pipe], work = self._waiting.popleft()
                with suppress(OSError):  # `next_finished` finds that it has died
                    pipe.send(work)


def _death_of(worker: BaseProcess) -> LabError:
    worker.join(1)
    if worker.exitcode == _OUT_OF_MEMORY:
        return LabError("A simulation process ran out of memory. Allow more, or use fewer devices.")
    return LabError(
        f"A simulation process died (status {worker.exitcode}). "
        "If it was killed for want of memory, use fewer devices."
    )


@contextmanager
def worker_pool(most: int) -> Iterator[Pool]:
    """A process for each core, up to `most`. None outlives the block."""
    forking = _can_fork()
    context = (
        multiprocessing.get_context("fork") if forking else multiprocessing.get_context("spawn")
    )
    workers: dict[Connection, BaseProcess] = {}
    try:
        for _ in range(min(most, _cores())):
            with uninterrupted(), _sparing_children(forking):
                ours, theirs = context.Pipe()
                with theirs:
                    worker = context.Process(target=_work, args=(theirs,))
                    worker.start()
                workers[ours] = worker
        yield Pool(workers)
    finally:
        with uninterrupted():
            for pipe, started in workers.items():
                started.kill()
                pipe.close()
            for started in workers.values():
                started.join()


def _can_fork() -> bool:
    """Whether workers can be forked, which spares each of them the cost of importing the lab.

    Only on Linux, and with no other thread: a lock that one held would stay locked in the child.
    """
    try:
        return hasattr(os, "fork") and len(list(Path("/proc/self/task").iterdir())) == 1
    except OSError:
        return False


@contextmanager
def _sparing_children(forking: bool) -> Iterator[None]:
    """Masks Ctrl-C for processes started here, so that it reaches only the one that tidies up."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    if not forking:
        resource_tracker.ensure_running()  # spawning starts it, which would lift the mask
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def estimate_cost(spec: RunSpec) -> float:
    """A run's cost, roughly in requests. It only ranks runs and moves the progress bar."""
    scenario = spec.scenario
    strategy = spec.strategy if isinstance(spec.strategy, Strategy) else Strategy()
    transport = strategy.transports[0]
    per_event = 1.0 if transport.subscribes and not transport.streams else 0.3
    job, every = scenario.job, scenario.messages.every
    per_job = 3 + per_event * job.events_in(job.duration.high) + (job.upload or 0) / 30_000
    per_device = scenario.devices.operations * (
        per_job + (job.duration.high / every if every else 0)
    )
    if (transport.polls and not transport.holds_submit) or strategy.backoff.cap <= 1:
        per_device += 0.3 * scenario.duration / strategy.poll_interval
    elif any(fault.lasts for fault in scenario.faults):
        per_device += 0.02 * scenario.duration
    return scenario.devices.count * per_device


def tune_collector() -> None:
    gc.freeze()
    pace_collector(0)


def pace_collector(devices: int) -> None:
    """Collects as seldom in a large run as in one of 1,000, or its cost would outgrow the run's."""
    gc.set_threshold(100 * max(devices, 1_000), 4, 20)


def _work(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a fork inherits the handler
    tune_collector()
    threading.Thread(target=_watch, daemon=True).start()
    try:
        while True:
            pipe.send(_attempt(*pipe.recv()))
    except MemoryError:
        os._exit(_OUT_OF_MEMORY)
    except (EOFError, ConnectionError):
        pass  # the parent has gone


def _attempt(work: Callable[[Item], Result], item: Item) -> tuple[Result | None, Exception | None]:
    try:
        return work(item), None
    except (LabError, UsageError) as error:
        return None, error
    except Exception as error:
        if ExceptionGroup("", [error]).subgroup(MemoryError):
            raise MemoryError from None
        # As text, since a traceback cannot be pickled.
        return None, RuntimeError(f"In a simulation process:\n{traceback.format_exc()}")


def _watch() -> None:
    """Ends this worker with its parent, or just before it reaches a limit on memory.

    A MemoryError could land in the simulated server, which would answer 500 and carry on.
    """
    parent = multiprocessing.parent_process()
    assert parent is not None
    try:
        while parent.is_alive():
            mmap.mmap(-1, _HEADROOM, access=mmap.ACCESS_COPY).close()
            parent.join(_WATCH_EVERY_S)
    except (MemoryError, OSError):
        os._exit(_OUT_OF_MEMORY)
    os._exit(1)


def _run_apart(spec: RunSpec) -> tuple[bytes, float]:
    with apart():
        return _run(spec)


def _run(spec: RunSpec) -> tuple[bytes, float]:
    gc.collect()  # what the last run left; after a worker's final run it would be wasted
    pace_collector(spec.scenario.devices.count)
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
