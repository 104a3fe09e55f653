"""Which callbacks are taken, and what they do to a job."""

import base64
import hmac
import json
import time
from datetime import UTC, datetime

import pytest
import trio
from standardwebhooks import Webhook

from chaoslab_server import Settings, sign_webhook
from server.wire import ANN, BO, OPERATOR, SECRET, Http, running, sse_ids

DONE = b'{"type": "job.updated", "data": {"jobId": "job1", "status": "completed"}}'
DAY = 86400
OTHER_SECRET = "whsec_" + "A" * 32


@pytest.fixture
async def client(store, autojump_clock):
    async with running(store, webhook_secret=SECRET) as client:
        yield client


async def events(log, job_id="job1"):
    """Those after `queued` and `processing`, once everything has settled."""
    await trio.sleep(100)
    return [(event.status, event.progress) for _, job, event in log if job.id == job_id][2:]


async def test_callbacks_become_events_once_and_never_go_backwards(client, log, autojump_clock):
    await client.start_job(external=True)
    for webhook_id, status, progress in [
        ("b", "processing", 0.5),
        ("a", "processing", 0.25),
        ("b", "processing", 0.6),
        ("c", "processing", 0.5),
        ("d", "processing", None),
        ("e", "processing", 0.75),
        ("f", "failed", 0.1),
        ("g", "completed", 1),
        ("h", "processing", 0.9),
    ]:
        reply = await client.call_back(webhook_id, jobId="job1", status=status, progress=progress)
        assert (reply.status, reply.body) == (204, b"")
    assert await events(log) == [("processing", 0.5), ("processing", 0.75), ("failed", 0.75)]
    assert [entry.event.id for entry in log] == [1, 2, 3, 4, 5]


async def test_an_external_job_takes_no_worker_and_callbacks_touch_no_other(
    store, log, autojump_clock
):
    async with running(store, webhook_secret=SECRET, concurrency=1) as client:
        await client.start_job(external=True)
        job = await client.start_job(progressEvents=0)
        for job_id in ("job2", "nope\0"):
            assert (await client.call_back(job_id[:4], jobId=job_id, status="failed")).status == 204
        assert await events(log, "job2") == [("completed", 1)]
        assert (await client.get(job)).json["status"] == "completed"
        assert (await client.get("/jobs/job1")).json["status"] == "processing"


async def test_a_callback_that_comes_first_waits_for_its_job(store, log, autojump_clock):
    async with running(store, webhook_secret=SECRET) as client:
        await client.call_back("a", providerId="p", status="processing", progress=0.5)
        await client.call_back("b", providerId="p", status="completed")
        await client.call_back("c", providerId="q", status="failed")
    async with running(store, webhook_secret=SECRET) as client:
        key = OPERATOR | {"Idempotency-Key": "k"}
        first = await client.post({"providerId": "p"}, key)
        assert await events(log) == [("processing", 0.5), ("completed", 1)]
        assert await client.post({"providerId": "p"}, key) == first
        assert (await client.post({"providerId": "p"}, OPERATOR)).is_problem(422)


@pytest.mark.parametrize("stranger", [{}, BO, BO | {"Operator-Token": "x" * 25}])
async def test_no_caller_can_claim_block_or_detect_a_provider_id(client, stranger, autojump_clock):
    body = {"providerId": "p"}
    await client.call_back("a", providerId="p", status="processing", progress=0.5)
    while_free = await client.post(body, stranger)
    assert while_free.is_problem(403)
    job = (await client.post(body, ANN | OPERATOR)).headers["location"]
    assert await client.post(body, stranger) == while_free
    await client.call_back("b", providerId="p", status="completed")
    assert sse_ids((await client.get(f"{job}/events", ANN)).body) == [1, 2, 3, 4]


async def test_with_no_operator_token_nobody_is_trusted(store, autojump_clock):
    async with running(store, webhook_secret=SECRET, operator_token=None) as client:
        for headers in ({"Operator-Token": ""}, OPERATOR):
            assert (await client.post({"providerId": "p"}, headers)).is_problem(403)


async def test_a_silent_providers_job_times_out_across_restarts(store, log, autojump_clock):
    async with running(store, webhook_secret=SECRET) as client:
        await client.post({"external": True}, ANN)
        await client.post({"external": True}, ANN)
        await trio.sleep(3 * DAY)
        await client.call_back("no-news", jobId="job3", status="processing")
    for _ in range(5):
        async with running(store) as client:
            await trio.sleep(DAY - 1)
            letters = (await client.get("/dead-letters", ANN)).json["deadLetters"]
    ends = [(at / DAY, job.id, event.status) for at, job, event in log if event.is_end]
    assert ends == [(4, "job1", "failed"), (7, "job3", "failed")]
    assert [letter["reason"] for letter in letters] == ["timeout"] * 2


@pytest.mark.parametrize("name", [{"jobId": "job1"}, {"providerId": "p"}])
@pytest.mark.parametrize("retried_first", [False, True])
async def test_a_callback_that_comes_too_late_goes_to_the_retry(
    store, name, retried_first, caplog, autojump_clock
):
    fulfilled = []

    async def fulfil(job, end):
        fulfilled.append((job.id, job.provider_id, end.status))

    async with running(store, webhook_secret=SECRET, provider_timeout=60, fulfil=fulfil) as client:
        timed_out = await client.post({"providerId": "p"}, ANN | OPERATOR, to="/jobs/sync")
        assert (timed_out.json["status"], trio.current_time()) == ("failed", 60)
        if retried_first:
            await client.post({}, ANN, to="/dead-letters/job1/retry")
        await client.call_back("a", status="completed", **name)
        await trio.sleep(8 * DAY)
        retry = await client.post({}, ANN, to="/dead-letters/job1/retry")
        await trio.sleep(1)
        jobs = ("/jobs/job1", retry.headers["location"])
        assert [(await client.get(job, ANN)).json["status"] for job in jobs] == [
            "failed",
            "completed",
        ]
    assert fulfilled == [("job3", "p", "completed")]
    assert ("now says completed" in caplog.text) != retried_first
    caplog.clear()


async def test_fulfil_runs_once_after_the_answer_and_before_the_end(store, log, autojump_clock):
    calls = []

    async def fulfil(job, end):
        calls.append((trio.current_time(), job.id, end.status))
        await trio.sleep(30 if job.id == "job1" else 1)

    async with running(store, webhook_secret=SECRET, fulfil=fulfil) as client:
        for _ in range(2):
            await client.start_job(external=True)
        provider = Http(await client.connect())
        await provider.send("POST", "/webhooks", DONE, sign_webhook(SECRET, "a", 0, DONE))
        await trio.sleep(2)  # the answer is not sent until it is read
        assert (await provider.reply()).status == 204
        await client.call_back("b", jobId="job1", status="failed")
        await client.call_back("c", jobId="job2", status="failed")
        await trio.sleep(100)
    assert calls == [(2, "job1", "completed"), (2, "job2", "failed")]
    ends = [(at, job.id, event.status) for at, job, event in log if event.is_end]
    assert ends == [(3, "job2", "failed"), (32, "job1", "completed")]


async def test_a_provider_that_reads_no_answer_is_still_heard(client, log, autojump_clock):
    await client.start_job(external=True)
    provider = Http(await client.connect())
    await provider.send("POST", "/webhooks", DONE, sign_webhook(SECRET, "a", 0, DONE))
    assert await events(log) == [("completed", 1)]


async def test_fulfil_is_tried_again_also_after_a_restart(store, log, caplog, autojump_clock):
    calls = []

    async def fulfil(job, end):
        calls.append(trio.current_time())
        if len(calls) < 4:
            raise OSError("the warehouse is down")

    async with running(store, webhook_secret=SECRET, fulfil=fulfil) as client:
        await client.start_job(external=True)
        await client.call_back("a", jobId="job1", status="completed")
        await trio.sleep(5)
    assert len(log) == 2
    for _ in range(2):
        async with running(store, fulfil=fulfil):
            assert await events(log) == [("completed", 1)]
    assert calls == [0, 1, 3, 5]
    assert "warehouse is down" in caplog.text
    caplog.clear()


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (sign_webhook(OTHER_SECRET, "a", 0, DONE), 401),
        (sign_webhook(SECRET, "a", 0, DONE + b" "), 401),
        (sign_webhook(SECRET, "a", 301, DONE), 401),
        (sign_webhook(SECRET, "a", -301, DONE), 401),
        ({"webhook-id": "b"}, 401),
        ({"webhook-timestamp": "1"}, 401),
        ({"webhook-timestamp": "9" * 18}, 401),
        ({"webhook-signature": "v1, v1 ,"}, 401),
        ({"webhook-signature": b"v1,\xff"}, 401),
        ({"webhook-signature": ""}, 400),
        ({"webhook-id": ""}, 400),
        ({"webhook-id": b"\xff"}, 400),
        ({"webhook-timestamp": "nan"}, 400),
        ({"webhook-timestamp": "9" * 5000}, 400),
    ],
)
async def test_a_forged_or_old_callback_is_refused_and_uses_no_id_up(
    client, log, change, status, autojump_clock
):
    await client.start_job(external=True)
    headers = sign_webhook(SECRET, "a", 0, DONE) | change
    assert (await client.request("POST", "/webhooks", DONE, headers)).is_problem(status)
    assert await events(log) == []
    await client.call_back("a", at=trio.current_time() - 300, jobId="job1", status="failed")
    assert await events(log) == [("failed", 0)]


async def test_signatures_agree_with_the_reference_library(client, log, autojump_clock):
    assert Webhook(SECRET).verify(DONE, sign_webhook(SECRET, "a", int(time.time()), DONE))
    await client.start_job(external=True)
    at = datetime.fromtimestamp(300, UTC)
    old, new = (Webhook(secret).sign("a", at, DONE) for secret in (OTHER_SECRET, SECRET))
    headers = {"Webhook-Id": "a", "Webhook-Timestamp": "300"}
    headers["Webhook-Signature"] = f"{old} v1a,abc {new}"
    assert (await client.request("POST", "/webhooks", DONE, headers)).status == 204
    assert await events(log) == [("completed", 1)]


def test_a_signature_is_as_the_specification_builds_it():
    mac = hmac.digest(base64.b64decode(SECRET.removeprefix("whsec_")), b"a.300." + DONE, "sha256")
    signature = sign_webhook(SECRET, "a", 300, DONE)["webhook-signature"]
    assert signature == f"v1,{base64.b64encode(mac).decode()}"


async def test_a_callback_that_cannot_be_stored_is_not_acknowledged(
    client, store, log, caplog, autojump_clock
):
    await client.start_job(external=True)
    await trio.sleep(1)
    store._database.execute("PRAGMA query_only = ON")
    assert (await client.call_back("a", jobId="job1", status="completed")).is_problem(503)
    store._database.execute("PRAGMA query_only = OFF")
    assert await events(log) == []
    assert (await client.call_back("a", jobId="job1", status="completed")).status == 204
    assert await events(log) == [("completed", 1)]
    caplog.clear()


@pytest.mark.parametrize(
    ("payload", "status"),
    [
        ({"type": "invoice.paid", "data": {"jobId": "job1", "status": "completed"}}, 204),
        ({"type": [], "data": 1}, 204),
        ([], 400),
        ({"data": None}, 400),
        ({"data": {"status": "completed"}}, 400),
        ({"data": {"jobId": "job1", "status": "queued"}}, 400),
        ({"data": {"jobId": "\ud800", "status": "completed"}}, 400),
        ({"data": {"jobId": "job1", "status": "processing", "progress": 1.5}}, 400),
        ({"data": {"jobId": "job1", "status": "processing", "progress": 10**400}}, 400),
    ],
)
async def test_other_payloads_change_nothing(client, log, payload, status, autojump_clock):
    await client.start_job(external=True)
    body = json.dumps(payload and {"type": "job.updated"} | payload).encode()
    reply = await client.request("POST", "/webhooks", body, sign_webhook(SECRET, "a", 0, body))
    assert (reply.status, await events(log)) == (status, [])


async def test_without_a_secret_nothing_external_is_taken(store, log, autojump_clock):
    async with running(store) as client:
        replies = [await client.post(body) for body in ({"external": True}, {"providerId": "p"})]
        replies.append(await client.call_back("a", jobId="job1", status="completed"))
    for reply in replies:
        assert reply.is_problem(403)
        assert "CHAOSLAB_WEBHOOK_SECRET" in reply.json["detail"]
    assert log == []


@pytest.mark.parametrize(
    "secret", ["", "A" * 32, "whsec_" + "A" * 31, "whsec_" + "A" * 33, "whsec_" + "é" * 32]
)
def test_a_malformed_or_short_secret_is_refused(secret):
    with pytest.raises(ValueError, match="A webhook secret must"):
        Settings(webhook_secret=secret)


def test_the_secret_is_not_shown():
    assert SECRET[6:] not in repr(Settings(webhook_secret=SECRET))
