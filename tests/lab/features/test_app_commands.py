"""`run`, `check`, `explain`, `init` and the Python API on a target with an `app`."""

import gzip
import json
import shlex
import tomllib

import pytest

import chaoslab as api
from chaoslab.engines.sim.engine import simulate
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab.systems.target.against import against_app
from chaoslab.target_file.load import load_target
from chaoslab_reports.history.index import HistoryIndex
from lab_runs import chaoslab
from shop_app import write_shop
from small_app import SECRET, TARGET, write_small

RESTART = """
duration = "1m"
compare = ["default", "poll"]
[devices]
count = 2
[[faults]]
kind = "restart"
at = "2s"
"""


def results(folder):
    return json.loads((folder / "results.json").read_text())


@pytest.fixture(scope="module")
def restarted(tmp_path_factory):
    home = tmp_path_factory.mktemp("app")
    write_small(home)
    (home / "restart.toml").write_text(RESTART)
    words = ("run", "restart.toml", "--target", "target.toml", "--out", "out", "--no-report")
    return home, chaoslab(*words, cwd=home)


def test_a_run_is_simulated_and_a_restart_loses_what_was_in_memory(restarted):
    home, done = restarted
    runs = results(home / "out")["runs"]
    assert done.returncode == 1, done.stderr
    assert {(run["engine"], run["verdict"], "diverged" in run) for run in runs} == {
        ("sim", "fail", False)
    }
    assert "real job" not in done.stderr
    assert "should take" not in done.stderr


def test_a_replay_command_gives_the_same_bytes_and_no_secret_is_stored(restarted):
    home, _ = restarted
    entry = json.loads((home / "out/runs.json").read_text())["runs"][0]
    chaoslab(*shlex.split(entry["replay"])[1:], "--out", "again", "--no-report", cwd=home)
    first, again = ((home / each / entry["history"]).read_bytes() for each in ("out", "again"))
    assert first == again
    assert b"submit " in gzip.decompress(first)
    assert SECRET.encode() not in gzip.decompress(first).replace(rb"\u001b[1m", b"")


def test_an_exception_is_in_every_output_and_explain_has_it_at_its_time(restarted):
    home, done = restarted
    for text in (done.stdout, (home / "out/summary.md").read_text()):
        assert "KeyError in small.py, line 31, in events" in text
    assert "KeyError" in (home / "out/junit.xml").read_text()
    [logged] = results(home / "out")["runs"][0]["exceptions"]
    told = chaoslab("explain", "out", "--trace", "trace.json", cwd=home).stdout
    assert logged["at"] > 2
    assert "server  logs an exception: KeyError" in told
    assert 'job = jobs[request.path_params["id"]]' in told
    assert "site-packages" not in told
    assert "jobs[request.path_params" in (home / "trace.json").read_text()
    assert f"{logged['at']:9.3f} s" in chaoslab("explain", "out", "--log", cwd=home).stdout


def test_replicas_share_their_files_through_a_restart_and_a_deploy(tmp_path):
    faults = [{"kind": "restart", "at": "3s"}, {"kind": "deploy", "at": "9s", "drain": "1s"}]
    scenario = {"duration": "1m", "compare": ["default"], "devices": {"count": 2}, "faults": faults}
    target = write_shop(tmp_path, keys="replicas = 2")
    api.run(scenario, target=target, out=tmp_path / "out", no_report=True).assert_passed()
    told = chaoslab("explain", tmp_path / "out", "d0-1").stdout
    assert all(f"replica {number} logs: Order" in told for number in (1, 2))


def test_what_an_app_prints_stays_text(restarted):
    told = chaoslab("explain", "out", "--log", cwd=restarted[0]).stdout
    assert "logs: up <b>[red] <object object at 0x...> . \ufffd]0;t\ufffd" in told
    assert "\x1b" not in told


@pytest.mark.parametrize(("seconds", "most_questions"), [(20, 20), (5, 200)])
def test_a_job_is_seldom_asked_about_and_yet_an_early_end_is_timed(
    seconds, most_questions, tmp_path
):
    """The first job of each life takes a minute, and the second three times `seconds`."""
    edits = {
        "    for job[": f"    pause = 20 if len(jobs) == 1 else {seconds}\n    for job[",
        "sleep(1)": "sleep(pause)",
        "    job = jobs.get(": '    print("asked", request.path_params["id"])\n    job = jobs.get(',
    }
    scenario = parse('duration = "2m"\n[devices]\ncount = 2\nstart = "0s..2s"', "test")
    target = load_target(str(write_small(tmp_path, edits)))
    index = HistoryIndex(simulate(against_app(RunSpec(scenario, "default"), target)))
    second = list(index.jobs.values())[1]
    true_end = second.created_at + 3 * seconds
    assert true_end - 0.51 < second.ended.running_at <= true_end <= second.ended.at + 1e-5
    assert 0 < sum(second.id in each.text for each in index.logged) < most_questions


def test_an_app_that_is_not_repeatable_is_found_out_in_every_run(tmp_path):
    target = write_small(tmp_path, {"uuid.uuid4().hex": "os.getcwd()[-8:] + str(len(jobs))"})
    words = ("calm", "--strategy", "default", "--devices", 1, "--seeds", 2, "--no-report")
    done = chaoslab("run", *words, "--target", target, "--out", tmp_path / "out")
    assert "Two runs of one seed differed" in done.stdout
    assert "The usual causes" in done.stdout
    for run in results(tmp_path / "out")["runs"]:
        assert run["diverged"]["here"].startswith("JobCreated at ")
        assert run["diverged"]["here"] != run["diverged"]["there"]
        assert any("one seed differed" in each for each in run["limitations"])


@pytest.mark.parametrize(
    ("line", "function"), [("    if key not in", "submit"), ('    job["state"] = ', "work")]
)
def test_an_exception_that_stops_the_first_job_is_shown_without_libraries(line, function, tmp_path):
    """The app holds on to the task of `work`, so asyncio itself would never tell."""
    target = write_small(tmp_path, {line: f"    1 / 0\n{line}"})
    done = chaoslab("run", "calm", "--strategy", "default", "--target", target, cwd=tmp_path)
    assert (done.returncode, done.stderr.split()[-3:]) == (2, ["division", "by", "zero"])
    assert f"in {function}" in done.stderr
    assert "site-packages" not in done.stderr


def test_a_check_gives_one_result_and_shows_what_the_app_raised(restarted):
    first, again = (chaoslab("check", restarted[0] / "target.toml", "--json") for _ in range(2))
    assert (first.returncode, first.stdout) == (0, again.stdout)
    assert "KeyError" in " ".join(json.loads(first.stdout)["own_code"])


@pytest.mark.parametrize(
    "words",
    [
        ("run", "calm", "--engine", "live"),
        ("run", "calm", "--workers", 2),
        ("run", "calm", "--web", 8089),
        ("proxy", "calm"),
    ],
)
def test_what_needs_sockets_is_refused(words, tmp_path):
    done = chaoslab(*words, "--target", write_small(tmp_path), cwd=tmp_path)
    assert done.returncode == 2
    assert "`base_url` and `start` in place of `app`" in " ".join(done.stderr.split())


def test_a_dicts_app_is_imported_as_its_caller_would(tmp_path, monkeypatch):
    write_small(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert api.check(tomllib.loads(TARGET)).probes["key-replay"].verdict == "pass"


def test_a_file_may_be_beside_the_test_that_names_it(tmp_path):
    write_small(tmp_path)
    code = compile("chaoslab.check('target.toml')", str(tmp_path / "test_small.py"), "eval")
    assert eval(code, {"chaoslab": api}).passed


def test_init_drafts_a_file_for_an_app(tmp_path):
    write_small(tmp_path)
    curl = "curl localhost/jobs -H 'Idempotency-Key: 1' -H 'X-Request: a' -u a:b --json {}"
    chaoslab("init", "--app", "small:app", "--curl", curl, "--out", "new.toml", cwd=tmp_path)
    drafted = tomllib.loads((tmp_path / "new.toml").read_text())
    assert (drafted["app"], drafted["status"]["succeeded"]) == ("small:app", ["done"])
    assert drafted["events"]["path"] == "/jobs/{job_id}/events"
    done = chaoslab("init", "--app", "small:app", "--out", "other.toml", cwd=tmp_path)
    assert (done.returncode, "add --curl" in done.stderr) == (2, True)
