"""Every example shape is a right server, so `check` raises no alarm on any."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab_runs import chaoslab_process
from shaped_api import EXAMPLES

pytestmark = pytest.mark.wall_clock

NAMES = sorted(file.stem for file in EXAMPLES.iterdir())


@pytest.fixture(scope="module")
def checked(environment):
    def check(name):
        return chaoslab_process("check", EXAMPLES / f"{name}.toml", "--json", **environment)

    with ThreadPoolExecutor(len(NAMES)) as threads:
        return dict(zip(NAMES, threads.map(check, NAMES), strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_it_passes(checked, name):
    done = checked[name]
    assert done.returncode == 0, done.stdout + done.stderr
    verdicts = {probe["id"]: probe["verdict"] for probe in json.loads(done.stdout)["probes"]}
    assert verdicts["status-terminal"] == "pass"
    assert verdicts["key-replay"] == ("fail" if name == "polling-only" else "pass")
    streams = "[events]" in (EXAMPLES / f"{name}.toml").read_text()
    assert verdicts["events-resume"] == ("pass" if streams else "unknown")
