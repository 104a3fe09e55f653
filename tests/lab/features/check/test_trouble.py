"""Trouble on the way is reported, in whichever probe it is met. The lab causes none itself."""

import itertools
import json
from email.utils import formatdate

import pytest
import trio

from chaoslab.features.check.report import as_document, as_json
from chaoslab_reports.render.terminal import print_document
from lab.features.check.checking import SHORT, check_varied

SIGN_IN = {"status": 200, "body": b"<html>Sign in</html>", "kind": "text/html"}


def while_young(route, seconds=1.0, *, first=True, **answer):
    def intercept(handler):
        task = handler.asks(f"GET /v2/{route}/") and handler.task
        spared = task and not first and task.label.endswith("first")
        return task and not spared and task.age < seconds and handler.answer(**answer)

    return {"intercept": intercept, "seconds": 6}


def lagging_replica():
    """Every other status is a second old."""
    questions = itertools.count()

    def intercept(handler):
        if task := handler.asks("GET /v2/tasks/") and next(questions) % 2 and handler.task:
            stage = "queued" if task.age < 1 else "running" if task.age < 3 else task.stage
            return handler.answer(200, {"stage": stage})
        return False

    return {"intercept": intercept}


def ticket(seconds):
    def intercept(handler):
        task = handler.asks("GET /v2/feeds/") and handler.task
        return task and task.age > seconds and handler.answer(401)

    return {"intercept": intercept}


def status_breaks_for_good(handler):
    return handler.asks("GET /v2/tasks/") and handler.task.age > 1 and handler.answer(500)


# By name: the habits, the verdicts that are not `pass`, and words of the first one's evidence.
CASES = {
    "a new job is not found": (
        while_young("tasks", 2.5, status=404),
        {"status-steady": "fail"},
        "not found",
    ),
    "or is forbidden": (while_young("tasks", status=403), {"status-steady": "fail"}, "403"),
    "or is a bad request": (while_young("tasks", status=400), {"status-steady": "fail"}, "400"),
    "or is null": (
        while_young("tasks", status=200, body=b"null"),
        {"status-steady": "fail"},
        "no status",
    ),
    "nor its stream": (while_young("feeds", status=404), {"events-steady": "fail"}, "not found"),
    "a portal answers for a later job": (
        while_young("tasks", first=False, **SIGN_IN),
        {"status-steady": "fail"},
        "Sign in",
    ),
    "or for its stream": (
        while_young("feeds", first=False, **SIGN_IN),
        {"events-steady": "fail"},
        "Sign in",
    ),
    "a passing 502": (while_young("tasks", status=502), {"status-steady": "warn"}, "answered 502"),
    "a passing 500": (while_young("tasks", status=500), {"status-steady": "warn"}, "answered 500"),
    "a passing 503": (while_young("tasks", status=503), {"status-steady": "warn"}, "answered 503"),
    "a 502 that says when is no rate limit": (
        while_young("tasks", status=502, Retry_After="1"),
        {"status-steady": "warn"},
        "answered 502",
    ),
    "one on the stream": (while_young("feeds", status=503), {"events-steady": "warn"}, "503"),
    "a replica lags": (
        lagging_replica(),
        {"status-terminal": "fail", "status-steady": "warn"},
        "left its end state",
    ),
    "a ticket expires": (
        ticket(0.6),
        {"events-late": "fail", "events-resume": "fail", "events-drop": "fail"},
        "gets 401",
    ),
    "streams have a deadline": (
        {"cut_after_s": 1.5, "seconds": 6},
        {"events-steady": "warn"},
        "cut 3 times",
    ),
    "a relay breaks a character": (
        {"data": lambda event: json.dumps(event | {"note": "gr\ufffd\ufffdn"}, ensure_ascii=False)},
        {"events-steady": "warn"},
        "U+FFFD",
    ),
    "the stream tells of another end": (
        {"data": lambda event: json.dumps(event).replace("done", "crashed")},
        {"events-steady": "fail"},
        "disagree",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_trouble_is_reported(name):
    habits, verdicts, words = CASES[name]
    result = check_varied(**habits)
    assert result.unusual == SHORT | verdicts, result
    assert words in result[next(iter(verdicts))].evidence
    assert result.status == int("fail" in verdicts.values())


def test_a_status_route_that_breaks_hides_no_harm_that_is_proven():
    result = check_varied(intercept=status_breaks_for_good, replayed=422, seconds=20)
    assert (result["status-terminal"].verdict, result["key-replay"].verdict) == ("unknown", "fail")
    assert result.status == 1


def test_a_later_job_that_never_ends_is_not_passed_over():
    events = '[events]\npath = "/v2/feeds/{job_id}"\nstate = "stage"'
    edits = {"[submit]": 'job_timeout = "5s"\n[submit]', events: ""}
    result = check_varied(edits, last=lambda task: "running" if "lone" in task.label else "done")
    assert result.status == 3
    assert "a second had not ended after 5 s" in result["status-terminal"].summary


def allows(per_second, **headers):
    seen = []

    def intercept(handler):
        seen.append(int(trio.current_time()))
        return seen.count(seen[-1]) > per_second and handler.answer(429, **headers)

    return {"intercept": intercept, "seconds": 6}


def refuses_every(nth):
    requests = itertools.count(1)
    return {"intercept": lambda handler: next(requests) % nth == 0 and handler.answer(429)}


def one_job_at_a_time(status):
    def intercept(handler):
        server = handler.server
        is_new = handler.command == "POST" and handler.headers["idempotency-key"] not in server.keys
        busy = any(not task.ended for task in server.tasks.values())
        return is_new and busy and handler.answer(status)

    return {"intercept": intercept, "counted": True}


async def in_a_second(handler, key):
    await trio.sleep(1)
    return handler.make(key)


LIMITS = {
    "5 a second": allows(5, Retry_After="1"),
    "5 a second, counted": allows(5) | {"counted": True},
    "3 a second, with gzip": allows(3, Retry_After="2") | {"gzip": True, "steps": 40},
    "now and then": refuses_every(7),
    "one job, or 409": one_job_at_a_time(409),
    "one job, or 429": one_job_at_a_time(429),
    "one job, or 400": one_job_at_a_time(400),
    "one job, or 503": one_job_at_a_time(503),
    "one job, or 503, and slow submits": one_job_at_a_time(503) | {"accept": in_a_second},
    "one job, or 409 after the lab has left": one_job_at_a_time(409)
    | {"counted": False, "latency_s": 0.15, "accept": in_a_second, "seconds": 6},
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_no_flaw(name):
    result = check_varied(**LIMITS[name])
    assert (result.status, result.unusual) == (0, SHORT), result


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize("seconds", [3, 4, 5])
@pytest.mark.parametrize("submit_s", [0.1, 0.3, 0.7])
def test_the_labs_own_load_leaves_no_probe_untried_at_five_a_second(submit_s, seconds, counted):
    async def accept(handler, key):
        await trio.sleep(submit_s)
        return handler.make(key)

    habits = allows(5, Retry_After="1") | {"seconds": seconds, "counted": counted}
    result = check_varied(accept=accept, **habits)
    assert result.unusual == SHORT, result


DATED = {"Date": formatdate(0, usegmt=True), "Retry_After": formatdate(30, usegmt=True)}


@pytest.mark.parametrize("headers", [{"Retry_After": "30"}, DATED])
@pytest.mark.parametrize("request_", ["GET /v2/tasks/", "GET /v2/feeds/", "POST", "OPTIONS"])
def test_nothing_is_sent_until_retry_after_has_passed(request_, headers):
    refused = []

    def intercept(handler):
        if handler.asks(request_) and trio.current_time() > 0.5 and not refused:
            refused.append(trio.current_time())
            return handler.answer(429, **headers)
        return False

    result = check_varied(intercept=intercept)
    assert "fail" not in result.unusual.values(), result
    later = [at - refused[0] for at, _ in result.server.requests if at > refused[0] + 0.01]
    assert min(later) > 29.99


@pytest.mark.parametrize(
    ("habits", "status", "opening"),
    [
        ({}, 0, "PASS: no probe failed."),
        ({"mismatch": 500, "seconds": 0}, 1, "FAIL: key-mismatch failed."),
        ({"seconds": 0}, 3, "INCONCLUSIVE: cannot tell for events-live and events-shared."),
    ],
)
def test_both_outputs_open_with_the_verdict_of_the_exit_status(habits, status, opening, capsys):
    result = check_varied(**habits)
    print_document(as_document(result.check))
    first, second, *_ = capsys.readouterr().out.splitlines()
    assert (result.status, first) == (status, opening)
    assert "executions were not observed" in second
    document = json.loads(as_json(result.check))
    assert next(iter(document.items())) == ("verdict", opening.partition(":")[0].lower())
