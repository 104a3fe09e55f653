"""Every example shape is a right server, so `check` raises no alarm on any."""

import json

import pytest

from lab.features.check.checking import on_virtual_clock
from lab_runs import chaoslab
from shaped_api import EXAMPLES, IN_PROCESS, ShapedApi

NAMES = sorted(file.stem for file in EXAMPLES.iterdir())


@pytest.mark.parametrize("name", NAMES)
def test_it_passes(name):
    with on_virtual_clock(ShapedApi()):
        done = chaoslab("check", EXAMPLES / f"{name}.toml", "--json", **IN_PROCESS)
    assert done.returncode == 0, done.stdout + done.stderr
    verdicts = {probe["id"]: probe["verdict"] for probe in json.loads(done.stdout)["probes"]}
    assert verdicts["status-terminal"] == "pass"
    assert verdicts["key-replay"] == ("fail" if name == "polling-only" else "pass")
    streams = "[events]" in (EXAMPLES / f"{name}.toml").read_text()
    assert verdicts["events-resume"] == ("pass" if streams else "unknown")
