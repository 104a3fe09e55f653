"""Connections end when they should, and readers cost little while they last."""

import gc

import pytest
import trio

from chaoslab_server.event_log import EventLog
from server.wire import Http, running, sse_ids, task_count


async def test_a_connection_is_reused_and_then_times_out(client, autojump_clock):
    job = await client.start_job()
    http = Http(await client.connect())
    for target in (f"{job}/events", job, f"{job}/poll"):
        await trio.sleep(100)
        await http.send("GET", target)
        assert (await http.reply()).status == 200
    assert (await http.stream.receive_some(), trio.current_time()) == (b"", 420)


@pytest.mark.parametrize("version", [b"HTTP/1.0", b"HTTP/1.1\r\nHost: s\r\nConnection: close"])
async def test_a_connection_is_closed_when_the_caller_asks(client, version, autojump_clock):
    await client.start_job()
    reply = await client.raw(b"GET /jobs/job1/events %s\r\n\r\n" % version)
    assert (b"completed" in reply, trio.current_time()) == (True, 5)


async def test_a_silent_connection_times_out(client, autojump_clock):
    assert (await client.raw(b"GET /jo"), trio.current_time()) == (b"", 120)


async def test_vanished_readers_leave_nothing_behind(client, store, autojump_clock):
    key = {"Idempotency-Key": "k"}
    job = (await client.post({"duration": 100}, key)).headers["location"]
    before = await task_count()
    with trio.move_on_after(1):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.get, f"{job}/events")
            nursery.start_soon(client.get, f"{job}/poll?after=2")
            nursery.start_soon(client.post, {"duration": 100}, key, "/jobs/sync")
    assert await task_count() == before
    await trio.sleep(100)
    logs = [thing for thing in gc.get_objects() if type(thing) is EventLog]
    ours = [log for log in logs if log._store is store]
    assert [(log._next_event, log._end) for log in ours] == [({}, {})]


async def test_a_reader_who_vanishes_behind_a_pipelined_request_is_let_go(client, autojump_clock):
    await client.start_job(duration=100)
    before = await task_count()
    stream = await client.connect()
    await stream.send_all(b"GET /jobs/job1/events HTTP/1.1\r\nHost: s\r\n\r\n" * 2)
    await stream.receive_some()
    await stream.aclose()
    await trio.sleep(20)
    assert await task_count() == before


async def test_a_stalled_reader_holds_one_batch_and_delays_nobody(store, autojump_clock):
    async with running(store, batch_size=10) as client:
        job = await client.start_job(duration=10, progressEvents=497)
        stalled = await client.open(f"{job}/events")
        assert sse_ids((await client.get(f"{job}/events")).body) == list(range(1, 501))
        assert trio.current_time() == 10
        batches = []
        while chunk := await stalled.chunk():
            batches.append(sse_ids(chunk))
    assert [event_id for batch in batches for event_id in batch] == list(range(1, 501))
    # The write it stalled on, and then full batches: nothing was queued for it in the meantime.
    assert [len(batch) for batch in batches[:-1]] == [2] + [10] * 49


async def test_an_idle_connection_is_let_go_as_soon_as_the_peer_closes_it(client, autojump_clock):
    before = await task_count()
    http = Http(await client.connect())
    await http.send("GET", "/")
    await http.reply()
    assert await task_count() > before
    await http.stream.aclose()
    assert await task_count() == before
