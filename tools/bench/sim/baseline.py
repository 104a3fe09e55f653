"""The lab as it was before it was tuned, to time beside today's."""

import compileall
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[3]
BASELINE = "9e99a63"
_PARTS = ("lab", "server", "clients", "reports")
# The baseline's own benchmark times each scenario that it is sent.
TIME_AT_BASELINE = """
import json, sys
from tools.bench.sim.runs import RunSpec, parse, timed, worker_pool
with worker_pool(1) as pool:
    for scenario, strategy in map(json.loads, sys.stdin):
        print(timed(pool, RunSpec(parse(scenario, "bench"), strategy)).cpu_s, flush=True)
"""


@contextmanager
def baseline_environment() -> Iterator[dict[str, str]]:
    """Gives the variables with which Python imports the baseline's code and scenarios."""
    archive = subprocess.run(["git", "archive", BASELINE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise SystemExit(f"This benchmark needs a clone that has the commit {BASELINE}.")
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        scenarios = Path(folder, "scenarios").rename(Path(folder, "chaoslab_scenarios"))
        (scenarios / "__init__.py").touch()  # or the package would hold today's scenarios too
        parts = [Path(folder, part) for part in _PARTS]
        # An installed program has its bytecode, so neither version is timed compiling it.
        for part in (*parts, *(ROOT / part for part in _PARTS)):
            compileall.compile_dir(part, quiet=1)
        # A safe path leaves out the current folder, which may hold today's tools.
        path = os.pathsep.join(map(str, (*parts, folder)))
        yield os.environ | {"PYTHONPATH": path, "PYTHONSAFEPATH": "1"}


@contextmanager
def at_baseline() -> Iterator[Callable[[str, str], float]]:
    """Gives what times a scenario and a strategy at the baseline's commit."""
    with (
        baseline_environment() as env,
        subprocess.Popen(
            [sys.executable, "-c", TIME_AT_BASELINE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
            text=True,
        ) as lab,
    ):

        def time_scenario(scenario: str, strategy: str) -> float:
            assert lab.stdin
            assert lab.stdout
            print(json.dumps([scenario, strategy]), file=lab.stdin, flush=True)
            return float(lab.stdout.readline())

        yield time_scenario
