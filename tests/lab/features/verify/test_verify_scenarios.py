"""The scenarios of `verify` on the virtual clock, judged against each API's own ledger."""

from dataclasses import replace
from xml.etree import ElementTree

import msgspec
import pytest

from chaoslab.target_file.scenarios import SCENARIOS
from chaoslab_reports.analysis.verification import ProbeRecord, Verification
from chaoslab_reports.history import events as h
from flawed_api import FlawedApi
from lab.features.verify.verifying import verify_scenarios
from lab.systems.target import test_streaming_shapes as shapes
from streaming_api import StreamingApi

REPEATS = dict.fromkeys(("lost-response", "double-tap"), "fail")


def accepting(*names):
    return f"[check]\naccept = {list(names)}\n"


def with_probe(tried, name, verdict, *, accepted=False):
    probe = ProbeRecord(
        id=name,
        verdict=verdict,
        summary="It said <b>no</b>.",
        exchange=("POST /prints -> 202",),
        fix="Mend it.",
        tried=True,
        applies=True,
        accepted=accepted,
    )
    tried.record = msgspec.structs.replace(tried.record, probes=(probe,))
    return tried


@pytest.mark.parametrize(
    ("kind", "job_s", "within_s"),
    [
        ("none", 0.3, 15),
        ("none", 5, 40),
        ("key-as-id", 5, 40),
    ],
)
def test_every_fault_meets_a_sound_api_and_does_no_harm(kind, job_s, within_s):
    api = FlawedApi(kind, job_s=job_s)
    tried = verify_scenarios(api)
    assert tried.unusual == {}
    assert [each.id for each in tried.found.scenarios] == [*SCENARIOS][:-3]
    assert {run.metrics["exposed"] for run in tried.found.runs} == {2}
    assert {run.start.protocols for run in tried.found.runs} == {("1.1",), ("2",)}
    assert (len(api.made), set(api.runs.values())) == (39, {1})
    assert tried.took < within_s
    assert "`start`" in tried.results["not_tried"]["restart"]


def test_jobs_that_queue_for_longer_than_job_timeout_are_no_harm():
    assert verify_scenarios(FlawedApi("one-worker", job_s=0.3), job_timeout=3).unusual == {}


@pytest.mark.parametrize("job_s", [1, 6])
def test_no_fault_cuts_off_a_slow_submit(job_s):
    tried = verify_scenarios(FlawedApi(submit_s=3, job_s=job_s))
    assert (tried.unusual, tried.took < 60) == ({}, True)


def test_the_app_polls_where_a_stream_would_leave_it_waiting():
    tried = verify_scenarios(FlawedApi("closes-silently", job_s=5), late="fail")
    assert tried.unusual == {}
    assert "used [status]" in tried.results["not_tried"]["scenarios on [events]"]
    assert all("polling" in run.start.strategy_description for run in tried.found.runs)


@pytest.mark.parametrize(
    ("text", "habits", "unusual"),
    [
        (shapes.LOGIN + shapes.PLAIN + shapes.EVENTS + shapes.STATUS, ("keys", "login"), {}),
        (shapes.PLAIN + shapes.SOCKET + shapes.LOG, ("keys",), {}),
        (shapes.STREAM + shapes.BY_CURSOR + shapes.LOG, (), REPEATS),
    ],
    ids=["login", "no status", "a submit that streams"],
)
def test_the_app_suits_the_shape_of_the_api(text, habits, unusual, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    api = StreamingApi(tmp_path / "jobs.log", *habits, job_s=2)
    assert verify_scenarios(api, text=shapes.TOP + text).unusual == unusual


def test_a_harm_is_told_with_its_proof_and_fix_in_every_file():
    api = FlawedApi("no-key", job_s=5)
    tried = verify_scenarios(api)
    assert tried.unusual == REPEATS
    files, twice = tried.files, sum(count > 1 for count in api.runs.values())
    assert tried.results["exit_status"] == 1
    for name in ("summary.md", "report.html"):
        assert f"{twice} of {twice} duplicated" in files[name]
        assert files[name].index("Duplicate jobs") < files[name].index("What breaks")
    for name in ("summary.md", "report.html", "junit.xml", "results.json"):
        assert "The server made 2 jobs" in files[name]
        assert "Send an idempotency key" in files[name]
    cases = ElementTree.fromstring(files["junit.xml"]).iter("testcase")
    assert [case.get("name") for case in cases if case.find("failure") is not None] == [*REPEATS]


def test_a_dropped_stream_that_cancels_its_job_fails():
    tried = verify_scenarios(FlawedApi("drop-cancels", job_s=5))
    assert tried.unusual == {"kill": "fail", "outage": "fail"}


def test_a_result_that_never_comes_is_not_awaited_beyond_patience():
    tried = verify_scenarios(FlawedApi("bare-replay", job_s=5), job_timeout=20)
    assert tried.unusual == {"lost-response": "fail"}
    failed = [run for run in tried.found.runs if run.verdict == "fail"]
    assert {(run.metrics["missed_terminal"], run.simulated_s < 45) for run in failed} == {(2, True)}


def test_accepted_failures_pass_and_a_mended_one_is_pointed_out():
    tried = verify_scenarios(FlawedApi("no-key"), more=accepting(*REPEATS, "kill", "cors"))
    results = with_probe(tried, "cors", "pass").results
    assert (results["verdict"], results["accepted_but_passing"]) == ("pass", ["cors", "kill"])
    assert "accepted: lost-response and double-tap" in results["reason"]
    assert "remove from `accept`: cors and kill" in results["reason"]
    tried.record = msgspec.structs.replace(tried.record, accept=("lost-response",))
    assert tried.found.having("fail") == ["double-tap"]


@pytest.fixture(scope="module")
def sound():
    return verify_scenarios(FlawedApi())


@pytest.mark.parametrize(
    ("verdict", "accepted", "status"),
    [("warn", False, 0), ("fail", False, 1), ("unknown", False, 3), ("fail", True, 0)],
)
def test_the_probes_share_the_one_verdict(sound, verdict, accepted, status):
    tried = with_probe(replace(sound), "key-replay", verdict, accepted=accepted)
    assert tried.results["exit_status"] == status
    assert "<b>no" not in tried.files["report.html"]
    assert msgspec.json.decode(tried.record.encode(), type=Verification) == tried.record


def test_a_run_that_is_missing_is_no_pass_even_if_accepted(sound):
    histories = {name: events for name, events in sound.histories.items() if name != "kill-http2"}
    record = msgspec.structs.replace(sound.record, accept=("kill",))
    assert replace(sound, histories=histories, record=record).results["exit_status"] == 3


def test_a_second_tap_that_reached_nothing_is_no_pass(sound):
    seen = set()

    def is_first(event):
        kind = (type(event), event.operation)
        return kind not in seen and not seen.add(kind)

    once = [
        event
        for event in sound.histories["double-tap"]
        if not isinstance(event, h.SubmitForwarded | h.SubmitAnswered) or is_first(event)
    ]
    tried = replace(sound, histories=sound.histories | {"double-tap": once})
    assert tried.unusual == {"double-tap": "inconclusive"}
    assert "No repeated submit reached the API" in tried.files["summary.md"]
