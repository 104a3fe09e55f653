"""Which web pages may use the API."""

import pytest
import trio
from wsproto.events import AcceptConnection

from chaoslab_server import Settings
from server.wire import ANN, running

APP = "https://app.example"
PAGE = {"Origin": APP}
PREFLIGHT = {"Access-Control-Request-Method": "POST"}


def names(header):
    return {name.strip().lower() for name in header.split(",")}


@pytest.fixture
async def client(store, autojump_clock):
    async with running(store, allowed_origins=["HTTPS://App.example:443/"]) as client:
        yield client


@pytest.mark.parametrize("route", ["/jobs", "/jobs/unknown/events", "/dead-letters/x/retry"])
async def test_a_preflight_allows_all_that_a_client_sends(client, route, log, autojump_clock):
    asked = PAGE | PREFLIGHT | {"Access-Control-Request-Headers": "traceparent,x-api-key"}
    reply = await client.request("OPTIONS", route, headers=asked)
    assert (reply.status, reply.headers["access-control-allow-origin"], log) == (204, APP, [])
    assert names(reply.headers["access-control-allow-methods"]) >= {"get", "post"}
    assert names(reply.headers["access-control-allow-headers"]) == {
        *("authorization", "content-type", "idempotency-key", "last-event-id", "cache-control"),
        *("traceparent", "x-api-key"),
    }
    assert reply.headers["access-control-max-age"] == "7200"


async def test_an_allowed_page_can_read_every_answer(
    client, store, caplog, monkeypatch, autojump_clock
):
    replies = [await client.post({}, PAGE), await client.post([], PAGE)]
    for target in ("/jobs/job1/events", "/jobs/job1/events?lastEventId=13", "/jobs", "/nowhere"):
        replies.append(await client.get(target, PAGE))
    assert isinstance(
        await (await client.socket("/jobs/job1/socket", PAGE)).next(), AcceptConnection
    )
    store._database.execute("PRAGMA query_only = ON")
    replies.append(await client.post({}, PAGE))
    monkeypatch.setattr(store, "job", lambda _: 1 / 0)
    replies.append(await client.get("/jobs/job1", PAGE))
    assert [reply.status for reply in replies] == [202, 400, 200, 204, 401, 404, 503, 500]
    for reply in replies:
        assert reply.headers["access-control-allow-origin"] == APP
        assert names(reply.headers["access-control-expose-headers"]) >= {"location", "retry-after"}
        assert reply.headers["vary"] == "Origin"
    caplog.clear()


@pytest.mark.parametrize("allowed", [[], [APP]])
@pytest.mark.parametrize(
    "origin",
    ["null", "", "http://app.example", f"{APP}.other.test", f"{APP}:8443", "http://server:81"],
)
async def test_another_page_makes_no_job_and_reads_nothing(
    store, log, allowed, origin, autojump_clock
):
    page = {"Origin": origin}
    async with running(store, allowed_origins=allowed, attempts=1) as client:
        await client.post({"poison": "crash"}, to="/jobs/sync")
        before = len(log)
        replies = [await client.request("OPTIONS", "/jobs", headers=page | PREFLIGHT)]
        for kind in ("text/plain", "application/x-www-form-urlencoded", "multipart/form-data"):
            for route in ("/jobs", "/jobs/sync", "/jobs/job1/messages", "/dead-letters/job1/retry"):
                replies.append(await client.post({}, page | {"Content-Type": kind}, to=route))
        replies.append(await client.get("/jobs/job1/events", page))
        for route in ("socket", "channel"):
            socket = await client.socket(f"/jobs/job1/{route}", page)
            assert (await socket.next()).status_code == 403
        await trio.sleep(10)
    assert len(log) == before
    for reply in replies:
        assert reply.is_problem(403)
        assert "--allow-origin" in reply.json["detail"]
        assert not any(name.startswith("access-control") for name in reply.headers)


@pytest.mark.parametrize(
    ("loopback_only", "origin", "headers", "status"),
    [
        (False, "http://server", {}, 202),
        (False, "https://server", {"Host": "SERVER:443"}, 202),
        (False, "https://jobs.example", {"X-Forwarded-Host": "jobs.example"}, 202),
        (True, "https://jobs.example", {"Sec-Fetch-Site": "same-origin"}, 202),
        (True, "https://jobs.example", {"Host": "jobs.example"}, 202),
        (True, "http://localhost:8000", {"Host": "localhost:8000"}, 202),
        (True, "http://[::1]:8000", {"Host": "[::1]:8000"}, 202),
        (True, "http://localhost:3000", {"Host": "localhost:8000"}, 403),
        (True, "http://rebound.test:8000", {"Host": "rebound.test:8000"}, 403),
    ],
)
async def test_the_servers_own_pages_need_no_option(
    store, loopback_only, origin, headers, status, autojump_clock
):
    async with running(store, loopback_only=loopback_only) as client:
        assert (await client.post({}, ANN | headers | {"Origin": origin})).status == status


async def test_a_star_allows_every_page(store, autojump_clock):
    async with running(store, allowed_origins=["*"]) as client:
        reply = await client.post({}, PAGE)
    assert (reply.status, reply.headers["access-control-allow-origin"]) == (202, APP)


@pytest.mark.parametrize(
    "text", ["localhost:3000", f"{APP}/page", "https://*.example", "null", "http://a:99999", ""]
)
def test_what_is_no_origin_is_refused(text):
    with pytest.raises(ValueError, match="An origin is"):
        Settings(allowed_origins=[text])
