"""Submitting, the event log, the status route and the synchronous route."""

import sqlite3
from contextlib import closing

import pytest
import trio

from chaoslab_server import Settings, Store
from server.wire import Http, running, task_count


async def test_submit_answers_202_with_the_job(client, store, autojump_clock):
    reply = await client.post({"reference": "order-7", "basket": [1, 2]})
    assert (reply.status, reply.json) == (202, {"jobId": "job1"})
    assert reply.headers["location"] == "/jobs/job1"
    assert "date" not in reply.headers
    assert store.job("job1").reference == "order-7"
    assert store.job("job2") is None


async def test_events_follow_the_timetable(client, log, autojump_clock):
    await client.start_job(duration=9, progressEvents=2)
    await trio.sleep(100)
    assert [(at, event.id, event.status, event.progress) for at, _, event in log] == [
        (0, 1, "queued", 0),
        (0, 2, "processing", 0),
        (3, 3, "processing", 0.333333),
        (6, 4, "processing", 0.666667),
        (9, 5, "completed", 1),
    ]


async def test_the_default_is_ten_progress_events_in_five_seconds(client, log, autojump_clock):
    await client.start_job()
    await trio.sleep(100)
    assert (log[-1].at, log[-1].event.id, log[2].event.progress) == (5, 13, 0.090909)


async def test_a_late_event_does_not_delay_the_rest(client, log, autojump_clock):
    await client.start_job(duration=9, progressEvents=2)
    await trio.sleep(1)
    autojump_clock.jump(4)
    await trio.sleep(100)
    assert [entry.at for entry in log] == [0, 0, 5, 6, 9]


async def test_status_is_the_newest_event(client, autojump_clock):
    job = await client.start_job(duration=10, progressEvents=1, fail=True)
    await trio.sleep(6)
    reply = await client.get(job)
    assert reply.json == {"id": "job1", "status": "processing", "progress": 0.5, "eventId": 3}
    assert reply.headers["cache-control"] == "no-store"
    await trio.sleep(6)
    reply = await client.get(job)
    assert reply.json == {"id": "job1", "status": "failed", "progress": 0.5, "eventId": 4}


@pytest.mark.parametrize("duration", [0, 7 * 86400])
async def test_sync_holds_until_the_end(client, duration, autojump_clock):
    reply = await client.post({"duration": duration}, to="/jobs/sync")
    assert (reply.status, reply.headers["location"]) == (200, "/jobs/job1")
    assert reply.json == {"id": "job1", "status": "completed", "progress": 1, "eventId": 13}
    assert trio.current_time() == duration


async def test_a_sync_retry_joins_the_job_that_its_caller_left(client, autojump_clock):
    body, key = {"duration": 100}, {"Idempotency-Key": "k"}
    with trio.move_on_after(60):
        await client.post(body, key, to="/jobs/sync")
    during = await client.post(body, key, to="/jobs/sync")
    after = await client.post(body, key, to="/jobs/sync")
    assert (during.json["id"], trio.current_time()) == ("job1", 100)
    assert after == during


async def test_a_restart_does_only_the_remaining_work(store, log, autojump_clock):
    body, key = {"duration": 40, "progressEvents": 3}, {"Idempotency-Key": "k"}
    async with running(store) as client:
        await client.start_job(duration=1)
        first = await client.post(body, key)
        await trio.sleep(25)
    log.clear()
    await trio.sleep_until(100)
    async with running(store) as client:
        assert await client.post(body, key) == first
        await trio.sleep(100)
    assert [(at, job.id, event.id) for at, job, event in log] == [
        (110, "job2", 5),
        (120, "job2", 6),
    ]


@pytest.mark.parametrize("route", ["/jobs", "/jobs/sync"])
async def test_a_crash_at_any_step_writes_no_more_and_leaves_one_job(route, autojump_clock):
    events_at_crash = []
    for steps in range(40):
        seen = []
        store = Store(None, lambda job, event, seen=seen: seen.append(event.id))
        body, key = b'{"duration": 0, "progressEvents": 3}', {"Idempotency-Key": "k"}
        with trio.CancelScope() as process:
            async with running(store) as client:
                await Http(await client.connect()).send("POST", route, body, key)
                for _ in range(steps):
                    await trio.lowlevel.checkpoint()
                process.cancel()
                events_at_crash.append(len(seen))
        assert len(seen) == events_at_crash[-1]
        async with running(store) as client:
            await client.request("POST", "/jobs/sync", body, key)
        assert seen == [1, 2, 3, 4, 5, 6]
        store.close()
    assert (events_at_crash[0], events_at_crash[-1]) == (0, 6)


async def test_a_full_disk_delays_jobs_and_refuses_new_ones(
    client, store, log, caplog, autojump_clock
):
    def full(*_, **__):
        raise sqlite3.OperationalError("database or disk is full")

    job = await client.start_job(duration=2, progressEvents=1)
    await trio.sleep(0.5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "_insert_event", full)
        refused = await client.post({}, {"Idempotency-Key": "k"})
        await trio.sleep(10)
    await trio.sleep(10)
    assert refused.is_problem(503)
    assert refused.headers["retry-after"] == "5"
    assert store.job("job2") is None
    assert (await client.get(job)).json["status"] == "completed"
    assert [entry.event.id for entry in log] == [1, 2, 3, 4]
    assert (await client.post({}, {"Idempotency-Key": "k"})).json == {"jobId": "job3"}
    assert "disk is full" in caplog.text
    caplog.clear()


async def test_a_server_that_cannot_run_jobs_stops(store, autojump_clock, caplog):
    async def lose_the_store():
        async with running(store) as client:
            await client.start_job()
            store.close()
            await trio.sleep(10)

    stopped = pytest.RaisesExc(RuntimeError, match="can no longer run jobs")
    with pytest.RaisesGroup(stopped, flatten_subgroups=True):
        await lose_the_store()
    assert "closed database" in caplog.text
    caplog.clear()


async def test_a_broken_observer_does_not_stop_the_job(autojump_clock, caplog):
    async with running(Store(None, lambda job, event: 1 / 0)) as client:
        assert (await client.post({}, to="/jobs/sync")).json["status"] == "completed"
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()


async def test_no_route_uses_a_thread_or_leaves_a_task(client, monkeypatch, autojump_clock):
    monkeypatch.setattr(trio.to_thread, "run_sync", None)
    before = await task_count()
    job = await client.start_job()
    targets = [job, f"{job}/poll", f"{job}/events", f"{job}/events?lastEventId=13", "/"]
    assert [(await client.get(target)).status for target in targets] == [200, 200, 200, 204, 404]
    assert (await client.request("OPTIONS", job)).status == 200
    assert await task_count() == before


async def test_a_large_body_is_taken_but_not_stored(tmp_path, autojump_clock):
    with closing(Store(tmp_path / "jobs.db")) as store:
        async with running(store, max_body_bytes=21_000_000) as client:
            reply = await client.post({"attachment": "x" * 20_000_000}, {"Idempotency-Key": "k"})
        assert reply.status == 202
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1_000_000


@pytest.mark.parametrize("value", [0, -1, float("nan")])
def test_settings_must_be_positive(value):
    with pytest.raises(ValueError, match="heartbeat must be greater than 0"):
        Settings(heartbeat=value)
