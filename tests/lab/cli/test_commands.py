"""The command line, as a user meets it."""

import json
import os
import shutil
import signal
import subprocess
import urllib.request

import psutil
import pytest

from chaoslab.store.run_folder import RunFolder
from lab_runs import CHAOSLAB, chaoslab, fault

DROP = 'duration = "2m"\ncompare = ["default", "naive"]\n[devices]\ncount = 3\n' + fault(
    "nat-drop", "2s"
)
SHOWN = '[[expect]]\nshown = "all"\n'


@pytest.fixture(scope="module")
def violated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    (folder / "my drop.toml").write_text(DROP + SHOWN)
    done = chaoslab("run", "my drop.toml", "--seed", "5", "--seeds", "2", cwd=folder)
    (out,) = (folder / "runs").iterdir()
    return done, out


def results(out):
    return json.loads((out / "results.json").read_text())["runs"]


def test_a_violated_expectation_exits_1_and_says_where_the_report_is(violated):
    done, out = violated
    assert done.returncode == 1
    assert done.stdout.endswith(f"Report: runs/{out.name}/report.html\n")
    assert "%" in done.stderr
    assert [(run["strategy"], run["seed"], run["verdict"]) for run in results(out)] == [
        ("default", 5, "pass"),
        ("default", 6, "pass"),
        ("naive", 5, "fail"),
        ("naive", 6, "fail"),
    ]
    assert (out / "scenarios" / "my-drop.toml").read_text() == DROP + SHOWN


def test_the_replay_command_gives_the_same_history(violated):
    done, out = violated
    command = RunFolder.open(out).assess()[-1].replay
    assert command in done.stdout
    again = subprocess.run(
        f"{CHAOSLAB[0]} -m {command} --out again --no-report",
        shell=True,
        cwd=out.parent.parent,
        check=False,
    )
    assert again.returncode == 1
    (replayed,) = (out.parent.parent / "again" / "histories").iterdir()
    assert replayed.read_bytes() == max((out / "histories").iterdir()).read_bytes()


def test_report_rebuilds_everything_from_the_histories(violated, tmp_path):
    _, out = violated
    copy = shutil.copytree(out, tmp_path / "copy")
    shutil.rmtree(copy / "charts")
    for name in ("operations.csv", "results.json", "report.html"):
        (copy / name).unlink()
    assert chaoslab("report", copy).returncode == 1
    for name in ("operations.csv", "results.json", "report.html", "charts/outcomes.png"):
        assert (copy / name).read_bytes() == (out / name).read_bytes()


def test_a_damaged_or_newer_folder_is_refused(violated, tmp_path):
    copy = shutil.copytree(violated[1], tmp_path / "copy")
    history = min((copy / "histories").iterdir())
    history.write_bytes(history.read_bytes()[:200])
    damaged = chaoslab("report", copy)
    assert (damaged.returncode, history.name in damaged.stderr) == (2, True)
    (copy / "runs.json").write_text('{"format": 2}')
    assert "Upgrade chaoslab" in chaoslab("report", copy).stderr


def test_explain_starts_with_what_went_wrong(violated):
    _, out = violated
    assert "Outcome: missed" in chaoslab("explain", out).stdout
    chosen = chaoslab("explain", out, "d1-1", "--strategy", "default", "--seed", "6").stdout
    assert "d1-1" in chosen
    assert "Outcome: shown" in chosen
    assert chaoslab("explain", out, "d9-9").returncode == 2


def test_a_second_run_replaces_the_first_and_spares_other_files(violated, tmp_path):
    out = shutil.copytree(violated[1], tmp_path / "copy")
    (out / "charts" / "mine.png").write_text("mine")
    done = chaoslab("run", "calm", "--devices", "2", "--strategy", "Long_Poll", "--out", out)
    assert done.returncode == 0
    assert [run["strategy"] for run in results(out)] == ["long-poll"]
    assert len(list((out / "histories").iterdir())) == 1
    assert (out / "charts" / "mine.png").read_text() == "mine"


def test_no_report_leaves_no_earlier_page_or_chart_and_report_draws_them(violated, tmp_path):
    out = shutil.copytree(violated[1], tmp_path / "copy")
    options = ("--devices", "1", "--strategy", "poll", "--out", out)
    done = chaoslab("run", "calm", *options, "--no-report")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, f"Results: {out}")
    assert [run["strategy"] for run in results(out)] == ["poll"]
    files = {file.name: file.read_bytes() for file in out.iterdir() if file.is_file()}
    del files["written-by-chaoslab.txt"]
    assert set(files) == {"runs.json", "results.json", "operations.csv", "summary.md", "junit.xml"}
    assert not (out / "charts").exists()
    assert chaoslab("report", out).returncode == 0
    assert {name: (out / name).read_bytes() for name in files} == files
    assert "calm" in (out / "report.html").read_text()


def test_a_run_too_short_to_tell_exits_3(tmp_path):
    (tmp_path / "short.toml").write_text(f'duration = "2s"\n[devices]\ncount = 1\n{SHOWN}')
    done = chaoslab("run", "short.toml", "--strategy", "default", "--no-report", cwd=tmp_path)
    assert done.returncode == 3


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run", "calm", "bad.toml"], ["bad.toml", "los", "loss"]),
        (["run", "nat-drip"], ["nat-drop"]),
        (["run", "calm", "--strategy", "websockets"], ['"websocket"']),
        (["run", "calm", "--devices", "0"], ["--devices"]),
        (["run", "calm", "calm.toml"], ["both called"]),
        (["run", "calm", "--out", "calm.toml"], ["is a file"]),
        (["run", "calm", "--out", "calm.toml/x"], ["calm.toml/x"]),
        (["run", "calm", "--out", "."], ["report.html is in the way"]),
        (["run", "calm", "--target", ""], ["--target is empty"]),
        (["run", "calm", "--out="], ["--out is empty"]),
        (["run", "calm", "--strategy", "poll", "--strategy", ""], ["--strategy is empty"]),
        (["report", "."], ["not a folder of runs"]),
        (["serve", "--port", "0", "--db", "calm.toml"], ["calm.toml"]),
    ],
)
def test_bad_input_exits_2_with_one_message_before_anything_runs(tmp_path, arguments, named):
    files = {
        "bad.toml": 'duration = "1m"\n[network]\nlos = "3%"',
        "calm.toml": 'duration = "1m"',
        "report.html": "mine",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = chaoslab(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert all(word in done.stderr for word in named), done.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == files


def test_list_help_and_version():
    listed = chaoslab("list").stdout
    assert "buffering-proxy *" in listed
    assert "naive-poll" in listed
    assert chaoslab("--version").stdout.startswith("chaoslab 0.")
    assert "--seeds" in chaoslab("run", "--help").stdout


@pytest.mark.parametrize("stop", ["ctrl-c", "worker dies", "lab dies"])
def test_a_stopped_simulation_keeps_finished_runs_and_leaves_no_worker(tmp_path, stop):
    # A polling device costs more than its one short job suggests, so `quick` starts first.
    (tmp_path / "quick.toml").write_text('duration = "7d"\ncompare = ["poll"]\ndevices.count = 99')
    slow = 'duration = "7d"\ncompare = ["default"]\ndevices.count = 999\njob.duration = "6d"'
    (tmp_path / "slow.toml").write_text(slow)
    command = [*CHAOSLAB, "run", "quick.toml", "slow.toml", "--out", "out"]
    command += ["--no-report"] * (stop != "ctrl-c")
    lab = psutil.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        for _ in ("0%", "the first run is done"):
            assert "runs on sim" in lab.stderr.readline()
        family = lab.children()
        if stop == "ctrl-c":
            os.killpg(lab.pid, signal.SIGINT)
        elif stop == "worker dies":
            next(child for child in family if "resource_tracker" not in str(child.cmdline())).kill()
        else:
            lab.kill()
        # Every worker holds this pipe, so its end shows that none is left.
        _, said = lab.communicate(timeout=60)
    finally:
        if lab.poll() is None:
            os.killpg(lab.pid, signal.SIGKILL)
    assert "Traceback" not in said
    assert lab.returncode == (-signal.SIGKILL if stop == "lab dies" else 3)
    assert chaoslab("report", tmp_path / "out").returncode == 3
    assert [run["scenario"] for run in results(tmp_path / "out")] == ["quick"]


def test_serve_keeps_jobs_across_a_stop(tmp_path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    jobs = []
    for stop in (signal.SIGINT, signal.SIGTERM):
        command = [*CHAOSLAB, "serve", "--port", "0", "--db", tmp_path / "jobs.db"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().split()[1]
                assert url.startswith("http://127.0.0.1:")
                headers = {"Idempotency-Key": "k", "Content-Type": "application/json"}
                with opener.open(urllib.request.Request(url, b"{}", headers)) as response:
                    jobs.append(json.load(response)["jobId"])
            finally:
                server.send_signal(stop)
                try:
                    server.wait(30)
                finally:
                    server.kill()
        assert server.returncode == 0
    assert jobs[0] == jobs[1]
