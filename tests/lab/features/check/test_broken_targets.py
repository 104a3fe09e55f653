"""A target that cannot be checked gives one clear message, in time."""

import gzip
import inspect
import socket

import pytest
import trio

from chaoslab.features.check import subscriber
from chaoslab.systems.target.session import TargetError
from lab.features.check.checking import check, check_varied
from lab.features.check.varied_api import TARGET

BOMB = gzip.compress(b"data: " + b"0" * 30_000_000, 1)


def on(start, answer):
    """Answers in its own way wherever the method and path begin so."""

    async def intercept(handler):
        if handler.asks(start) and inspect.isawaitable(answering := answer(handler)):
            await answering
        return handler.asks(start)

    return {"intercept": intercept, "edits": {'"6s"': '"4s"'}}


def endless(part, kind="application/json"):
    async def answer(handler):
        handler.begin(200, kind)
        while True:
            handler.put(part * 8192)
            await handler.flush()

    return answer


def bomb(kind):
    return lambda handler: handler.answer(200, BOMB, kind, Content_Encoding="gzip")


async def hang(handler):
    await trio.sleep_forever()


def elsewhere(handler):
    # This very server, under a name that the file does not list.
    handler.answer(307, Location=handler.server.url.replace("127.0.0.1", "localhost") + "/other")


STOPPED = {
    "401": (on("", lambda handler: handler.answer(401)), "Check the credentials"),
    "401 on status": (on("GET /v2/tasks", lambda h: h.answer(401)), "Check the credentials"),
    "502": (on("", lambda handler: handler.answer(502)), "answered 502"),
    "HTML": (on("", lambda handler: handler.answer(200, b"<html>Sign in")), "is HTML"),
    "an endless body": (on("", endless(b" ")), "longer than 1 MiB"),
    "an endless header": (on("", lambda h: h.unsent.extend(b"HTTP" * 50_000)), "not HTTP/1.1"),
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


@pytest.mark.parametrize("name", STOPPED)
def test_without_a_job_to_follow_there_are_no_verdicts(name):
    with pytest.raises(TargetError, match=STOPPED[name][1]):
        check_varied(**STOPPED[name][0])


@pytest.mark.parametrize("name", NO_STREAM)
def test_a_stream_that_cannot_be_read_is_said_once(name):
    result = check_varied(**NO_STREAM[name][0])
    assert result.status == 3, result
    assert {result[p.id].verdict for p in result.probes if p.id.startswith("events")} == {"unknown"}
    assert sum(NO_STREAM[name][1] in probe.result.summary for probe in result.probes) == 1


def test_a_submit_that_is_held_on_a_target_that_is_up_is_a_flaw():
    verdicts = [probe.result.verdict for probe in check_varied(**on("POST", hang)).probes]
    assert verdicts == ["fail"] + ["unknown"] * 18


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
