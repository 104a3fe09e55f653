"""The queue, attempts, timeouts and dead letters."""

import math
import sqlite3
import sys
from contextlib import closing

import pytest
import trio

from chaoslab_server import Store
from chaoslab_server.saga import retry_delay
from server.wire import ANN, BO, running, sse_events


def story(log, job_id="job1"):
    return [(at, event.status, event.progress) for at, job, event in log if job.id == job_id]


def ends(log):
    return [(at, job.id, event.status) for at, job, event in log if event.is_end]


async def test_jobs_wait_for_a_worker_in_order(store, log, autojump_clock):
    async with running(store, concurrency=2) as client:
        for duration in (10, 25, 10, 10):
            await client.start_job(duration=duration)
        assert (await client.get("/jobs/job3")).json["status"] == "queued"
        await trio.sleep(100)
        await client.start_job(duration=1)
        await trio.sleep(100)
    starts = [(at, job.id) for at, job, event in log if event.id == 2]
    assert starts == [(0, "job1"), (0, "job2"), (10, "job3"), (20, "job4"), (100, "job5")]


async def test_another_attempt_starts_over_but_repeats_no_progress(client, log, autojump_clock):
    await client.start_job(duration=8, progressEvents=3, failAttempts=2)
    await trio.sleep(100)
    # Attempts run from 0 to 4, from 5 to 9, and from 11.
    assert story(log)[2:] == [
        (2, "processing", 0.25),
        (4, "processing", 0.5),
        (17, "processing", 0.75),
        (19, "completed", 1),
    ]
    assert [entry.event.id for entry in log] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("body", "settings", "reason", "at"),
    [
        ({"poison": "crash"}, {}, "crash", 3 * 5 + 3),
        ({"failAttempts": 3}, {}, "crash", 3 * 5 + 3),
        ({"poison": "hang"}, {}, "timeout", 3 * 70 + 3),
        ({}, {"attempt_timeout": 6}, "timeout", 3 * 6 + 3),
    ],
)
async def test_the_last_failure_ends_the_job_as_a_dead_letter(
    store, body, settings, reason, at, autojump_clock
):
    async with running(store, **settings) as client:
        await client.post({"duration": 10, "progressEvents": 1, "reference": "r"} | body, ANN)
        stream = await client.get("/jobs/job1/events", ANN)
        assert trio.current_time() == at
        assert '"failed"' in sse_events(stream.body)[-1]["data"]
        status = {"eventId": 4, "id": "job1", "status": "failed", "progress": 0.5}
        letter = {"token": "job2", "reference": "r", "reason": reason, "attempts": 3}
        assert (await client.get("/dead-letters", ANN)).json == {
            "deadLetters": [status | letter | {"retriedAs": None}],
            "next": None,
        }


async def test_a_business_failure_is_not_tried_again(client, log, autojump_clock):
    await client.post({"fail": True}, ANN, to="/jobs/sync")
    assert ends(log) == [(5, "job1", "failed")]
    assert (await client.get("/dead-letters", ANN)).json["deadLetters"] == []
    assert (await client.post({}, ANN, to="/dead-letters/job1/retry")).is_problem(404)


async def test_a_job_that_waits_for_its_retry_holds_no_worker_and_rejoins_last(
    store, log, autojump_clock
):
    async with running(store, concurrency=1) as client:
        for attempts in (1, 0, 0):
            await client.start_job(duration=10, failAttempts=attempts)
        await trio.sleep(100)
    assert [end[:2] for end in ends(log)] == [(15, "job2"), (25, "job3"), (35, "job1")]


def test_the_delay_doubles_up_to_a_cap():
    delays = [retry_delay(failures) for failures in (1, 2, 3, 7, sys.maxsize)]
    assert delays == [1, 2, 4, 60, 60]
    assert retry_delay(3, first=600) == 600


@pytest.mark.parametrize("endless", [sys.maxsize, math.inf])
async def test_without_bounds_poison_never_ends(store, log, endless, autojump_clock):
    limits = {"concurrency": endless, "attempts": endless, "attempt_timeout": endless}
    async with running(store, **limits) as client:
        for poison in ("crash", "hang", None):
            await client.start_job(duration=0, poison=poison)
        await trio.sleep(86400)
    assert store.failures.newest("job1").attempt > 1100  # 2.0 ** 1024 would overflow
    async with running(store, retry_delay=endless):
        await trio.sleep(1000)
    assert ends(log) == [(0, "job3", "completed")]


async def test_restarts_neither_use_attempts_up_nor_forget_them(store, log, autojump_clock):
    async with running(store) as client:
        await client.start_job(duration=20, progressEvents=0, poison="crash")
    for seconds in (9, 9, 9, 9, 10.5, 9, 10.5):
        async with running(store):
            await trio.sleep(seconds)
    assert (store.failures.newest("job1").attempt, ends(log)) == (2, [])
    restarted = trio.current_time()
    async with running(store):
        await trio.sleep(100)
    # What was left of the 2 s delay, and one more attempt.
    assert ends(log) == [(restarted + 1.5 + 10, "job1", "failed")]


async def test_a_restart_keeps_the_work_of_a_later_attempt(store, log, autojump_clock):
    async with running(store) as client:
        await client.start_job(duration=8, progressEvents=3, failAttempts=1)
        await trio.sleep(12)
    async with running(store):
        await trio.sleep(100)
    assert story(log)[-2:] == [(11, "processing", 0.75), (14, "completed", 1)]


async def test_a_full_disk_uses_no_attempt_up(store, log, caplog, monkeypatch, autojump_clock):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    async with running(store, attempts=1) as client:
        await client.start_job()
        await trio.sleep(1)
        monkeypatch.setattr(store, "_insert_event", full)
        await trio.sleep(200)
        monkeypatch.undo()
        await trio.sleep(10)
    assert log[-1].event.status == "completed"
    caplog.clear()


@pytest.mark.parametrize("events", [0, 100], ids=["woken late", "slow to report"])
async def test_a_busy_server_makes_jobs_late_and_fails_only_one_that_hangs(events, autojump_clock):
    with closing(Store(None, lambda *_: autojump_clock.jump(1))) as store:  # a slow disk
        async with running(store, attempts=1, attempt_timeout=3) as client:
            async with trio.open_nursery() as nursery:
                for poison in [None] * 10 + ["hang"]:
                    body = {"duration": 2, "progressEvents": events, "poison": poison}
                    nursery.start_soon(client.post, body | {"reference": "r"}, ANN)
            await trio.sleep(2000)
            jobs = (await client.get("/jobs?reference=r", ANN)).json["jobs"]
            [letter] = (await client.get("/dead-letters", ANN)).json["deadLetters"]
        assert sorted(job["status"] for job in jobs) == ["completed"] * 10 + ["failed"]
        assert (store.job(letter["id"]).poison, letter["reason"]) == ("hang", "timeout")


async def test_a_bug_in_the_work_costs_only_its_job(client, caplog, monkeypatch, autojump_clock):
    monkeypatch.setattr("chaoslab_server.saga.SagaStep.timetable", lambda *_: 1 / 0)
    assert (await client.post({}, to="/jobs/sync")).json["status"] == "failed"
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()


async def test_a_retry_is_one_new_job_and_the_old_stays_failed(store, autojump_clock):
    async with running(store, attempts=1) as client:
        await client.post({"failAttempts": 1, "reference": "r"}, ANN, to="/jobs/sync")
        for stranger in (BO, {}):
            reply = await client.post({}, stranger, to="/dead-letters/job1/retry?token=job2")
            assert reply.is_problem(404)
        first = await client.post({}, ANN, to="/dead-letters/job1/retry")
        assert (first.status, first.json) == (202, {"jobId": "job3", "token": "job4"})
    async with running(store, attempts=2) as client:
        assert await client.post({}, ANN, to="/dead-letters/job1/retry") == first
        await trio.sleep(100)
        found = (await client.get("/jobs?reference=r", ANN)).json["jobs"]
        [letter] = (await client.get("/dead-letters", ANN)).json["deadLetters"]
    assert [(job["id"], job["status"]) for job in found] == [
        ("job3", "completed"),
        ("job1", "failed"),
    ]
    assert letter["retriedAs"] == "job3"


async def test_dead_letters_come_in_pages_to_their_owner_alone(store, monkeypatch, autojump_clock):
    monkeypatch.setattr("chaoslab_server.http.routes.jobs.PAGE_SIZE", 2)
    async with running(store, attempts=1) as client:
        for caller in (ANN, BO, ANN, ANN, ANN, {}):
            await client.post({"poison": "crash"}, caller, to="/jobs/sync")
        first = (await client.get("/dead-letters", ANN)).json
        second = (await client.get(f"/dead-letters?after={first['next']}", ANN)).json
        assert (await client.get("/dead-letters")).is_problem(401)
        for after in ("job3", "nope", "%00"):
            assert (await client.get(f"/dead-letters?after={after}", ANN)).is_problem(400)
    pages = [[letter["id"] for letter in page["deadLetters"]] for page in (first, second)]
    assert (pages, second["next"]) == ([["job1", "job5"], ["job7", "job9"]], None)
