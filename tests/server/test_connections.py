"""Connections end when they should, and readers cost little while they last."""

import gc

import h2.connection
import pytest
import trio

from chaoslab_server.jobs.event_log import EventLog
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
    ours = [log for log in logs if log.store is store]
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


@pytest.mark.parametrize("route", ["", "/events", "/poll?after=0", "/socket", "/channel"])
@pytest.mark.parametrize("reads", [0, 1], ids=["nothing", "the head"])
async def test_a_stalled_reader_is_dropped_and_its_job_goes_on(
    client, route, reads, autojump_clock
):
    job = await client.start_job(duration=1000)
    before = await task_count()
    if route in ("/socket", "/channel"):
        stream = (await client.socket(job + route)).stream
    else:
        await Http(stream := await client.connect()).send("GET", job + route)
    if reads:
        await stream.receive_some()
    await trio.sleep(59)
    assert await task_count() > before
    await trio.sleep(2)
    assert await task_count() == before
    await trio.sleep(1000)
    assert (await client.get(job)).json["status"] == "completed"


async def test_a_reader_who_grants_no_http2_window_is_dropped(client, autojump_clock):
    job = await client.start_job(duration=0, progressEvents=1000)
    await client.get(f"{job}/events")
    before = await task_count()
    peer = h2.connection.H2Connection()
    peer.initiate_connection()
    head = {":method": "GET", ":path": f"{job}/events", ":scheme": "http", ":authority": "s"}
    peer.send_headers(1, list(head.items()), end_stream=True)
    stream = await client.connect()
    await stream.send_all(peer.data_to_send())
    with trio.fail_after(61):
        assert b"completed" not in b"".join([data async for data in stream])
    assert await task_count() == before


async def test_a_reader_who_is_only_slow_gets_everything(client, autojump_clock):
    job = await client.start_job(duration=0, progressEvents=1000)
    await trio.sleep(1)
    stream, received = await client.connect(), b""
    await Http(stream).send("GET", f"{job}/events", headers={"Connection": "close"})
    while data := await stream.receive_some(4096):
        received += data
        await trio.sleep(10)
    assert received.count(b"eventId") == 1003


async def test_an_idle_connection_is_let_go_as_soon_as_the_peer_closes_it(client, autojump_clock):
    before = await task_count()
    http = Http(await client.connect())
    await http.send("GET", "/")
    await http.reply()
    assert await task_count() > before
    await http.stream.aclose()
    assert await task_count() == before
