"""`chaoslab run --target`: a few runs on real sockets, and what is refused before any."""

import gzip
import json

import pytest

from chaoslab.engines.live.engine import run_all
from chaoslab_reports.history.stored import decode
from lab.features.check.checking import on_virtual_clock
from lab.systems.target.test_example_runs import SCENARIO, doubts, outcomes, spec_of
from lab_runs import chaoslab, fault, needs_toxiproxy
from shaped_api import EXAMPLES, IN_PROCESS, TOKEN, ShapedApi, jobs, shaped_api


@pytest.fixture(scope="module")
def environment():
    with shaped_api() as variables:
        yield variables


@pytest.mark.programs
@pytest.mark.wall_clock
def test_each_transport_survives_a_fault_on_real_sockets(environment, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    names, found = ["stream-url", "subscribe-message", "long poll", "keyed"], {}
    specs = [spec_of(name, environment, SCENARIO.replace('"18s"', '"12s"')) for name in names]

    def keep(index, history, wall_s):
        found[names[index]] = outcomes(decode(history)), doubts(decode(history))

    run_all(specs, needs_toxiproxy(), keep, lambda name, content: None, lambda share: None)
    assert found == dict.fromkeys(names, ([("shown", 1)] * 2, ""))


@pytest.mark.wall_clock
@pytest.mark.programs
def test_the_command_runs_and_stores_no_secret(environment, tmp_path):
    needs_toxiproxy()
    text = (EXAMPLES / "polling-only.toml").read_text().replace('"/tasks"', '"/bad/echo/tasks"')
    text = text.replace("/tasks/{job_id}", "/bad/done/${API_TOKEN}/{job_id}")
    (tmp_path / "api.toml").write_text(text + '[headers]\nX-Secret = "typed-in-0123456789"')
    (tmp_path / "s.toml").write_text('duration = "4s"\ncompare = ["poll"]\ndevices.count = 2')
    done = chaoslab(
        "run", "s.toml", "--target", "api.toml", "--out", "out", cwd=tmp_path, **environment
    )
    (run,) = json.loads((tmp_path / "out" / "results.json").read_text())["runs"]
    assert (run["engine"], run["metrics"]["shown"]) == ("live", 2)
    assert "--target api.toml" in (tmp_path / "out" / "report.html").read_text()
    explained = chaoslab("explain", "out", cwd=tmp_path).stdout
    written = [(done.stdout + done.stderr + explained).encode()]
    for file in filter(lambda path: path.is_file(), (tmp_path / "out").rglob("*")):
        written.append(
            gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        )
    for secret in ("0123456789", TOKEN, environment["API_URL"]):
        assert [content[:60] for content in written if secret.encode() in content] == []


@pytest.mark.parametrize(
    ("arguments", "changes", "said"),
    [
        (["restart.toml"], {}, "`restart` fault needs the lab's own server"),
        (["calm"], {}, "has no [events]. Choose among what it has: --strategy poll"),
        (["calm", "--strategy", "sync"], {}, "needs a sync route"),
        (["calm", "--strategy", "poll", "--baseline", "gone"], {}, "--baseline: gone is not"),
        (["calm", "--engine", "sim"], {}, "cannot go with --engine sim"),
        (["calm", "--strategy", "poll"], {"API_URL": ""}, "environment variable API_URL"),
        (
            ["calm", "--strategy", "poll", "--seeds", "3"],
            {"API_URL": "https://api.example.invalid"},
            "about 301 real jobs there, up to as many again if some fail, and one more for each",
        ),
    ],
)
def test_it_refuses_up_front(tmp_path, arguments, changes, said):
    (tmp_path / "restart.toml").write_text(
        'duration = "9s"\ncompare = ["poll"]\n' + fault("restart", "1s")
    )
    target = ("--target", EXAMPLES / "polling-only.toml")
    jobs.clear()
    with on_virtual_clock(ShapedApi()):
        done = chaoslab("run", *arguments, *target, cwd=tmp_path, **IN_PROCESS | changes)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert said in done.stderr
    assert not jobs
    assert not (tmp_path / "runs").exists()
