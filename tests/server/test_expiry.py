"""What is cleared away, and what never is."""

import trio

from server.wire import ANN, SECRET, running, sse_ids

DAY = 86400


def rows(store):
    tables = ("keys", "events", "messages", "webhooks")
    return [store._database.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in tables]


async def test_history_goes_a_week_after_the_end_and_the_result_stays(store, autojump_clock):
    async with running(store, webhook_secret=SECRET) as client:
        job = await client.start_job(duration=2 * DAY)
        await client.tell(job, "a", 1, 2)
        await client.post({"reference": "r", "poison": "crash"}, ANN | {"Idempotency-Key": "k"})
        await client.call_back("a", providerId="never submitted", status="completed")
        seen = []
        for days in (0.9, 1.1, 6.9, 7.1, 8.9, 9.1):
            await trio.sleep_until(days * DAY)
            seen.append(rows(store))
        assert seen == [
            [1, 6 + 8, 2, 1],
            [0, 8 + 8, 2, 1],
            [0, 13 + 8, 2, 1],
            [0, 13 + 1, 2, 0],
            [0, 13 + 1, 2, 0],
            [0, 1 + 1, 0, 0],
        ]
        assert (await client.get(job)).json["status"] == "completed"
        assert sse_ids((await client.get(f"{job}/events", {"Last-Event-ID": "3"})).body) == [13]
        assert (await client.get("/jobs?reference=r", ANN)).json["jobs"][0]["status"] == "failed"
        assert len((await client.get("/dead-letters", ANN)).json["deadLetters"]) == 1
        # Taking it would store a second time what was stored before.
        assert (await client.tell(job, "a", 1)).is_problem(422)


async def test_an_unfinished_job_keeps_everything(store, log, autojump_clock):
    async def stuck(job, end):
        await trio.sleep_forever()

    async with running(store, webhook_secret=SECRET, fulfil=stuck) as client:
        await client.tell(await client.start_job(external=True), "a", 1)
        await client.call_back("a", jobId="job1", status="completed")
        await trio.sleep(30 * DAY)
    assert rows(store) == [0, 2, 1, 1]
    async with running(store):
        await trio.sleep(DAY)
    assert (log[-1].event.status, rows(store)) == ("completed", [0, 3, 1, 0])


async def test_a_backlog_goes_in_small_batches_at_start_up(store, monkeypatch, autojump_clock):
    async with running(store, webhook_secret=SECRET) as client:
        for number in range(30):
            await client.post({"progressEvents": number}, {"Idempotency-Key": str(number)})
            await client.call_back(str(number), providerId="p", status="failed")
        await client.tell("/jobs/job1", "a", *range(1, 31))
        await trio.sleep(10)
    await trio.sleep(8 * DAY)
    clear_batch, sizes = store.expiry.clear_batch, []

    def counted(**arguments):
        before = sum(rows(store))
        more = clear_batch(**arguments)
        sizes.append(before - sum(rows(store)))
        return more

    monkeypatch.setattr("chaoslab_server.store.expiry.BATCH_ROWS", 7)
    monkeypatch.setattr(store.expiry, "clear_batch", counted)
    async with running(store):
        await trio.sleep(1)
        assert (max(sizes), rows(store)) == (7, [0, 30, 0, 0])
        sizes.clear()
        await trio.sleep(DAY)
    assert sizes == [0] * 24


async def test_a_clearing_that_cannot_write_tries_next_time(client, store, caplog, autojump_clock):
    await client.post({}, to="/jobs/sync")
    store._database.execute("PRAGMA query_only = ON")
    await trio.sleep(8 * DAY)
    store._database.execute("PRAGMA query_only = OFF")
    await trio.sleep(DAY)
    assert (rows(store), "will try in an hour" in caplog.text) == ([0, 1, 0, 0], True)
    caplog.clear()
