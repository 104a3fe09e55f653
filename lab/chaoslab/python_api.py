"""Runs scenarios from Python.

The command line does the work in a process of its own. So the caller's threads, signal handlers,
event loop and `__main__` are never touched, and both ways in give the same answers.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from chaoslab.errors import LabError, UsageError
from chaoslab.result import Result, RunResult

Name = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The options of `chaoslab run`. None is the same as leaving one out."""

    strategy: str | Sequence[str] | None
    engine: Literal["sim", "live"] | None
    seed: int | None
    seeds: int | None
    devices: int | None
    point: str | Sequence[str] | None
    target: Name | None
    allow_remote: bool
    nginx: bool
    backend: Literal["pool", "bullmq", "temporal"] | None
    workers: int | None
    listen: str | int | None
    web: str | int | None
    baseline: Name | None
    out: Name | None  # without it, no file is kept


def run(scenario: Name, *more: Name, **options: Unpack[Options]) -> Result:
    """Run built-in scenarios or files, and wait for the result.

    Raises UsageError for bad input or a missing tool, and LabError if the lab itself failed.
    """
    __tracebackhide__ = True
    with _folder(options) as folder:
        command = _command((scenario, *more), options, folder)
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=_env())
        return _read(done, folder, kept=bool(options.get("out")))


async def run_async(scenario: Name, *more: Name, **options: Unpack[Options]) -> Result:
    """As `run`, but other Trio tasks go on meanwhile, and it can be cancelled."""
    __tracebackhide__ = True
    import trio

    with _folder(options) as folder:
        command = _command((scenario, *more), options, folder)
        done = await trio.run_process(
            command, capture_stdout=True, capture_stderr=True, check=False, env=_env()
        )
        return _read(done, folder, kept=bool(options.get("out")))


@contextmanager
def _folder(options: Options) -> Iterator[Path]:
    if out := options.get("out"):
        yield Path(out)
    else:
        with tempfile.TemporaryDirectory(prefix="chaoslab-") as scratch:
            yield Path(scratch)


def _command(scenarios: Sequence[Name], options: Options, folder: Path) -> list[str]:
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        raise TypeError(f"Unknown option {unknown[0]!r}; expected {list(Options.__annotations__)}.")
    # -P keeps the caller's files, such as a random.py in the working folder, off the import path.
    words = [sys.executable, "-P", "-m", "chaoslab", "run"]
    for name, value in {**options, "out": folder}.items():
        if name in ("allow_remote", "nginx"):
            # "false" from an environment variable must not count as consent.
            if value is not None and not isinstance(value, bool):
                raise TypeError(f"{name} must be True or False, not {value!r}.")
            words += [f"--{name.replace('_', '-')}"] if value else []
        elif value is not None:
            values = value if isinstance(value, list | tuple) else [value]
            words += [
                f"--{name}={os.fspath(v) if isinstance(v, os.PathLike) else v}" for v in values
            ]
    return [*words, "--", *(os.fspath(each) for each in scenarios)]


def _env() -> dict[str, str]:
    return {**os.environ, "PYTHONIOENCODING": "utf-8", "TTY_COMPATIBLE": "0"}


def _read(done: "subprocess.CompletedProcess[bytes]", path: Path, *, kept: bool) -> Result:
    __tracebackhide__ = True
    # These are slow to import, and `import chaoslab` is paid by every command.
    from chaoslab.store.run_folder import REPORT, RunFolder
    from chaoslab_reports.analysis.grid import run_name
    from chaoslab_reports.analysis.overall import overall

    if done.returncode == 2:
        raise UsageError(_message(done))
    # The exit status cannot tell a result from a crash, and `out` may hold earlier results.
    if b"\nReport: " not in done.stdout or (folder := RunFolder.open(path)).unfinished:
        raise LabError(_message(done))
    runs = folder.assess()
    comparison = folder.compare(runs)
    found = overall(runs, comparison)
    lines = [found.line, *found.notes]
    for each in (each for each in runs if each.reasons):
        lines += [f"{each.verdict.upper()} {run_name(each)}", *_indented(each.reasons, each.replay)]
    if comparison:
        for pair in comparison.noteworthy:
            lines += [f"{pair.standing}: {pair.name}", *_indented(pair.lines, pair.replay)]
    verdict = found.verdict if done.returncode == found.exit_status else "inconclusive"
    if verdict == "none":
        lines.append("Nothing was checked. Add an [[expect]] table, or assert on the metrics.")
    return Result(
        verdict,
        tuple(
            RunResult(
                r.start.scenario,
                r.start.strategy,
                r.start.seed,
                r.verdict,
                r.metrics,
                tuple(r.reasons),
                r.replay,
                tuple(r.limitations),
            )
            for r in runs
        ),
        tuple(
            f"{pair.name}: {regression}"
            for pair in (comparison.pairs if comparison else [])
            for regression in pair.regressions
        ),
        "\n".join(lines + ([f"Report: {path / REPORT}"] if kept else [])),
        path if kept else None,
    )


def _indented(reasons: Sequence[str], replay: str) -> list[str]:
    return [f"  {line}" for line in (*reasons, *([f"Replay: {replay}"] if replay else []))]


def _message(done: "subprocess.CompletedProcess[bytes]") -> str:
    """The command's own words, without the progress that came before them."""
    said = done.stderr.decode(errors="replace").replace("\r\n", "\n").strip()
    start = re.search(r"^(chaoslab: |Error: |(?=Traceback ))", said, re.MULTILINE)
    return said[start.end() :] if start else said or f"It ended with status {done.returncode}."
