"""`verify` of an app on the virtual clock: its restart, its day away and its hunt."""

import json
import shlex
from dataclasses import replace

import pytest
from msgspec import structs

from chaoslab.features.verify import hunt, scenarios
from chaoslab.features.verify.folder import report_on_verification
from chaoslab.store.out_folder import claim
from chaoslab.store.run_folder import RunFolder
from chaoslab.target_file.load import load_target
from chaoslab_reports.analysis.verification import (
    HuntRecord,
    ScenarioRecord,
    Verification,
    judge,
)
from lab_runs import chaoslab
from small_app import write_small

ONLY_A_HUNT = Verification(
    target="target.toml",
    job_s=3.0,
    problem="",
    accept=(),
    probes=(),
    scenarios=(ScenarioRecord("hunt", "It hunts", {}),),
    left_out={},
    limitations=(),
)


def verdicts(out):
    found = json.loads((out / "results.json").read_text())["scenarios"]
    return {each["id"]: each["verdict"] for each in found}


@pytest.mark.parametrize(("hours", "day_away", "status"), [(24, "pass", 0), (22, "fail", 1)])
def test_a_key_must_last_a_day_and_what_is_known_is_not_hunted(
    hours, day_away, status, tmp_path, monkeypatch
):
    monkeypatch.setattr(hunt, "SCHEDULES", 3)  # two submits, a restart and a long absence
    monkeypatch.setattr(scenarios, "SCENARIOS", {"restart": "", "day-away": "", "hunt": ""})
    write_small(tmp_path, {"24 * 3600": f"{hours} * 3600"}, tables='[check]\naccept = ["restart"]')
    done = chaoslab("verify", "target.toml", "--out", "out", "--no-report", cwd=tmp_path)
    assert verdicts(tmp_path / "out") == {"restart": "fail", "day-away": day_away, "hunt": "pass"}
    assert (done.returncode, "at least 24 hours" in " ".join(done.stdout.split())) == (
        status,
        bool(status),
    )
    assert "KeyError in small.py" in done.stdout
    assert "real job" not in done.stderr
    before = (tmp_path / "out/summary.md").read_text()
    assert chaoslab("report", "out", cwd=tmp_path).returncode == status
    assert (tmp_path / "out/summary.md").read_text() == before


def test_what_the_hunt_finds_is_a_file_in_the_folder_that_replays(tmp_path):
    target, out = load_target(str(write_small(tmp_path))), tmp_path / "out"
    with claim(out) as claimed:
        folder = RunFolder.create(claimed, [])
        found = hunt.hunt_into(folder, target, ONLY_A_HUNT)
        assert report_on_verification(folder, found, draw=False) == 1
    [told] = json.loads((out / "results.json").read_text())["scenarios"]
    assert "shrank to: " in told["evidence"]
    assert told["replay"] in (out / "summary.md").read_text()
    assert str(out / "scenarios/hunt.toml") in told["replay"]
    again = chaoslab(*shlex.split(told["replay"])[1:], "--out", tmp_path / "again", "--no-report")
    assert again.returncode == 1
    first, second = (next(each.glob("histories/*")) for each in (out, tmp_path / "again"))
    assert first.read_bytes() == second.read_bytes()

    runs = folder.assess()
    assert (
        judge(structs.replace(found, accept=("hunt",)), runs, folder.history_of).verdict == "pass"
    )
    mended = [replace(runs[0], verdict="pass")]
    assert judge(found, mended, folder.history_of).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("record", "accept"),
    [(None, ("hunt",)), (HuntRecord(schedules=9, operations=0, harmful=False, problem="No."), ())],
)
def test_a_hunt_that_did_not_end_or_could_not_judge_is_no_pass(record, accept):
    stored = structs.replace(ONLY_A_HUNT, hunt=record, accept=accept)
    assert judge(stored, [], list).verdict == "inconclusive"
