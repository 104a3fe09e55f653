"""The headline comparison, its report and `explain`, each beside the baseline's commit."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median

from chaoslab.store.manifest import CACHE
from chaoslab.store.run_folder import RunFolder
from tools.bench.figure import Figure

from .baseline import BASELINE, baseline_environment
from .commands import CHAOSLAB, times, watched
from .runs import ROUNDS


def figures() -> Iterator[Figure]:
    with baseline_environment() as env, tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "now"), Path(scratch, "then")
        yield from _compare(ours, theirs, env)
        for command in ("report", "explain"):
            yield _reading(command, ours, theirs, env)


def _compare(ours: Path, theirs: Path, env: Mapping[str, str]) -> Iterator[Figure]:
    now = watched([*CHAOSLAB, "run", "--out", str(ours)])
    then = watched([*CHAOSLAB, "run", "--out", str(theirs)], env)
    runs, old_runs = (RunFolder.open(folder).finished for folder in (ours, theirs))
    ratio = now.wall_s / then.wall_s
    yield Figure(
        f"Time for `make compare`, over that at commit {BASELINE}",
        "It is the wall time of one `chaoslab run` with no arguments, with its report. Each "
        "version plays its own headline comparison.",
        f"{now.wall_s:.1f} s on the wall clock, and {now.cpu_s:.1f} CPU s, for {runs} runs",
        f"{then.wall_s:.1f} s, and {then.cpu_s:.1f} CPU s, for {old_runs} runs",
        f"{ratio:.2f}",
        "at most 0.6",
        ratio <= 0.6,
    )
    yield Figure(
        "Memory for `make compare`",
        "It is the peak resident size of that command, summed over its processes.",
        f"{now.peak_bytes / 1e9:.2f} GB",
        f"{then.peak_bytes / 1e9:.2f} GB at commit {BASELINE}",
        f"{now.peak_bytes / 1e9:.2f} GB",
        "at most 1 GB",
        now.peak_bytes <= 1e9,
    )


def _reading(command: str, ours: Path, theirs: Path, env: Mapping[str, str]) -> Figure:
    new, old = ([*CHAOSLAB, command, str(folder)] for folder in (ours, theirs))
    rounds = [(times(new)[0], times(old, env)[0]) for _ in range(ROUNDS)]
    now, then = map(median, zip(*rounds, strict=True))
    ratio = median(new_s / old_s for new_s, old_s in rounds)
    (ours / CACHE).unlink()
    uncached = times(new)[0]  # which writes the cache again
    return Figure(
        f"Time for `{command}` on the headline comparison, over that at commit {BASELINE}",
        "Each version reads the folder as its own `make compare` left it. They take turns, and "
        f"it is the median ratio of {ROUNDS} rounds.",
        f"{now:.2f} CPU s; {uncached:.2f} without the folder's cache, as after an upgrade",
        f"{then:.2f} CPU s",
        f"{ratio:.2f}",
        "at most 0.5",
        ratio <= 0.5,
    )
