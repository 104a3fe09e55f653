"""The built-in scenarios on private back ends, with their times cut down."""

import json
from importlib.resources import files

import psutil
import pytest

from backend_needs import OUTSIDE, needs_backend
from lab_runs import chaoslab_process, needs_toxiproxy

pytestmark = [pytest.mark.programs, pytest.mark.wall_clock]

SHORTER = {
    "multi-step": {
        '"70s"': '"24s"',
        '"0s..10s"': '"0s..1s"',
        '"9s"': '"6s"',
        '"11s"': '"4s"',
        'for = "2s"': '[server]\nworkers = "BACKEND"\nworker_timeout = "3s"',
    },
    "fire-and-forget": {
        '"12m"': '"24s"\npatience = "4s"',
        '"0s..10s"': '"0s..1s"',
        '"20s..30s"': '"3s"',
        '"15s"': '"1s"',
        '"10m"': '"10s"',
    },
    "poison-job": {
        '"20m"': '"24s"\npatience = "4s"',
        '"0s..15m"': '"0s..1s"',
        '"4s"\nprog': '"200ms"\nprog',
        '"20%"': '"30%"',
        '"10s"': '"1s"',
    },
}


@pytest.fixture(scope="module", params=OUTSIDE)
def metrics(request, tmp_path_factory):
    backend, folder = needs_backend(request.param), tmp_path_factory.mktemp("scenarios")
    needs_toxiproxy()
    for name, changes in SHORTER.items():
        text = files("chaoslab_scenarios").joinpath(f"{name}.toml").read_text()
        for old, new in changes.items():
            assert text.count(old) == 1, (name, old)
            text = text.replace(old, new.replace("BACKEND", backend))
        (folder / f"{name}.toml").write_text(text)
    scratch = folder / "scratch"
    scratch.mkdir()
    options = ["--backend", backend, "--devices", 10, "--out", "out", "--no-report"]
    for strategy in ("default", "no-compensation", "ask-later"):
        options += ["--strategy", strategy]
    done = chaoslab_process(
        "run", *folder.glob("*.toml"), *options, cwd=folder, TMPDIR=str(scratch)
    )
    assert done.returncode == 0 or "fell behind its clock" in " ".join(done.stdout.split()), done
    assert f"--backend {backend}" in (folder / "out" / "runs.json").read_text()
    assert list(scratch.iterdir()) == []
    left = [p for p in psutil.process_iter(["cwd"]) if str(scratch) in (p.info["cwd"] or "")]
    assert left == []
    runs = json.loads((folder / "out" / "results.json").read_text())["runs"]
    return {(run["scenario"], run["strategy"]): run["metrics"] for run in runs}


def test_every_result_is_shown_and_no_job_is_made_twice(metrics):
    assert len(metrics) == 6
    assert {(each["shown"], each["duplicate_jobs"]) for each in metrics.values()} == {(10, 0)}


def test_the_kill_repeats_steps_and_only_the_control_misses_compensations(metrics):
    remedy, control = (metrics["multi-step", name] for name in ("default", "no-compensation"))
    assert 0 < remedy["steps_repeated"] <= 10
    assert remedy["takeover_s"] is not None
    assert remedy["compensations_missed"] == 0 < control["compensations_missed"]


def test_with_no_kill_no_step_is_repeated(metrics):
    calm = [each for (scenario, _), each in metrics.items() if scenario != "multi-step"]
    assert [each["steps_repeated"] for each in calm] == [0] * 4
