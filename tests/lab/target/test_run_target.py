"""Runs against other people's APIs. They share one live engine, since each takes real seconds."""

import gzip
import json
import urllib.request

import pytest

from chaoslab.engines.live.engine import run_all
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab.systems.target.session import new_salt
from chaoslab.target.load import parse_target
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import decode
from lab_runs import chaoslab, fault, needs_toxiproxy
from shaped_api import EXAMPLES, TOKEN

pytestmark = pytest.mark.wall_clock

SCENARIO = """
duration = "18s"
patience = "8s"
[devices]
count = 2
[strategies.sse]
watchdog = "2s"
[strategies.ws]
base = "sse"
transport = "websocket"
[strategies.polls]
base = "sse"
transport = "long-poll"
[strategies.status]
transport = "poll"
poll_interval = "1s"
request_timeout = "2s"
[strategies.keyless]
base = "status"
idempotency_key = false
"""
DROP = fault("nat-drop", "700ms", more='after = "accepted"')
LOST = fault("lost-response", "0s", "2s")
SHAPES = {
    "operation-location": "status",
    "http-status": "status",
    "done-flag": "status",
    "stream-url": "sse",
    "query-cursor": "sse",
    "form-key": "status",
    "subscribe-message": "ws",
    "polling-only": "status",
}
DOOMED = ('"{operation}"', '"doomed {operation}"')
# By name: the example file, a change to it, the strategy and the fault.
RUNS = {
    **{name: (name, ("", ""), strategy, DROP) for name, strategy in SHAPES.items()},
    **{
        f"{name} fails": (name, DOOMED, strategy, DROP)
        for name, strategy in SHAPES.items()
        if name != "form-key"
    },
    "long poll": ("query-cursor", ("", ""), "polls", DROP),
    "deaf": ("stream-url", ("", ""), "naive", DROP),
    "keyed": ("form-key", ("", ""), "status", LOST),
    "keyless": ("operation-location", ("", ""), "keyless", LOST),
    "no keys": ("polling-only", ("", ""), "status", LOST),
    "ran twice": ("form-key", ("/ledger?", "/ledger?times=2&"), "status", DROP),
    "slow status": ("stream-url", ('["done"]', '["output"]'), "sse", ""),
    "lying stream": (
        "stream-url",
        ('["done"]\nfailed = ["error"]', '["error"]\nfailed = ["done"]'),
        "sse",
        "",
    ),
    "same id": ("stream-url", ('job_id = "id"', "job_id = \"'same'\""), "sse", DROP),
    "no id": ("polling-only", ('"/tasks"', '"/bad/html/tasks"'), "status", ""),
    "endless": (
        "query-cursor",
        ("/responses/{job_id}?", "/bad/endless/{job_id}?"),
        "sse",
        '[proxy]\nbuffering = "always"',
    ),
}


@pytest.fixture(scope="module")
def histories(environment):
    toxiproxy = needs_toxiproxy()
    specs, stored = [], {}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        for example, change, strategy, faults in RUNS.values():
            text = (EXAMPLES / f"{example}.toml").read_text()
            assert change[0] in text
            target = parse_target(text.replace(*change), example)
            scenario = parse(SCENARIO + faults, "test")
            specs.append(RunSpec(scenario, strategy, "live", 1, target, new_salt()))

        def keep(index, history, wall_s):
            stored[list(RUNS)[index]] = decode(history)

        run_all(specs, toxiproxy, keep, lambda name, content: None, lambda share: None)
    return stored


def outcomes(events):
    return [(each.outcome, each.jobs_created) for each in assess(events).operations]


def doubts(events):
    return " ".join(event.reason for event in events if isinstance(event, h.Doubted))


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return json.load(response)


def test_every_example_is_run():
    assert set(SHAPES) == {file.stem for file in EXAMPLES.iterdir()}


@pytest.mark.programs
@pytest.mark.parametrize("name", [name for name in RUNS if name.split()[0] in (*SHAPES, "long")])
def test_every_shape_survives_a_nat_drop(histories, name):
    events = histories[name]
    assert (outcomes(events), doubts(events)) == ([("shown", 1)] * 2, "")
    ends = {event.state for event in events if isinstance(event, h.EndShown | h.JobEnded)}
    assert ends == {"failed" if name.endswith("fails") else "completed"}


@pytest.mark.programs
def test_a_result_that_no_device_saw_is_known_from_the_status_route(histories):
    assert outcomes(histories["deaf"]) == [("missed", 1)] * 2


@pytest.mark.programs
def test_jobs_behind_lost_responses_are_counted(histories):
    assert outcomes(histories["keyed"]) == [("shown", 1)] * 2
    for name in ("keyless", "no keys"):
        answers = [event for event in histories[name] if isinstance(event, h.SubmitAnswered)]
        assert assess(histories[name]).metrics["duplicate_jobs"] == len(answers) - 2 > 0


@pytest.mark.programs
def test_work_that_ran_twice_under_one_id_is_counted_where_it_can_be(histories):
    assert outcomes(histories["ran twice"]) == [("shown", 2)] * 2
    assert "not observed" not in str(histories["ran twice"][0].assumptions)
    assert "executions were not observed" in str(histories["deaf"][0].assumptions)


@pytest.mark.programs
def test_the_status_route_may_lag_a_stream_but_not_contradict_it(histories):
    assert outcomes(histories["slow status"]) == [("shown", 1)] * 2
    assert [outcome for outcome, _ in outcomes(histories["lying stream"])] == ["wrong"] * 2


@pytest.mark.programs
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("same id", "two operations the same job ID"),
        ("no id", "may have made jobs unseen"),
        ("endless", "over 2 MiB"),
    ],
)
def test_what_cannot_be_established_is_said_and_never_passes(histories, name, said):
    run = assess(histories[name])
    assert said in " ".join(run.reasons)
    assert run.verdict == ("fail" if name == "no id" else "inconclusive")


@pytest.mark.programs
def test_credentials_and_signed_links_stay_where_they_belong(histories, environment):
    assert get(environment["API_URL"] + "/seen")["credentials_on_stream"] == 0
    assert "SIGNED" not in str(histories["operation-location"])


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
def test_it_refuses_up_front(environment, tmp_path, arguments, changes, said):
    (tmp_path / "restart.toml").write_text(
        'duration = "9s"\ncompare = ["poll"]\n' + fault("restart", "1s")
    )
    before = get(environment["API_URL"] + "/seen")["jobs"]
    target = ("--target", EXAMPLES / "polling-only.toml")
    done = chaoslab("run", *arguments, *target, cwd=tmp_path, **environment | changes)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert said in done.stderr
    assert get(environment["API_URL"] + "/seen")["jobs"] == before
    assert not (tmp_path / "runs").exists()
