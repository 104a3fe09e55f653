"""The server's side of the hand-over, and who may speak for which job."""

import json

import pytest
import trio

from chaoslab_server import Settings, StoreError, create_app, sign_webhook
from chaoslab_server.signatures import new_secret
from server.wire import SECRET, running

WORKER = new_secret()
ON_BULLMQ = {"backend": "bullmq", "worker_secret": WORKER, "webhook_secret": SECRET}


async def signed(client, route, document, secret=WORKER):
    body = json.dumps(document).encode()
    headers = sign_webhook(secret, "msg", int(trio.current_time()), body)
    return await client.request("POST", route, body, headers)


async def offered(client, after=0, **more):
    page = (await signed(client, "/outbox", {"after": after, **more})).json
    return [saga["job"] for saga in page["sagas"]], page["next"]


async def report(client, job, status, secret=WORKER, **more):
    data = {"jobId": job, "status": status, **more}
    return await signed(client, "/webhooks", {"type": "job.updated", "data": data}, secret)


async def test_a_job_is_on_offer_from_its_202_to_its_end(store, monkeypatch, autojump_clock):
    monkeypatch.setattr("chaoslab_server.jobs.runners.PAGE_SIZE", 2)
    async with running(store, **ON_BULLMQ) as client:
        for body in ({}, {"external": True}, {}, {}):
            await client.post(body)
    async with running(store, **ON_BULLMQ) as client:
        assert await offered(client) == (["job1", "job3"], 3)
        assert await offered(client, 3) == (["job4"], 4)
        assert await offered(client, 4) == ([], 4)
        await report(client, "job1", "processing", progress=0.5)
        await report(client, "job3", "completed")
        assert await offered(client) == (["job1", "job4"], 4)
        for job, ended in (("job1", False), ("job3", True), ("unknown", False)):
            assert (await signed(client, "/outbox/ended", {"job": job})).json == {"ended": ended}


@pytest.mark.parametrize("position", [1, 3], ids=["overtaken", "beyond the end"])
async def test_a_relay_that_knew_another_database_starts_over(store, position, autojump_clock):
    async with running(store, **ON_BULLMQ) as client:
        for _ in range(2):
            await client.post({})
        assert await offered(client, position, job="forgotten") == (["job1", "job2"], 2)
        assert trio.current_time() == 0
        assert await offered(client, 1, job="job1") == (["job2"], 2)


async def test_a_report_that_is_repeated_or_late_is_no_news(store, log, autojump_clock):
    async with running(store, **ON_BULLMQ) as client:
        await client.post({})
        for progress in (0.5, 0.5, 0.25, 0):
            await report(client, "job1", "processing", progress=progress)
        await report(client, "job1", "completed")
        await report(client, "job1", "processing", progress=0.75)
        failure = {"position": 0, "cause": "crash", "attempts": 1}
        assert (await report(client, "job1", "failed", failure=failure)).status == 204
    assert [(each.event.id, each.event.progress) for each in log] == [
        (1, 0),
        (2, 0),
        (3, 0.5),
        (4, 1),
    ]
    assert not store.failures.is_dead_letter("job1")


async def test_a_provider_and_a_worker_cannot_speak_for_each_other(store, autojump_clock):
    async with running(store, **ON_BULLMQ) as client:
        await client.post({})
        await client.post({"external": True})
        await report(client, "job1", "completed", SECRET)
        await report(client, "job2", "completed", WORKER)
        assert (await report(client, "job1", "completed", new_secret())).is_problem(401)
        assert (await signed(client, "/outbox", {"after": 0}, SECRET)).is_problem(401)
        assert (await client.post({"after": 0}, to="/outbox")).is_problem(400)
        await trio.sleep(60)
    assert [job.id for job in store.unfinished_jobs()] == ["job1", "job2"]


async def test_a_job_stays_with_the_back_end_that_accepted_it(store, autojump_clock):
    async with running(store) as client:
        await client.post({})
        assert (await signed(client, "/outbox", {"after": 0})).is_problem(404)
    async with running(store, **ON_BULLMQ) as client:
        await client.post({})
        assert (await offered(client))[0] == ["job2"]
        await trio.sleep(60)
    assert [job.id for job in store.unfinished_jobs()] == ["job2"]
    for other in (Settings(), Settings(backend="temporal", worker_secret=WORKER)):
        with pytest.raises(StoreError, match="--workers bullmq"):
            create_app(store, other)


async def test_a_workers_place_is_kept_until_the_end_and_the_first_replaces_none(store):
    first = {
        "checkpoint": {"done": 0, "failure": None},
        "last": {"attempt": 0, "running_since": None},
    }
    later = {
        "checkpoint": {"done": 1, "failure": {"position": 2, "cause": "crash", "attempts": 3}},
        "last": {"attempt": 2, "running_since": 12.5},
    }

    async def after(*places, job="job1"):
        for place in places:
            await signed(client, "/outbox/place", {"job": job, "place": place})
        stored = (await signed(client, "/outbox/job", {"job": job})).json
        return stored["saga"] and stored["saga"]["job"], stored["place"]

    async with running(store, **ON_BULLMQ) as client:
        await client.post({})
        assert await after() == ("job1", None)
        assert await after(first) == ("job1", first)
        assert await after(later, first) == ("job1", later)
        for route in ("/outbox/job", "/outbox/place"):
            assert (await signed(client, route, {"job": "job1"}, SECRET)).status == 401
        await report(client, "job1", "completed")
        assert await after(later) == await after(later, job="unknown") == (None, None)
    assert store.checkpoints.place_of(store.job("job1")) is None
