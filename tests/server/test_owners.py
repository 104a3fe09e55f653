"""Who may see a job, and finding one by its reference."""

import pytest
from werkzeug.exceptions import Unauthorized
from wsproto.events import AcceptConnection

from server.wire import ANN, BO, running

KEY = {"Idempotency-Key": "k"}


@pytest.mark.parametrize(
    ("method", "route"),
    [("GET", route) for route in ("", "/events", "/poll", "/messages")] + [("POST", "/messages")],
)
async def test_a_route_takes_the_owner_or_the_token(client, method, route, autojump_clock):
    async def ask(job, query="", headers=None):
        body = b'{"sender": "s", "messages": []}'
        return await client.request(method, f"/jobs/{job}{route}{query}", body, headers)

    assert (await client.post({}, ANN)).json == {"jobId": "job1", "token": "job2"}
    others = (await client.post({}, BO)).json["token"]
    for query, headers in [("", ANN), ("?token=job2", {}), ("?token=job2", BO), ("?token=x", ANN)]:
        assert (await ask("job1", query, headers)).status == 200
    unknown = await ask("nope")
    assert unknown.is_problem(404)
    for query in ("", "?token=", f"?token={others}", "?token=job1", "?token=%00%ff%ed%a0%80"):
        for headers in ({}, BO):
            assert await ask("job1", query, headers) == unknown


@pytest.mark.parametrize("route", ["socket", "channel"])
async def test_a_socket_takes_the_owner_or_the_token(client, route, autojump_clock):
    await client.post({}, ANN)
    for query, headers in [("", ANN), ("?token=job2", {})]:
        socket = await client.socket(f"/jobs/job1/{route}{query}", headers)
        assert isinstance(await socket.next(), AcceptConnection)
    for query, headers in [("", {}), ("?token=x", BO)]:
        socket = await client.socket(f"/jobs/job1/{route}{query}", headers)
        assert (await socket.next()).status_code == 404


@pytest.mark.parametrize("headers", [{}, {"Authorization": ""}])
async def test_a_job_with_no_owner_is_read_by_its_id(client, headers, autojump_clock):
    assert (await client.post({"reference": "r"}, headers)).json == {"jobId": "job1"}
    assert (await client.get("/jobs/job1?token=x", BO)).status == 200
    assert (await client.get("/jobs?reference=r", BO)).json == {"jobs": []}
    refusal = await client.get("/jobs?reference=r", headers)
    assert refusal.is_problem(401)
    assert refusal.headers["www-authenticate"].startswith("Bearer")


async def test_a_replay_and_the_sync_route_give_the_token(client, autojump_clock):
    first = await client.post({}, ANN | KEY)
    assert await client.post({}, ANN | KEY) == first
    assert (await client.post({}, ANN | KEY, to="/jobs/sync")).json["token"] == "job2"
    assert "token" not in (await client.get("/jobs/job1", ANN)).json


async def test_look_up_gives_ones_own_newest_jobs(client, monkeypatch, autojump_clock):
    monkeypatch.setattr("chaoslab_server.http.routes.jobs.PAGE_SIZE", 2)
    for caller, reference in [(ANN, "é\0 1")] * 3 + [(BO, "é\0 1"), (ANN, "é\0 2")]:
        await client.post({"reference": reference}, caller, to="/jobs/sync")
    ended = {"eventId": 13, "status": "completed", "progress": 1, "reference": "é\0 1"}
    assert (await client.get("/jobs?reference=%C3%A9%00%201", ANN)).json == {
        "jobs": [ended | {"id": "job5", "token": "job6"}, ended | {"id": "job3", "token": "job4"}]
    }
    assert (await client.get("/jobs?reference=%ff%ed%a0%80", ANN)).json == {"jobs": []}
    assert (await client.get("/jobs", ANN)).is_problem(400)


async def test_an_account_keeps_its_jobs_and_keys_when_its_token_rotates(store, autojump_clock):
    def account(headers):
        if headers.get("Authorization") == "expired":
            raise Unauthorized("Sign in again.")
        return {"old": "ann", "new": "ann", "other": "bo"}.get(headers.get("Authorization"))

    old, new, other, expired = ({"Authorization": t} for t in ("old", "new", "other", "expired"))
    async with running(store, account=account) as client:
        first = await client.post({"reference": "r"}, old | KEY)
        assert await client.post({"reference": "r"}, new | KEY) == first
        assert len((await client.get("/jobs?reference=r", new)).json["jobs"]) == 1
        statuses = [(await client.get("/jobs/job1", who)).status for who in (new, other, expired)]
        assert statuses == [200, 404, 401]
        assert (await client.get("/jobs/nope", expired)).status == 401


async def test_no_cache_may_give_a_strangers_refusal_to_the_owner(client, autojump_clock):
    await client.post({}, ANN)
    refusal = await client.get("/jobs/job1")
    assert (refusal.status, refusal.headers.get("cache-control")) == (404, "no-store")


@pytest.mark.parametrize("route", ["/jobs", "/jobs/sync"])
@pytest.mark.parametrize("stranger", [BO, {}])
@pytest.mark.parametrize("amount", [1, 2], ids=["same body", "another body"])
async def test_anothers_key_is_as_good_as_new(client, route, stranger, amount, autojump_clock):
    await client.post({"amount": 1}, ANN | KEY)
    reply = await client.post({"amount": amount}, stranger | KEY, to=route)
    assert reply.headers["location"] == "/jobs/job3"


async def test_a_dead_letters_retry_has_the_same_owner_and_a_new_token(client, autojump_clock):
    await client.post({"poison": "crash"}, ANN, to="/jobs/sync")
    assert (await client.post({}, ANN, to="/dead-letters/job1/retry")).json["jobId"] == "job3"
    for query, headers, status in [("", ANN, 200), ("", BO, 404), ("?token=job2", {}, 404)]:
        assert (await client.get(f"/jobs/job3{query}", headers)).status == status
    refusals = [await client.post({}, BO, to=f"/dead-letters/{job}/retry") for job in ("job1", "x")]
    assert refusals[0] == refusals[1]
