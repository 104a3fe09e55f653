"""No false passes: flaws in other guises, and mistakes in the file, which are not flaws."""

import json

import pytest

from chaoslab.target_file.probes import EVENT_PROBES as EVENTS
from lab.features.check.checking import SHORT, check_varied, unknown

ACCEPTED = ["key-replay", "key-concurrent", "key-mismatch", "key-after-finish"]
KEYS = [*ACCEPTED, "key-abandoned"]
NO_KEY = {"[status]": "idempotency_key = false\n[status]"}
NO_EVENTS = {'[events]\npath = "/v2/feeds/{job_id}"\nstate = "stage"': ""}
BODY = ', label = "{operation}" }'


def ended(handler, route):
    return handler.asks(f"GET /v2/{route}/") and handler.task and handler.task.ended


def executions(count):
    def answer(handler):
        return handler.path.startswith("/runs") and handler.answer(200, {"n": count(handler.path)})

    return {"intercept": answer, "counted": True}


def says(event):
    """To whoever comes after the first event."""
    return lambda job: f"{event}\n\n" if job.events else ""


def refuses_size_4(handler):
    return handler.command == "POST" and b"4" in handler.body and handler.answer(422)


def merges_equal_bodies(handler):
    if handler.command == "POST":
        handler.headers["idempotency-key"] = handler.body.decode()


# By name: the habits, the verdicts that are not `pass`, and words of the evidence.
CASES = {
    "gzip that is never flushed, on a stream that stays open": (
        {"gzip": True, "flushes": False, "stays_open": True},
        {"events-live": "fail"},
        "Compression holds",
    ),
    "a greeting is no snapshot": (
        {"replays": "never", "opening": lambda job: "event: hi\ndata: {}\n\n"},
        {"events-resume": "fail"},
        "never came",
    ),
    "no replay, and few events": (
        {"replays": "never", "steps": 2, "seconds": 3},
        {"events-resume": "fail"},
        "never came",
    ),
    "no IDs, so all is replayed": (
        {"event_id": lambda number: None},
        {"events-resume": "fail"},
        "came again",
    ),
    "resuming skips one event": (
        {"skips": lambda task: 1},
        {"events-resume": "fail"},
        "1 event never came",
    ),
    "resuming skips one event, once the job has ended": (
        {"skips": lambda task: int(task.ended)},
        {"events-resume": "fail"},
        "1 event never came",
    ),
    "resuming skips one event, of very many": (
        {"skips": lambda task: 1, "steps": 200},
        {"events-resume": "fail"},
        "1 event never came",
    ),
    "resuming skips one event, of very few": (
        {"skips": lambda task: 1, "steps": 2},
        {"events-resume": "fail"},
        "1 event never came",
    ),
    "an error event is no snapshot": (
        {"replays": "never", "opening": says('event: error\ndata: {"why": "running, no replay"}')},
        {"events-resume": "fail"},
        "never came",
    ),
    "nor is an error that has the state's field": (
        {"replays": "never", "opening": says('data: {"stage": "error"}')},
        {"events-resume": "fail"},
        "never came",
    ),
    "an old state is no snapshot": (
        {"replays": "never", "opening": lambda job: 'data: {"stage": "queued"}\n\n'},
        {"events-resume": "fail"},
        "never came",
    ),
    "no end event": (
        {"data": lambda event: json.dumps(event | {"stage": "running"})},
        {"events-live": "fail"} | unknown("events-shared", "events-late"),
        "never said so",
    ),
    "the stream is gone after the end": (
        {"intercept": lambda handler: ended(handler, "feeds") and handler.answer(404)},
        {"events-late": "fail"},
        "-> 404",
    ),
    "the job is gone at its end": (
        {"intercept": lambda handler: ended(handler, "tasks") and handler.answer(404)},
        {"status-terminal": "fail", "events-drop": "unknown"},
        "disappeared",
    ),
    "a repeated key is always refused": (
        {"replayed": 409},
        unknown(*KEYS) | {"key-replay": "fail"},
        "never learns its job",
    ),
    "500 for a mismatch": ({"mismatch": 500}, {"key-mismatch": "fail"}, "keep retrying"),
    "one ID, but the race ran twice": (
        executions(lambda path: 1 + path.endswith("second")),
        {"key-concurrent": "fail"},
        "ran 2 times",
    ),
    "no key": ({"edits": NO_KEY}, unknown(*KEYS) | {"key-replay": "fail"}, "no key, so"),
    "executions that are never counted": (
        executions(lambda path: 0),
        unknown("work-once", "key-replay", "key-concurrent", "key-after-finish", "key-abandoned"),
        "counted 0",
    ),
    "equal bodies are merged, whatever the key": (
        {"intercept": merges_equal_bodies, "edits": {BODY: " }"}},
        unknown(*KEYS) | {"events-drop": "warn"},
        "proves nothing",
    ),
    "no second body": ({"edits": {BODY: " }"}}, unknown("key-mismatch"), "no second body"),
    "a second body that is invalid": (
        {"intercept": refuses_size_4, "edits": {BODY: " }\nother_body = { size = 4 }"}},
        unknown("key-mismatch"),
        "under a new key too",
    ),
    "a wrong path for the stream": ({"edits": {"feeds": "feed"}}, unknown(*EVENTS), "answered 404"),
    "a stream that is JSON": ({"edits": {"feeds": "tasks"}}, unknown(*EVENTS), "is not text/event"),
    "a wrong `state` for the stream": (
        {"edits": {'feeds/{job_id}"\nstate = "stage"': 'feeds/{job_id}"\nstate = "phase"'}},
        unknown("events-live", "events-shared", "events-late"),
        "(phase) matched nothing",
    ),
    "a wrong end state for the stream": (
        {"edits": {"[events]": '[events]\nsucceeded = "finished"'}},
        unknown("events-live", "events-shared", "events-late"),
        '"running", "done"',
    ),
    "a wrong end state for the status": (
        {"edits": {'["done"]': '["finished"]', "[events]": '[events]\nsucceeded = "done"'}},
        unknown("status-terminal", "events-drop"),
        '"running", "done"',
    ),
    "a wrong `cursor`": (
        {"edits": {"[events]": '[events]\ncursor = "seq"'}},
        unknown("events-resume"),
        "(seq) matched nothing",
    ),
    "a job that never ends": (
        {"seconds": 1e4, "edits": {"[submit]": 'job_timeout = "2s"\n[submit]'}},
        unknown("status-terminal", "key-after-finish", *EVENTS[:5]),
        "had not ended after 2 s",
    ),
}
ACCEPTING = {"[submit]": f"[check]\naccept = {json.dumps(ACCEPTED)}\n[submit]"}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_lands_on_the_right_probe(name):
    habits, verdicts, words = CASES[name]
    result = check_varied(**habits)
    assert result.unusual == SHORT | verdicts, result
    assert result.status == (1 if "fail" in verdicts.values() else 3)
    assert sum(words in probe.result.evidence for probe in result.probes) == 1, result


def test_an_api_with_no_keys_and_no_stream_is_green_once_that_is_accepted():
    result = check_varied(NO_KEY | NO_EVENTS | ACCEPTING)
    assert result.unusual == unknown(*KEYS, *EVENTS) | {"key-replay": "fail"}
    assert [probe.id for probe in result.probes if probe.accepted] == ["key-replay"]
    assert not any(result[name].applies for name in KEYS[1:])
    assert (result.status, result.jobs) == (0, 3)
    assert 'accept = ["key-replay"]' in result["key-replay"].fix


def test_the_same_list_does_for_an_api_that_is_sent_a_key_and_ignores_it():
    result = check_varied(ACCEPTING, intercept=lambda h: h.headers.pop("idempotency-key", 0) and 0)
    assert (result["key-replay"].verdict, result.status) == ("fail", 0)
