"""The Python API, and the manual's examples of CI."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trio

import chaoslab
from chaoslab.config.from_dict import name_and_text
from lab_runs import chaoslab as command
from lab_runs import fault, needs

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/how-to/run-in-ci.md").read_text("utf-8")
DROP = f'duration = "2m"\n{fault("nat-drop", "2s")}[[expect]]\nstrategy = "naive"\nshown = "all"'


def test_the_manuals_examples_pass_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "random.py").write_text("raise SystemExit('not the one that was meant')")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, names)
    plain, awaited = (test for name, test in names.items() if name.startswith("test_"))
    with ThreadPoolExecutor() as threads:
        elsewhere = threads.submit(plain)
        trio.run(awaited)
        elsewhere.result()
    assert [file.name for file in tmp_path.iterdir()] == ["random.py"]


async def test_a_failure_says_why_and_how_to_replay_and_no_check_is_no_pass(tmp_path):
    (file := tmp_path / "drop.toml").write_text(DROP)
    out = tmp_path / "out"
    failed = chaoslab.run(
        file, strategy=["naive"], seed=4, seeds=2, devices=1, out=out, no_report=True
    )
    assert (failed.verdict, bool(failed), failed.out) == ("fail", False, out)
    with pytest.raises(AssertionError, match=r"found 0 of 1\n  Replay: chaoslab run .* --seed 5"):
        failed.assert_passed()
    with pytest.raises(ValueError, match="2 runs"):
        _ = failed.metrics
    unchecked = chaoslab.run(file, strategy="default", devices=1)
    assert (unchecked.verdict, unchecked.metrics["shown"]) == ("none", 1)
    with pytest.raises(AssertionError, match="Nothing was checked"):
        unchecked.assert_passed()


@pytest.mark.parametrize(
    ("scenario", "options", "error", "message"),
    [
        ("nat-drip", {}, chaoslab.UsageError, '^nat-drip: .*"nat-drop"'),
        ("calm", {"seeds": 0}, chaoslab.UsageError, "^Invalid value for '--seeds'"),
        ("calm", {"baseline": "nowhere"}, chaoslab.UsageError, "^--baseline: nowhere"),
        ("calm", {"target": "no.toml", "allow_remote": True}, chaoslab.UsageError, "no.toml"),
        ("calm", {"device": 3}, TypeError, "'device'"),
        ("calm", {"allow_remote": "false"}, TypeError, "True or False"),
    ],
)
def test_bad_input_raises(scenario, options, error, message):
    with pytest.raises(error, match=message):
        chaoslab.run(scenario, **options)


def test_a_crash_is_not_taken_for_a_result(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "not a number")
    with pytest.raises(chaoslab.LabError, match="PYTHONHASHSEED"):
        chaoslab.run("calm")


def test_a_run_that_is_cut_short_is_not_taken_for_the_earlier_results(tmp_path, monkeypatch):
    options = {"strategy": "default", "devices": 1, "out": tmp_path / "out", "no_report": True}
    earlier = chaoslab.run("calm", **options)
    assert earlier.explanation.endswith(f"Results: {tmp_path / 'out'}")
    assert not (tmp_path / "out" / "report.html").exists()
    no_room = "import tempfile\ndef full(): raise OSError('full')\ntempfile.TemporaryFile = full"
    (tmp_path / "sitecustomize.py").write_text(no_room)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(
        chaoslab.LabError, match=r"^Cannot write a history.* earlier results .* stand"
    ):
        chaoslab.run("calm", **options)


def test_nothing_is_drawn_when_no_folder_is_kept(tmp_path, monkeypatch):
    (tmp_path / "matplotlib.py").write_text("raise RuntimeError('it tried to draw')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert chaoslab.run("calm", strategy="default", devices=1).passed
    with pytest.raises(chaoslab.LabError, match=r"(?s)^Traceback.*it tried to draw"):
        chaoslab.run("calm", strategy="default", devices=1, out=tmp_path / "out")


def test_importing_loads_nothing_heavy():
    code = "import chaoslab, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"trio", "pydantic", "rich", "chaoslab_reports"} & set(loaded)


@pytest.mark.programs
def test_the_workflow_passes_actionlint():
    program = needs(shutil.which("actionlint"), "actionlint")
    subprocess.run([program, ROOT / "examples" / "github-actions.yml"], check=True)


def test_a_dict_runs_as_its_file_does_and_replays_from_its_folder(tmp_path):
    scenario = {"name": "our drop", **tomllib.loads(DROP)}
    out = tmp_path / "out"
    result = chaoslab.run(scenario, strategy="naive", devices=1, out=out, no_report=True)
    (run,) = result.runs
    assert (run.scenario, run.verdict) == ("our drop", "fail")
    assert tomllib.loads((out / "scenarios/our-drop.toml").read_text()) == tomllib.loads(DROP)
    again = command(*shlex.split(run.replay)[1:], "--no-report", "--out", tmp_path / "again")
    assert again.returncode == 1
    (replayed,) = json.loads((tmp_path / "again/results.json").read_text())["runs"]
    assert replayed["metrics"]["bytes"] == run.metrics["bytes"]


def test_a_dict_gets_the_message_that_its_file_would(tmp_path):
    (tmp_path / "scenario").write_text('duration = "1m"\nnetwork.los = "5%"')
    with pytest.raises(chaoslab.UsageError) as caught:
        chaoslab.run({"duration": "1m", "network": {"los": "5%"}})
    assert command("run", "scenario", cwd=tmp_path).stderr.strip().endswith(str(caught.value))
    assert str(caught.value).startswith("scenario: `los` in [network]")


def test_any_dict_is_written_whole_or_refused_with_its_place():
    odd = {"a b": {'v1."2"': {"c": ["\x7f\n😀", 1e-7, float("inf"), True, {}]}}, "d": [{}], "e": []}
    assert tomllib.loads(name_and_text(odd, "scenario")[1]) == odd
    for value, message in ((None, "Write False"), ({1}, "found a set"), ({1: 2}, "the key 1")):
        with pytest.raises(chaoslab.UsageError, match=f"scenario: `faults.1.at`: .*{message}"):
            chaoslab.run({"faults": [{"at": value}]})
