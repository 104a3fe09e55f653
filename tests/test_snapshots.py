"""Every built-in scenario, at a small size, still gives the history and the results on record.

A change that means to alter them is followed by `make snapshots`, and its diff says which it did.
"""

import hashlib
import json
import os
from pathlib import Path

import msgspec
import pytest

from chaoslab.engines.sim.engine import simulate
from chaoslab.plan.selection import select_runs
from chaoslab.scenario.load import built_in_names, load
from chaoslab_reports.analysis.overall_verdict import overall
from chaoslab_reports.checker.run import assess
from chaoslab_reports.render.data_files import operations_csv, results_json

SNAPSHOTS = Path(__file__).with_name("snapshots")


def digest(content):
    return hashlib.sha256(content).hexdigest()[:12]


def snapshot(spec):
    start, *events = history = simulate(spec)
    run = assess(history)
    (result,) = json.loads(results_json([run], overall([run])))["runs"]
    return (
        f"{run.start.scenario} / {spec.strategy_name}: {run.verdict}, "
        f"start {digest(msgspec.json.encode(start))}, "
        f"{len(events)} events {digest(msgspec.json.Encoder().encode_lines(events))}, "
        f"results {digest(json.dumps(result).encode() + operations_csv([run]))}"
    )


@pytest.mark.parametrize("name", built_in_names())
def test_a_built_in_scenario_gives_what_is_on_record(name):
    devices = 1 if load(name).job.upload else 4  # an upload is thousands of packets
    specs = select_runs([name], [], engine="sim", seeds=[1], devices=devices)
    ends = (specs[0].scenario.name, specs[-1].scenario.name)  # of a sweep
    found = [snapshot(spec) for spec in specs if spec.scenario.name in ends]
    file = SNAPSHOTS / f"{name}.txt"
    if os.environ.get("CHAOSLAB_RECORD"):
        file.write_text("".join(f"{line}\n" for line in found))
    assert found == file.read_text().splitlines()
