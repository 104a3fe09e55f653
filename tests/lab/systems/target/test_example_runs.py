"""Runs against an API of each example's shape, on the virtual clock."""

from dataclasses import replace
from functools import partial

import pytest

from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab.systems.target.session import new_salt
from chaoslab.target_file.load import parse_target
from chaoslab.target_file.model import Preflight
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import decode, encode
from lab.systems.target.virtual_target import against, play
from lab_runs import fault
from shaped_api import EXAMPLES, IN_PROCESS, ShapedApi, seen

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


def spec_of(name, environment, scenario=SCENARIO):
    example, change, strategy, faults = RUNS[name]
    text = (EXAMPLES / f"{example}.toml").read_text()
    assert change[0] in text
    target = parse_target(text.replace(*change), example, environment)
    spec = RunSpec(parse(scenario + faults, "test"), strategy, "live", 1, target, new_salt())
    return replace(spec, preflight=Preflight(0, "completed"))


def history(name):
    return decode(encode(against(ShapedApi(), partial(play, spec_of(name, IN_PROCESS)))))


def outcomes(events):
    return [(each.outcome, each.jobs_created) for each in assess(events).operations]


def doubts(events):
    return " ".join(event.reason for event in events if isinstance(event, h.Doubted))


def test_every_example_is_run():
    assert set(SHAPES) == {file.stem for file in EXAMPLES.iterdir()}


@pytest.mark.parametrize("name", [name for name in RUNS if name.split()[0] in (*SHAPES, "long")])
def test_every_shape_survives_a_nat_drop(name):
    events = history(name)
    assert (outcomes(events), doubts(events)) == ([("shown", 1)] * 2, "")
    ends = {event.state for event in events if isinstance(event, h.EndShown | h.JobEnded)}
    assert ends == {"failed" if name.endswith("fails") else "completed"}


def test_a_result_that_no_device_saw_is_known_from_the_status_route():
    assert outcomes(history("deaf")) == [("missed", 1)] * 2


def test_jobs_behind_lost_responses_are_counted():
    assert outcomes(history("keyed")) == [("shown", 1)] * 2
    for name in ("keyless", "no keys"):
        events = history(name)
        answers = [event for event in events if isinstance(event, h.SubmitAnswered)]
        assert assess(events).metrics["duplicate_jobs"] == len(answers) - 2 > 0


def test_work_that_ran_twice_under_one_id_is_counted_where_it_can_be():
    assert outcomes(history("ran twice")) == [("shown", 2)] * 2
    assert "not observed" not in str(history("ran twice")[0].assumptions)
    assert "executions were not observed" in str(history("deaf")[0].assumptions)


def test_the_status_route_may_lag_a_stream_but_not_contradict_it():
    assert outcomes(history("slow status")) == [("shown", 1)] * 2
    assert [outcome for outcome, _ in outcomes(history("lying stream"))] == ["wrong"] * 2


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("same id", "two operations the same job ID"),
        ("no id", "may have made jobs unseen"),
        ("endless", "over 2 MiB"),
    ],
)
def test_what_cannot_be_established_is_said_and_never_passes(name, said):
    run = assess(history(name))
    assert said in " ".join(run.reasons)
    assert run.verdict == ("fail" if name == "no id" else "inconclusive")


def test_credentials_and_signed_links_stay_where_they_belong():
    assert outcomes(history("stream-url")) == [("shown", 1)] * 2
    assert seen["credentials_on_stream"] == 0
    assert "SIGNED" not in str(history("operation-location"))
