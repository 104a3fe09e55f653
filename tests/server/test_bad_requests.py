import json

import pytest
import trio

from server.wire import Http

BAD_BODIES = {
    "empty": b"",
    "malformed": b'{"duration": ',
    "trailing text": b"{} {}",
    "not an object": b"[]",
    "null": b"null",
    "not UTF-8": b'{"a": "\xff"}',
    "UTF-16": "{}".encode("utf-16"),
    "deeply nested": b'{"a": ' + b"[" * 20_000 + b"]" * 20_000 + b"}",
    "lone surrogate": b'{"reference": "\\ud800"}',
    "lone surrogate in a key": b'{"\\udc00": 1}',
    "NaN": b'{"duration": NaN}',
    "infinite payload": b'{"a": 1e999}',
    "endless integer": b'{"a": ' + b"9" * 5000 + b"}",
    "duration too big for a float": b'{"duration": ' + b"9" * 400 + b"}",
    "negative duration": b'{"duration": -1}',
    "duration over a week": b'{"duration": 604801}',
    "duration as a boolean": b'{"duration": true}',
    "duration as text": b'{"duration": "5"}',
    "count as a boolean": b'{"progressEvents": true}',
    "count as a fraction": b'{"progressEvents": 1.5}',
    "count too high": b'{"progressEvents": 10001}',
    "fail as a number": b'{"fail": 1}',
    "reference as a number": b'{"reference": 1}',
    "unknown poison": b'{"poison": "arsenic"}',
    "too many failing attempts": b'{"failAttempts": 99999999999999999999}',
    "external as text": b'{"external": "yes"}',
    "empty providerId": b'{"providerId": ""}',
    "providerId on a job that is not external": b'{"providerId": "p", "external": false}',
}


@pytest.mark.parametrize("name", BAD_BODIES)
async def test_a_bad_body_is_refused(client, log, name, autojump_clock):
    for route in ("/jobs", "/jobs/sync"):
        assert (await client.request("POST", route, BAD_BODIES[name])).is_problem(400)
    assert log == []


async def test_the_problem_names_every_wrong_key(client, autojump_clock):
    detail = (await client.post({"duration": -1, "progressEvents": "many"})).json["detail"]
    assert "duration: " in detail
    assert "progressEvents: " in detail


async def test_odd_but_valid_text_is_kept(client, store, autojump_clock):
    reference = "a\0'\"; \n😀"
    await client.post({"reference": reference, "progress_events": "the caller's own"})
    assert store.job("job1").reference == reference


@pytest.mark.parametrize("framing", [{}, {"Transfer-Encoding": "chunked"}])
async def test_an_oversized_body_is_refused_and_the_connection_still_works(
    client, framing, autojump_clock
):
    http = Http(await client.connect())
    for size in (64 * 1024 + 1, 2_000_000):
        await http.send("POST", "/jobs", b"{}".ljust(size), framing)
        assert (await http.reply()).is_problem(413)
    await http.send("POST", "/jobs", b"{}".ljust(64 * 1024), framing)
    assert (await http.reply()).json == {"jobId": "job1"}


@pytest.mark.parametrize(("length", "status", "closed_at"), [(10, 408, 65), (10**12, 413, 5)])
async def test_a_body_that_never_comes_is_given_up(
    client, length, status, closed_at, autojump_clock
):
    reply = await client.raw(
        b"POST /jobs HTTP/1.1\r\nHost: s\r\nContent-Length: %d\r\n\r\n" % length
    )
    assert reply.startswith(b"HTTP/1.1 %d" % status)
    assert b"application/problem+json" in reply
    assert trio.current_time() == closed_at


@pytest.mark.parametrize("cursor", ["-1", "x", "1.0", "1_0", "%2B1", "%D9%A1", "1%0A", "9" * 5000])
async def test_a_bad_cursor_is_refused(client, cursor, autojump_clock):
    job = await client.start_job()
    assert (await client.get(f"{job}/events", {"Last-Event-ID": cursor})).is_problem(400)
    assert (await client.get(f"{job}/events?lastEventId={cursor}")).is_problem(400)
    assert (await client.get(f"{job}/poll?after={cursor}")).is_problem(400)


@pytest.mark.parametrize(
    "target",
    [
        "/jobs/nope",
        "/jobs/nope/events",
        "/jobs/nope/poll",
        "/jobs/%00%ff%ed%a0%80",
        "/jobs//job1",
        "/static/x",
        "/",
        "*",
        "?x",
        "http://[",
    ],
)
async def test_an_unknown_job_or_route_is_404(client, target, autojump_clock):
    await client.start_job()
    assert (await client.get(target)).is_problem(404)


async def test_a_wrong_method_is_405(client, autojump_clock):
    reply = await client.request("DELETE", await client.start_job())
    assert reply.is_problem(405)
    assert reply.headers["allow"] == "GET, HEAD, OPTIONS"


async def test_a_plain_get_of_the_socket_is_refused(client, autojump_clock):
    assert (await client.get(f"{await client.start_job()}/socket")).is_problem(400)


@pytest.mark.parametrize("host", ["a..b", "a" * 300, "[", "h:99999999"])
async def test_the_host_does_not_matter(client, host, autojump_clock):
    job = await client.start_job()
    assert (await client.get(f"http://elsewhere{job}", {"Host": host})).status == 200


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"hello\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\nHost: s\r\nCookie: " + b"x" * 20_000, 431),
        (b"GET / HTTP/1.1\r\nHost: s\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n", 400),
    ],
    ids=["not HTTP", "huge head", "half a handshake"],
)
async def test_what_cannot_be_parsed_gets_a_problem_too(client, sent, status, autojump_clock):
    head, _, body = (await client.raw(sent)).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 %d" % status)
    assert b"application/problem+json\r\ncontent-length: %d" % len(body) in head
    assert json.loads(body)["status"] == status


async def test_an_error_inside_hypercorn_costs_only_its_connection(client, caplog, autojump_clock):
    await client.raw(
        b"GET /jobs/x/socket HTTP/1.1\r\nHost: s\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
        b"Sec-WebSocket-Protocol: \xff\r\n\r\n"
    )
    assert (await client.post({})).status == 202
    assert "Dropped a connection" in caplog.text
    caplog.clear()
