"""`--baseline`, as a user meets it."""

import json
import shlex
import shutil

import pytest
from junitparser import JUnitXml

from chaoslab_reports.analysis.baseline import compare
from lab_runs import chaoslab, fault, play

SOUND = f"""
duration = "3m"
compare = ["ours"]
devices = {{count = 12, start = "0s..3s"}}
job = {{duration = "5s..9s", progress_events = 2}}
{fault("nat-drop", "4s")}
[strategies.ours]
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    (folder / "drop.toml").write_text(SOUND)
    assert chaoslab("run", "drop.toml", "--out", "old", cwd=folder).returncode == 0
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "copy")


def test_a_regression_is_in_every_file_outlives_its_baseline_and_replays(folder):
    (folder / "drop.toml").write_text(SOUND + "watchdog = false")
    done = chaoslab("run", "drop.toml", "--baseline", "old", "--out", "old", cwd=folder)
    assert done.returncode == 1
    (pair,) = json.loads((folder / "old/results.json").read_text())["baseline"]["pairs"]
    assert pair["regressions"][0] == "results not shown: from 0 in 12 operations to 12 in 12"
    files = [folder / "old" / name for name in ("summary.md", "junit.xml", "report.html")]
    texts = [file.read_text("utf-8") for file in files]
    for text in (done.stdout, *texts):
        assert pair["regressions"][0] in text
        assert pair["replay"] in text
    assert JUnitXml.fromfile(str(files[1])).failures == 1
    for file in files:
        file.unlink()
    assert chaoslab("report", "old", cwd=folder).returncode == 1
    assert [file.read_text("utf-8") for file in files] == texts
    assert chaoslab(*shlex.split(pair["replay"])[1:], "--no-report", cwd=folder).returncode == 1


def test_other_seeds_and_counts_pass_and_a_new_strategy_is_named(folder):
    options = "--seed 5 --seeds 2 --devices 7 --strategy ours --strategy naive --baseline old"
    done = chaoslab("run", "drop.toml", *options.split(), "--no-report", cwd=folder)
    assert done.returncode == 0
    assert "1 no worse and 1 not compared" in done.stdout
    assert "not compared: drop / naive" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "named"),
    [("calm --baseline old", "It holds drop / ours"), ("drop.toml --baseline no", "not a folder")],
)
def test_a_useless_baseline_is_refused_before_anything_is_replaced(folder, arguments, named):
    before = (folder / "old/runs.json").read_text()
    done = chaoslab("run", *arguments.split(), "--out", "old", cwd=folder)
    assert (done.returncode, done.stdout, named in done.stderr) == (2, "", True)
    assert (folder / "old/runs.json").read_text() == before


def test_no_seed_is_worse_than_another_on_a_lossy_link():
    text = SOUND + 'idempotency_key = false\n[network]\nloss = "30%"'
    runs = [play(text, "ours", seed).run for seed in range(8)]
    standings = {compare([a], [b], "old").pairs[0].standing for a in runs for b in runs}
    assert standings == {"no worse"}


def test_an_outage_that_the_seed_times_compares_only_under_that_seed():
    text = SOUND + fault("outage", "4s", "1s..100s")
    first, second = (play(text, "ours", seed).run for seed in (1, 2))
    assert compare([first], [second], "old").having("not compared")
    assert compare([first], [first, second], "old").having("no worse")


def test_a_regression_is_found_when_the_faults_and_the_count_have_both_changed(folder):
    changed = SOUND.replace("[strategies", f"{fault('offline', '5s', '1s')}[strategies")
    (folder / "drop.toml").write_text(changed + "watchdog = false\nreconcile = false")
    options = "--devices 14 --baseline old --no-report"
    done = chaoslab("run", "drop.toml", *options.split(), cwd=folder)
    assert done.returncode == 1
    assert "results not shown: from 0 in 12 operations to" in done.stdout
