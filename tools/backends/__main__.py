"""Runs the trials, and writes their data file and the findings."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path

import trio

from chaoslab.errors import LabError
from chaoslab.runtime.interrupts import run_interruptibly
from chaoslab.systems.reference.backends.requirements import find_program, lacking
from chaoslab_server.backends import BACKENDS, OUTSIDE_BACKENDS
from chaoslab_server.backends.record import DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT, ServerProgram
from tools.results import tables
from tools.results.pages import updating

from . import crash, pace, visibility
from .crash import Crash, crash_trial
from .stack import Stack, stack_of

SHAPES = (1, 3)
ROUNDS = len(crash.KILLS_AT_S)
PACE_S = 5
MOST_SPREAD = 2
SHORT_TIMEOUT_S = 2
METHODS = {
    "method_of_kills": f"In each of {ROUNDS} rounds, {crash.JOBS} jobs of {crash.JOB_S} s arrive "
    f"{crash.ARRIVAL_GAP_S} s apart, and one in {crash.REFUSE_EVERY} is refused at its last step. "
    "The worker gets kill -9 meanwhile, or in the last round just after, and another starts 1 s "
    "later. A step takes effect as it begins, which is the worst case for repeats. Recovery runs "
    "from the kill until the last step that was cut short is taken up.",
    "method_of_jobs_per_s": f"In each of {ROUNDS} rounds of {PACE_S} s, {pace.CALLERS} callers "
    "each wait for a job that takes no time, through the whole API, and then send the next. Every "
    "store waits for the disk, and all processes share the cores.",
}


@dataclass
class Row:
    crashes: list[Crash] = field(default_factory=list)
    hurried: list[Crash] = field(default_factory=list)  # with the short timeout
    paces: list[float] = field(default_factory=list)


def _stands_in(backend: str) -> bool:
    program = BACKENDS[backend].program
    return program is not None and program.stands_in


async def measure(folder: Path) -> dict[tuple[int, str], Row]:
    rows = defaultdict[tuple[int, str], Row](Row)

    async def crash_often(stack: Stack, *, hurried: bool) -> None:
        for steps in SHAPES:
            row = rows[steps, stack.backend]
            for number, kill_at in enumerate(crash.KILLS_AT_S):
                trial = await crash_trial(stack, steps, f"{steps}-{number}", kill_at)
                if trial.run.reasons:
                    raise LabError(f"A trial on {stack.backend} was unsound: {trial.run.reasons}")
                (row.hurried if hurried else row.crashes).append(trial)

    async with AsyncExitStack() as exits:

        async def started(backend: str, name: str, *options: str) -> Stack:
            options += ("--concurrency", str(DEFAULT_CONCURRENCY))
            return await exits.enter_async_context(stack_of(backend, folder / name, *options))

        stacks = [await started(backend, backend) for backend in BACKENDS]
        print("Counting jobs a second...", file=sys.stderr)
        timed = [stack for stack in stacks if not _stands_in(stack.backend)]
        # In turns, so that a change in the machine's speed meets all alike. Round 0 warms up.
        for number in range(ROUNDS + 1):
            for steps, stack in ((steps, stack) for steps in SHAPES for stack in timed):
                found = await pace.jobs_per_second(stack, steps, PACE_S if number else 1)
                rows[steps, stack.backend].paces += [found] if number else []
        for (steps, backend), row in rows.items():
            if max(row.paces) > MOST_SPREAD * min(row.paces):
                raise LabError(f"Too unsteady: {steps} steps on {backend} gave {row.paces}.")
        print("Killing workers...", file=sys.stderr)
        async with trio.open_nursery() as nursery:
            for stack in stacks:
                nursery.start_soon(lambda each: crash_often(each, hurried=False), stack)
        short = ("--worker-timeout", str(SHORT_TIMEOUT_S))
        stacks = [
            await started(backend, f"{backend}-hurried", *short) for backend in OUTSIDE_BACKENDS
        ]
        async with trio.open_nursery() as nursery:
            for stack in stacks:
                nursery.start_soon(lambda each: crash_often(each, hurried=True), stack)
    return dict(rows)


def table_row(steps: int, backend: str, row: Row) -> tables.Row:
    """The counts are of the kills with the usual timeout, unless a column says otherwise."""
    usual, every = row.crashes, row.crashes + row.hurried
    found: tables.Row = {
        "steps": steps,
        "backend": backend,
        "jobs": crash.JOBS * len(usual),
        "jobs_lost": sum(each.lost for each in usual),
        "steps_cut_short": sum(each.cut for each in usual),
        "steps_repeated": sum(each.repeated for each in usual),
        "compensations_owed": sum(each.owed for each in usual),
        "compensations_missed": sum(each.missed for each in usual),
        "submits_turned_away": sum(each.turned_away for each in usual),
        "harms_at_either_timeout": sum(each.harmed for each in every),
        "earlier_steps_repeated_at_either_timeout": sum(each.went_back for each in every),
        "kills_with_no_repeat_at_either_timeout": sum(not each.repeated for each in every),
    }
    for name, trials in (("recovery", usual), ("short_timeout_recovery", row.hurried)):
        times = [round(each.takeover_s, 1) for each in trials if each.takeover_s is not None]
        found[f"{name}_least_s"] = min(times, default=None)
        found[f"{name}_most_s"] = max(times, default=None)
    for name, of in (("median", statistics.median), ("least", min), ("most", max)):
        found[f"jobs_per_s_{name}"] = round(of(row.paces)) if row.paces else None
    return found


def _conditions() -> dict[str, object]:
    versions = (
        f"{each.modules[0]} {version(each.modules[0])} on {program.title} {version_of(program)}"
        for each in BACKENDS.values()
        if (program := each.program)
    )
    return {
        "versions": "; ".join(versions),
        "cores": os.cpu_count(),
        "concurrency": DEFAULT_CONCURRENCY,
        "worker_timeout_s": DEFAULT_TIMEOUT,
        "short_worker_timeout_s": SHORT_TIMEOUT_S,
        **METHODS,
    }


def version_of(program: ServerProgram) -> str:
    said = subprocess.check_output([str(find_program(program)), "--version"], text=True)
    return str(re.findall(program.version_pattern, said)[0])


def main() -> None:
    if missing := [
        each for backend in BACKENDS.values() for each in lacking(backend, private=True)
    ]:
        sys.exit("\n".join(missing))
    with tempfile.TemporaryDirectory(prefix="chaoslab-") as scratch:
        try:
            rows = run_interruptibly(partial(measure, Path(scratch)))
            outlasted = list(visibility.rows(Path(scratch)))
        except LabError as error:
            sys.exit(f"The page is left as it was. {error}")
    with updating() as results:
        path = results / "data/backends.csv"
        tables.write(path, [table_row(*key, rows[key]) for key in sorted(rows, key=itemgetter(0))])
        tables.note_conditions(path, _conditions())
        tables.write(results / "data/visibility-timeout.csv", outlasted)


if __name__ == "__main__":
    main()
