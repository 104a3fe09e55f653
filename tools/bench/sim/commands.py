"""Whole commands, with every process that they start."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil  # type: ignore[import-untyped]

from chaoslab.store.run_folder import RunFolder
from tools.bench.figure import Figure

from .runs import require_all_shown

CHAOSLAB = [sys.executable, "-m", "chaoslab"]
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024

# Every device has its stream open at the same time.
SCALE = """
duration = "3m"
compare = ["default"]
devices = { start = "0s..10s" }
job = { duration = "2m" }
"""


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_bytes: int
    guest_bytes: int  # the peak of its largest process with a user's code


def scale() -> Iterator[Figure]:
    # The small runs go on both sides of the large one, in case the machine's speed drifts.
    costs = [cost_of(SCALE, "--devices", str(count)) for count in (1, 1_000, 10_000, 1_000, 1)]
    ones, thousands, large = costs[::4], costs[1::2], costs[2]
    fixed, small = (median(cost.cpu_s for cost in pair) for pair in (ones, thousands))
    # Starting up and drawing cost the same at any size, which flatters the plain ratio.
    growth = (large.cpu_s - fixed) / (small - fixed)
    yield Figure(
        "Time for 10,000 devices, over that for 1,000",
        "It times the whole of `chaoslab run`, with its report. Each device follows one 2-minute "
        "job, so every stream is open at once.",
        f"{large.cpu_s:.1f} CPU s; beyond the cost of one device, the ratio is {growth:.1f}",
        f"{small:.1f} CPU s for 1,000 devices, and {fixed:.1f} for one",
        f"{large.cpu_s / small:.1f}",
        "at most 11",
        large.cpu_s / small <= 11,
    )
    yield Figure(
        "Memory for 10,000 devices",
        "It is the peak resident size of that command, summed over its processes.",
        f"{large.peak_bytes / 1e9:.2f} GB",
        f"{max(cost.peak_bytes for cost in thousands) / 1e9:.2f} GB for 1,000 devices",
        f"{large.peak_bytes / 1e9:.2f} GB",
        "at most 0.6 GB",
        large.peak_bytes <= 0.6e9,
    )


def small_run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as out:
        command = [*CHAOSLAB, "run", "nat-drop", "--devices", "1", "--out", out]
        rounds = [(times([*command, "--no-report"])[0], times(command)[0]) for _ in range(5)]
    ours, drawn = map(median, zip(*rounds, strict=True))
    yield Figure(
        "Four runs of one device",
        "It is the median of 5 rounds of `chaoslab run nat-drop --devices 1 --no-report`, with "
        "every process that it starts.",
        f"{ours:.2f} CPU s",
        f"{drawn:.2f} CPU s with the page and charts",
        f"{ours:.2f} s",
        "at most 1.5 s",
        ours <= 1.5,
    )


def help_text() -> Iterator[Figure]:
    rounds = [
        (*times([*CHAOSLAB, "--help"]), *times([sys.executable, "-c", "pass"])) for _ in range(15)
    ]
    ours, our_wall, python, python_wall = map(median, zip(*rounds, strict=True))
    yield Figure(
        "`chaoslab --help`",
        "It is the median of 15 rounds.",
        f"{ours:.3f} CPU s, and {our_wall:.3f} s on the wall clock",
        f"{python:.3f} CPU s, and {python_wall:.3f} s, for Python to start and do nothing",
        f"{ours:.2f} s",
        "under 0.3 s",
        ours < 0.3,
    )


def times(command: list[str], env: Mapping[str, str] | None = None) -> tuple[float, float]:
    """CPU seconds, and seconds on the wall clock."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, capture_output=True, check=True, env=env)
    after, wall_s = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - began
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall_s


def cost_of(scenario: str, *options: str) -> Cost:
    """What `chaoslab run` takes for a scenario with one strategy."""
    with tempfile.TemporaryDirectory() as scratch:
        file, out = Path(scratch, "scale.toml"), Path(scratch, "out")
        file.write_text(scenario)
        cost = watched([*CHAOSLAB, "run", str(file), *options, "--out", str(out)])
        require_all_shown(*RunFolder.open(out).assess())
    return cost


def watched(command: list[str], env: Mapping[str, str] | None = None) -> Cost:
    """What a command takes, with the memory of its processes read ten times a second."""
    began = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as said,
        subprocess.Popen(command, stdout=said, stderr=said, env=env) as process,
    ):
        tree, peak, guest = psutil.Process(process.pid), 0, 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            whole, largest_guest = _resident_bytes(tree)
            peak, guest = max(peak, whole), max(guest, largest_guest)
            time.sleep(0.1)
        _, status, usage = ended  # which counts the workers too
        if status:
            said.seek(0)
            raise SystemExit(f"The benchmark's run failed:\n{said.read()}")
    cpu_s, wall_s = usage.ru_utime + usage.ru_stime, time.perf_counter() - began
    return Cost(cpu_s, wall_s, max(peak, usage.ru_maxrss * MAXRSS_BYTES), guest)


def _resident_bytes(tree: psutil.Process) -> tuple[int, int]:
    """Of all its processes, and of the largest guest."""
    with suppress(psutil.NoSuchProcess):
        sizes = {each: each.memory_info().rss for each in [tree, *tree.children(recursive=True)]}
        guests = [size for each, size in sizes.items() if "chaoslab_guest" in str(each.cmdline())]
        return sum(sizes.values()), max(guests, default=0)
    return 0, 0
