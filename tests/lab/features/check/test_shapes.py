"""APIs of other shapes: a flaw is still found, and what cannot be seen is never a pass."""

import json

import pytest

from lab.features.check.checking import check_varied
from lab.features.check.varied_api import Server

STATUS = """[status]
path = "/v2/tasks/{job_id}"
state = "stage"
succeeded = ["done"]
failed = ["crashed", "stopped"]
[events]"""
FEED, JOB_ID = 'path = "/v2/feeds/{job_id}"\n', 'job_id = "task.ref"'
QUICK = {"[submit]": 'job_timeout = "8s"\n[submit]'}
NO_STATUS = QUICK | {STATUS: '[events]\nsucceeded = "done"\nfailed = ["crashed", "stopped"]'}
STREAMS = {JOB_ID: 'stream = true\njob_id = "header:Task"'}
UNNAMED = NO_STATUS | {JOB_ID: "stream = true", FEED: 'path = "/v2/feeds/"\n'}
BY_CURSOR = {"submit_streams": True, "ids_name_task": True}
CANCELS = {"on_deserted": lambda task: task.stop()}
OTHER_KEYS = ["key-concurrent", "key-mismatch", "key-after-finish", "key-abandoned"]
STATUS_PROBES = ["status-terminal", "status-steady", "status-cache"]


def verdicts(result):
    """The fails and unknowns that count."""
    found = {probe.id: probe.result.verdict for probe in result.probes if probe.described}
    return {name: verdict for name, verdict in found.items() if verdict in ("fail", "unknown")}


def inapplicable(result):
    return [probe.id for probe in result.probes if not probe.described]


def ignores_keys(handler):
    handler.headers.pop("idempotency-key", None)


@pytest.fixture
def logged(tmp_path):
    """Checks an API whose work is in a log file."""

    def check(edits, **habits):
        log = tmp_path / "work.log"
        table = f'[executions]\nfile = "{log}"\nstarted = "start {{operation}}"\n'
        table += 'succeeded = "end {operation}"\nfailed = "fail {operation}"\n[submit]\npath'
        return check_varied(edits | {"[submit]\npath": table}, log=log, **habits)

    return check


def test_without_a_status_route_the_rest_is_still_probed():
    result = check_varied(NO_STATUS)
    assert (verdicts(result), inapplicable(result)) == ({}, STATUS_PROBES), result
    assert not any(handler.asks("GET /v2/tasks") for _, handler in result.server.requests)


@pytest.mark.parametrize(
    ("habits", "probe"),
    [
        (CANCELS, "events-drop"),
        ({"on_deserted": lambda task: task.work.cancel()}, "events-drop"),
        ({"shares_out": True, "steps": 20}, "events-shared"),
        ({"skips": lambda task: 1}, "events-resume"),
        ({"gzip": True, "flushes": False}, "events-live"),
    ],
)
def test_without_a_status_route_flaws_are_still_found(habits, probe, logged):
    for result in (check_varied(NO_STATUS, **habits), logged(NO_STATUS, **habits)):
        assert [name for name, each in verdicts(result).items() if each == "fail"] == [probe], (
            result
        )


@pytest.mark.parametrize("edits", [{'"done"': '"finished"'}, {"feeds": "feed"}])
def test_without_a_status_route_a_mistake_in_the_file_passes_no_stream_probe(edits):
    result = check_varied(NO_STATUS | edits)
    found = verdicts(result)
    assert result.status == 3, result
    assert {f"events-{name}" for name in ("live", "resume", "shared", "late", "drop")} <= {*found}
    assert "status-terminal" not in " ".join(probe.result.summary for probe in result.probes)


def test_a_submit_that_streams_and_resumes_elsewhere(logged):
    result = logged(STREAMS, submit_streams=True)
    assert (verdicts(result), inapplicable(result)) == ({}, []), result


def test_the_lab_keeps_every_submits_stream_open_but_the_one_that_it_drops():
    result = check_varied(STREAMS, submit_streams=True, **CANCELS)
    assert result["events-drop"].verdict == "fail", result
    stopped = [task.label for task in result.server.tasks.values() if task.stage == "stopped"]
    assert not any(label.endswith(("first", "second")) for label in stopped)


def test_a_stream_that_resumes_by_cursor_alone(logged):
    result = logged(UNNAMED, **BY_CURSOR)
    assert verdicts(result) == {}, result
    assert inapplicable(result) == [*STATUS_PROBES, "events-shared", "events-unknown-job"]
    assert "The work ran once" in result["key-replay"].summary
    assert verdicts(logged(UNNAMED, skips=lambda task: 1, **BY_CURSOR)) == {"events-resume": "fail"}
    assert logged(UNNAMED, event_id=lambda _: None, **BY_CURSOR)["events-resume"].verdict == "fail"


@pytest.mark.parametrize("key", ["", "\nidempotency_key = false"])
def test_where_jobs_have_no_ids_only_a_count_shows_a_second(key, logged):
    edits = UNNAMED | {JOB_ID: f"stream = true{key}"}
    counted = logged(edits, intercept=ignores_keys, **BY_CURSOR)
    assert (counted["key-replay"].verdict, counted["work-once"].verdict) == ("fail", "pass")
    assert counted.jobs == 3
    assert (
        check_varied(edits, intercept=ignores_keys, **BY_CURSOR)["key-replay"].verdict == "unknown"
    )


def test_a_stream_with_no_way_back_is_known_only_by_the_log(logged):
    edits, habits = UNNAMED | {FEED: ""}, {"submit_streams": True}
    assert check_varied(edits, **habits)["events-drop"].verdict == "unknown"
    assert logged(edits, **habits)["events-drop"].verdict == "pass"
    result = logged(edits, **habits, **CANCELS)
    assert result["events-drop"].verdict == "fail"
    assert {"events-resume", "events-late"} < set(inapplicable(result))


def test_a_stream_that_ends_by_closing():
    edits = {"[events]": "[events]\nends_by_closing = true"}
    quiet = {"data": lambda event: json.dumps({"n": event["n"]})}
    assert verdicts(check_varied(edits, **quiet)) == {}
    early = check_varied(edits, closes_after=3, seconds=6, **quiet)
    assert "before its job did" in early["events-steady"].summary, early
    assert early["events-steady"].verdict == "fail"


def test_a_harmless_repeat_is_neither_a_failure_nor_a_pass():
    edits = {JOB_ID: f"{JOB_ID}\nharmless_repeats = true"}
    result = check_varied(edits, intercept=ignores_keys)
    assert (result.status, inapplicable(result)) == (0, ["key-replay", *OTHER_KEYS]), result
    assert verdicts(check_varied(edits, replayed=409)) == {"key-replay": "fail"}


def test_every_connection_has_the_login_but_a_preflight():
    def guard(handler):
        if handler.asks("POST /login"):
            return handler.answer(200, {"token": "t0ken-12345"}, Set_Cookie="seat=cookie-12345")
        sent = handler.headers.get("authorization"), handler.headers.get("cookie")
        if handler.command == "OPTIONS":
            assert sent == (None, None)
        return sent != ("t0ken-12345", "seat=cookie-12345") and handler.answer(401)

    login = '[[setup]]\npath = "/login"\nbody = {}\ncapture = { token = "token" }\n'
    login += '[headers]\nAuthorization = "{token}"\n[websocket]\ncursor = "n"\n'
    login += 'path = "/v2/sockets/{job_id}?from={cursor}"\n[submit]'
    result = check_varied({"[submit]": login}, intercept=guard, replicas=2)
    assert verdicts(result) == {}, result
    assert sum(handler.asks("POST /login") for _, handler in result.server.requests) == 1


@pytest.mark.parametrize("stored", [True, False])
def test_a_429_that_is_stored_under_its_key(stored):
    refused = set()

    def quota(handler):
        key, server = handler.headers.get("idempotency-key"), handler.server
        if handler.command != "POST" or key in server.keys:
            return False
        if any(not task.ended for task in server.tasks.values()) or (stored and key in refused):
            refused.add(key)
            return handler.answer(429, Retry_After="1")
        return False

    result = check_varied(intercept=quota, counted=True, seconds=6)
    assert result["submit-errors"].verdict == ("fail" if stored else "pass"), result
    assert [name for name, each in verdicts(result).items() if each == "fail"] == [
        "submit-errors"
    ] * stored
    assert result["key-concurrent"].verdict == "pass"
    assert result.took < 120


@pytest.mark.parametrize("spoils", [True, False])
def test_an_upload_that_is_cut_must_not_spoil_its_key(spoils, tmp_path):
    (rows := tmp_path / "rows.csv").write_text("a,b\n" * 100)
    edits = {"body = { size = 3,": f'files = {{ rows = "{rows}" }}\nform = {{'}
    cut = set()

    def stored_error(handler):
        return spoils and handler.headers.get("idempotency-key") in cut and handler.answer(400)

    def note(handler):
        cut.add(handler.headers["idempotency-key"])

    result = check_varied(edits, on_half_a_body=note, intercept=stored_error)
    assert len(cut) == 1
    assert verdicts(result) == ({"key-abandoned": "fail"} if spoils else {}), result


def test_a_closed_stream_does_not_show_that_a_dropped_job_went_on(logged, monkeypatch):
    edits = NO_STATUS | {FEED: f"{FEED}ends_by_closing = true\n"}
    quiet = {"data": lambda event: json.dumps({"n": event["n"]})}
    assert check_varied(edits, **quiet)["events-drop"].verdict == "unknown"
    assert logged(edits, **quiet)["events-drop"].verdict == "pass"
    note = Server.note
    monkeypatch.setattr(
        Server, "note", lambda api, what, task: what == "fail" or note(api, what, task)
    )
    result = logged(edits, **quiet, **CANCELS)["events-drop"]
    assert (result.verdict, "never reached its end in the log" in result.summary) == ("fail", True)
