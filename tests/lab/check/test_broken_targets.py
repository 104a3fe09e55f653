"""A target that cannot be checked gives one clear message, in time."""

import gzip
import socket

import pytest

from chaoslab.check import subscriber
from chaoslab.target.session import TargetError
from lab.check.checking import check, check_varied, side_by_side
from lab.check.varied_api import TARGET

BOMB = gzip.compress(b"data: " + b"0" * 30_000_000, 1)


def on(start, answer):
    """Answers in its own way wherever the method and path begin so."""

    def intercept(handler):
        if matches := f"{handler.command} {handler.path}".startswith(start):
            answer(handler)
        return matches

    return {"intercept": intercept, "edits": {'"6s"': '"4s"'}}


def endless(part, kind="application/json"):
    def answer(handler):
        handler.begin(200, kind)
        while not handler.server.stopped.is_set():
            handler.wfile.write(part * 8192)

    return answer


def bomb(kind):
    def answer(handler):
        handler.begin(200, kind, Content_Encoding="gzip")
        handler.wfile.write(BOMB)

    return answer


def hang(handler):
    handler.server.stopped.wait()


def elsewhere(handler):
    # This very server, under a name that the file does not list.
    handler.answer(307, Location=handler.server.url.replace("127.0.0.1", "localhost") + "/other")


STOPPED = {
    "401": (on("", lambda handler: handler.answer(401)), "Check the credentials"),
    "401 on status": (on("GET /v2/tasks", lambda h: h.answer(401)), "Check the credentials"),
    "502": (on("", lambda handler: handler.answer(502)), "answered 502"),
    "HTML": (on("", lambda handler: handler.answer(200, b"<html>Sign in")), "is HTML"),
    "an endless body": (on("", endless(b" ")), "longer than 1 MiB"),
    "an endless header": (on("", lambda h: h.wfile.write(b"HTTP" * 50_000)), "not HTTP/1.1"),
    "a gzip bomb": (on("", bomb("application/json")), "longer than 1 MiB"),
    "a redirect": (on("", elsewhere), "not listed in `origins`"),
    "silence": (on("", hang), "no whole answer within 4 s"),
    "a wrong job_id": ({"edits": {"task.ref": "task.id"}}, r"\(task.id\) matched nothing"),
    "a wrong state": ({"edits": {'"stage"\ns': '"phase"\ns'}}, r"\(phase\) matched nothing"),
    "a wrong status path": ({"edits": {"tasks/{": "task/{"}}, "answered 404"),
}
STREAM = "GET /v2/feeds"
NO_STREAM = {
    "an endless line": (on(STREAM, endless(b"x", "text/event-stream")), "longer than 1 MiB"),
    "a gzip bomb in the stream": (on(STREAM, bomb("text/event-stream")), "longer than 1 MiB"),
    "a redirected stream": (on(STREAM, elsewhere), "not listed in `origins`"),
    "401 on the stream": (on(STREAM, lambda handler: handler.answer(401)), "answered 401"),
}


@pytest.fixture(scope="module")
def checked():
    cases = {name: habits for name, (habits, _) in (STOPPED | NO_STREAM).items()}
    with side_by_side(check_varied, cases | {"a held submit": on("POST", hang)}) as result:
        yield result


@pytest.mark.parametrize("name", STOPPED)
def test_without_a_job_to_follow_there_are_no_verdicts(checked, name):
    with pytest.raises(TargetError, match=STOPPED[name][1]):
        checked(name)


@pytest.mark.parametrize("name", NO_STREAM)
def test_a_stream_that_cannot_be_read_is_said_once(checked, name):
    result = checked(name)
    assert result.status == 3, result
    assert {result[p.id].verdict for p in result.probes if p.id.startswith("events")} == {"unknown"}
    assert sum(NO_STREAM[name][1] in probe.finding.summary for probe in result.probes) == 1


def test_a_submit_that_is_held_on_a_target_that_is_up_is_a_flaw(checked):
    verdicts = [probe.finding.verdict for probe in checked("a held submit").probes]
    assert verdicts == ["fail"] + ["unknown"] * 10


def test_a_target_that_is_down():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(TargetError, match="cannot connect"):
            check(TARGET.replace("{url}", f"http://127.0.0.1:{held.getsockname()[1]}"))


@pytest.mark.parametrize("limit", ["_MOST_EVENTS", "_MOST_BYTES"])
def test_a_stream_of_endless_events_is_cut_off(monkeypatch, limit):
    monkeypatch.setattr(subscriber, limit, 100)
    result = check_varied(seconds=0.5, **on(STREAM, endless(b"data: 1\n\n", "text/event-stream")))
    assert result.status == 3
    assert "the stream is longer than" in result["events-live"].summary
