"""No false passes: flaws in other guises, and mistakes in the file, which are not flaws."""

import json

import pytest

from lab.check.checking import SHORT, check_varied, side_by_side

KEYS = ["key-replay", "key-concurrent", "key-mismatch", "key-after-finish"]
EVENTS = ["events-live", "events-resume", "events-late", "events-heartbeat", "events-unknown-job"]
NO_KEY = {"[status]": "idempotency_key = false\n[status]"}
NO_EVENTS = {'[events]\npath = "/v2/feeds/{job_id}"\nstate = "stage"': ""}
BODY = ', label = "{operation}" }'


def unknown(*probes):
    return dict.fromkeys(probes, "unknown")


def ended(handler, route):
    task = handler.server.tasks.get(handler.path.removeprefix(f"/v2/{route}/"))
    return task and task.ended


def executions(count):
    def answer(handler):
        return handler.path.startswith("/runs") and handler.answer(200, {"n": count(handler.path)})

    table = '[executions]\npath = "/runs/{operation}"\ncount = "n"\n[events]'
    return {"intercept": answer, "edits": {"[events]": table}}


def refuses_size_4(handler):
    return handler.command == "POST" and b"4" in handler.body and handler.answer(422)


def merges_equal_bodies(handler):
    if handler.command == "POST":
        handler.headers.replace_header("Idempotency-Key", handler.body.decode())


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
    "no end event": (
        {"data": lambda event: json.dumps(event | {"stage": "running"})},
        {"events-live": "fail", "events-late": "unknown"},
        "never said so",
    ),
    "the stream is gone after the end": (
        {"intercept": lambda handler: ended(handler, "feeds") and handler.answer(404)},
        {"events-late": "fail"},
        "-> 404",
    ),
    "the job is gone at its end": (
        {"intercept": lambda handler: ended(handler, "tasks") and handler.answer(404)},
        {"status-terminal": "fail"},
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
    "no key": ({"edits": NO_KEY}, unknown(*KEYS) | {"key-replay": "fail"}, "takes no key"),
    "executions that are never counted": (
        executions(lambda path: 0),
        unknown("key-replay", "key-concurrent", "key-after-finish"),
        "counted 0",
    ),
    "equal bodies are merged, whatever the key": (
        {"intercept": merges_equal_bodies, "edits": {BODY: " }"}},
        unknown(*KEYS),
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
        unknown("events-live", "events-late"),
        "(phase) matched nothing",
    ),
    "a wrong end state for the stream": (
        {"edits": {"[events]": '[events]\nsucceeded = "finished"'}},
        unknown("events-live", "events-late"),
        '"running", "done"',
    ),
    "a wrong end state for the status": (
        {"edits": {'["done"]': '["finished"]', "[events]": '[events]\nsucceeded = "done"'}},
        unknown("status-terminal"),
        '"running", "done"',
    ),
    "a wrong `cursor`": (
        {"edits": {"[events]": '[events]\ncursor = "seq"'}},
        unknown("events-resume"),
        "(seq) matched nothing",
    ),
    "a job that never ends": (
        {"seconds": 1e4, "edits": {"[submit]": 'job_timeout = "2s"\n[submit]'}},
        unknown("status-terminal", "key-after-finish", *EVENTS[:3]),
        "had not ended after 2 s",
    ),
}
ACCEPTING = {"[submit]": f"[check]\naccept = {json.dumps(KEYS)}\n[submit]"}


@pytest.fixture(scope="module")
def checked():
    cases = {name: habits for name, (habits, _, _) in CASES.items()}
    cases["only polling"] = {"edits": NO_KEY | NO_EVENTS | ACCEPTING}
    with side_by_side(check_varied, cases) as result:
        yield result


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_lands_on_the_right_probe(checked, name):
    result, (_, verdicts, words) = checked(name), CASES[name]
    assert result.unusual == SHORT | verdicts, result
    assert result.status == (1 if "fail" in verdicts.values() else 3)
    assert sum(words in probe.finding.evidence for probe in result.probes) == 1, result


def test_an_api_with_no_keys_and_no_stream_is_green_once_that_is_accepted(checked):
    result = checked("only polling")
    assert result.unusual == unknown(*KEYS, *EVENTS) | {"key-replay": "fail"}
    assert [probe.id for probe in result.probes if probe.accepted] == KEYS
    assert (result.status, result.jobs) == (0, 2)
    assert json.dumps(KEYS) in checked("no key")["key-replay"].fix
