"""No false alarms: servers that are right, each in its own way."""

import gzip
import json
from uuid import uuid4

import pytest
import trio

from lab.features.check.checking import SHORT, check_varied, unknown

EVENTS = '[events]\npath = "/v2/feeds/{job_id}"\nstate = "stage"'


def snapshot(job):
    return f"event: state\ndata: {json.dumps({'stage': job.stage, 'so_far': len(job.events)})}\n\n"


def numbered_snapshot(job):
    return f"id: {len(job.events)}\n{snapshot(job)}"


def gzips_its_answers(handler):
    plain = handler.answer

    def answer(status, body=None, **headers):
        content = gzip.compress(json.dumps(body or {}).encode())
        return plain(status, content, Content_Encoding="gzip", **headers)

    handler.answer = answer


def adds_a_slash(handler):
    return handler.path == "/v2/tasks" and handler.answer(307, Location="/v2/tasks/")


RIGHT = {
    "plain": {},
    "numeric IDs, 200 and 400": {
        "job_id": lambda number, _: number,
        "created": 200,
        "mismatch": 400,
        "unknown": 400,
    },
    "IDs with slashes, 201 and 409": {
        "job_id": lambda number, _: f"projects/p1/operations/op-{number}",
        "created": 201,
        "replayed": 200,
        "mismatch": 409,
        "unknown": 403,
    },
    "CR and 410": {"line_end": "\r", "unknown": 410},
    "CRLF and 204": {"line_end": "\r\n", "unknown": 204},
    "409 while in flight": {"in_flight_s": 0.6},
    "states as event names": {
        "name": lambda event: event["stage"],
        "data": lambda event: f"step {event['n']}",
        "edits": {EVENTS: '[events]\npath = "/v2/feeds/{job_id}"'},
    },
    "comment heartbeats": {"heartbeat": lambda: ": still here\n\n"},
    "event heartbeats with IDs": {"heartbeat": lambda: f"id: {uuid4()}\nevent: ping\ndata: 1\n\n"},
    "heartbeats of any name": {
        "heartbeat": lambda: f"event: lub-dub\ndata: {trio.current_time()}\n\n"
    },
    "opaque event IDs": {"event_id": lambda number: f"{number * 7919 % 101:x}-Zz="},
    "the time of sending in each event": {
        "data": lambda e: json.dumps(e | {"sent": trio.current_time()})
    },
    "a cursor in the query": {
        "intercept": lambda handler: "last-event-id" in handler.headers and handler.answer(400),
        "edits": {EVENTS: EVENTS.replace("{job_id}", "{job_id}?from={cursor}") + '\ncursor = "n"'},
    },
    "links in the answer": {
        "edits": {
            'job_id = "task.ref"\n': "",
            'path = "/v2/tasks/{job_id}"': 'url = "header:Location"',
            'path = "/v2/feeds/{job_id}"': 'url = "task.feed"',
        }
    },
    "open after the end": {"stays_open": True},
    "closed every three events": {"closes_after": 3},
    "gzip that is flushed": {"gzip": True},
    "a snapshot, then from now": {"opening": snapshot, "replays": "after-cursor"},
    "a snapshot with an ID": {"opening": numbered_snapshot, "replays": "after-cursor"},
    "a greeting": {"opening": lambda job: "retry: 500\n\nevent: connected\ndata: ok\n\n"},
    "from now": {"replays": "after-cursor"},
    "jobs that fail": {"last": lambda task: "crashed"},
    "one worker": {"one_worker": True},
    "one event before the end": {"steps": 1},
    "hundreds of events": {"steps": 300},
    "a gzipped answer to a submit": {"intercept": gzips_its_answers},
    "Text/Event-Stream": {
        "headers": lambda h: {"Content-Type": "Text/Event-Stream"} if "feeds" in h.path else {}
    },
    "a long way off": {"latency_s": 0.3, "seconds": 6},
    "characters of several bytes": {
        "data": lambda event: json.dumps(event | {"note": "größer ✓"}, ensure_ascii=False)
    },
    "an `error` field that is null": {
        "opening": lambda job: snapshot(job).replace("{", '{"error": null, '),
        "replays": "after-cursor",
    },
    "a redirected submit": {"intercept": adds_a_slash},
    "a second body": {"edits": {', label = "{operation}" }': " }\nother_body = { size = 4 }"}},
}
UNUSUAL = {
    "a snapshot for a replay": (
        {"opening": snapshot, "replays": "never"},
        {"events-resume": "warn"},
    ),
    "a snapshot, and no IDs": (
        {"opening": snapshot, "replays": "never", "event_id": lambda number: None},
        {"events-resume": "warn"},
    ),
    "very short jobs": (
        {"seconds": 0.0},
        unknown("events-live", "events-shared") | {"events-drop": "warn", "status-cache": "warn"},
    ),
    "very short jobs, a long way off": (
        {"seconds": 0.0, "latency_s": 0.3},
        unknown("events-live", "events-shared") | {"events-drop": "warn", "status-cache": "warn"},
    ),
    "only an end event": ({"steps": 0}, {"events-resume": "warn"}),
    "only heartbeats and an end": (
        {"steps": 0, "event_id": lambda _: None, "heartbeat": lambda: "event: z\ndata: z\n\n"},
        {"events-resume": "unknown"},
    ),
    "412 for a mismatch": ({"mismatch": 412}, {"key-mismatch": "warn"}),
    "500 for an unknown job": ({"unknown": 500}, {"events-unknown-job": "warn"}),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_server_passes_with_five_jobs(name):
    result = check_varied(**RIGHT[name])
    assert result.unusual == SHORT, result
    assert (result.status, result.jobs) == (0, 5)


@pytest.mark.parametrize("name", UNUSUAL)
def test_an_unusual_server_neither_fails_nor_passes_untried(name):
    habits, verdicts = UNUSUAL[name]
    result = check_varied(**habits)
    assert result.unusual == SHORT | verdicts, result


@pytest.mark.parametrize("counted", [False, True])
def test_it_takes_the_time_of_two_jobs_and_a_third_before_a_count(counted):
    result = check_varied(seconds=20, counted=counted)
    assert result.status == 0, result
    assert 40 < result.took - 20 * counted < 45


@pytest.mark.parametrize("counted", [False, True])
def test_a_job_that_is_queued_behind_the_labs_others_is_not_overdue(counted):
    edits = {"[submit]": 'job_timeout = "25s"\n[submit]'}
    result = check_varied(edits, seconds=20, one_worker=True, counted=counted)
    assert result.unusual == SHORT, result
    assert result.took < 20 * (4 + 2 * counted) + 5
