import json

import pytest
import trio

from server.wire import Http, running, sse_events, sse_ids

HEARTBEAT = b"event: heartbeat\ndata: {}\n\n"


async def test_a_stream_carries_the_log_and_closes_at_its_end(client, autojump_clock):
    job = await client.start_job()
    reply = await client.get(f"{job}/events", {"Accept-Encoding": "gzip"})
    assert reply.headers["content-type"] == "text/event-stream"
    assert reply.headers["x-accel-buffering"] == "no"
    assert "content-encoding" not in reply.headers
    assert (sse_ids(reply.body), trio.current_time()) == (list(range(1, 14)), 5)
    third = sse_events(reply.body)[2]
    assert list(third) == ["id", "data"]
    assert json.loads(third["data"]) == {
        "eventId": 3,
        "id": "job1",
        "status": "processing",
        "progress": 0.090909,
    }


async def test_events_come_as_they_happen_and_heartbeats_fill_silences(client, log, autojump_clock):
    job = await client.start_job(duration=80, progressEvents=1)
    await trio.sleep(1)
    stream = await client.open(f"{job}/events")
    writes = []
    while chunk := await stream.chunk():
        writes.append((trio.current_time(), sse_ids(chunk) or chunk))
    assert writes == [
        (1, [1, 2]),
        (16, HEARTBEAT),
        (31, HEARTBEAT),
        (40, [3]),
        (55, HEARTBEAT),
        (70, HEARTBEAT),
        (80, [4]),
    ]


async def test_a_stream_with_nothing_to_replay_opens_with_a_heartbeat(client, autojump_clock):
    job = await client.start_job(duration=100)
    await trio.sleep(1)
    stream = await client.open(f"{job}/events", {"Last-Event-ID": "2"})
    assert (await stream.chunk(), trio.current_time()) == (HEARTBEAT, 1)


@pytest.mark.parametrize(
    ("query", "headers", "first"),
    [
        ("", {"Last-Event-ID": "4"}, 5),
        ("?lastEventId=4", {}, 5),
        ("?lastEventId=2", {"Last-Event-ID": "4"}, 5),
        ("?lastEventId=4", {"Last-Event-ID": "0"}, 1),
        ("?lastEventId=", {"Last-Event-ID": ""}, 1),
    ],
)
async def test_replay_starts_after_the_cursor(client, query, headers, first, autojump_clock):
    job = await client.start_job()
    await trio.sleep(3)
    reply = await client.get(f"{job}/events{query}", headers)
    assert sse_ids(reply.body) == list(range(first, 14))


async def test_reconnecting_after_every_write_leaves_no_gap_or_repeat(store, autojump_clock):
    async with running(store, batch_size=3) as client:
        job = await client.start_job(duration=10, progressEvents=97)
        seen = [0]
        while seen[-1] < 100:
            stream = await client.open(f"{job}/events", {"Last-Event-ID": str(seen[-1])})
            seen += sse_ids(await stream.chunk())
            await stream.stream.aclose()
            await trio.sleep(0.2)
    assert seen == list(range(101))


async def test_a_late_subscriber_is_told_the_end(client, autojump_clock):
    job = await client.start_job(fail=True)
    await trio.sleep(1000)
    events = sse_events((await client.get(f"{job}/events")).body)
    assert (len(events), json.loads(events[-1]["data"])["status"]) == (13, "failed")


async def test_a_subscriber_who_has_the_end_is_stopped_with_204(client, autojump_clock):
    job = await client.start_job()
    await trio.sleep(10)
    reply = await client.get(f"{job}/events", {"Last-Event-ID": "13"})
    assert (reply.status, reply.body) == (204, b"")
    assert "content-length" not in reply.headers


@pytest.mark.parametrize(("joins_at", "ids"), [(4.3, [12, 13]), (10, [13])])
async def test_a_cursor_beyond_the_log_still_gets_the_end(client, joins_at, ids, autojump_clock):
    job = await client.start_job()
    await trio.sleep(joins_at)
    assert sse_ids((await client.get(f"{job}/events", {"Last-Event-ID": "999"})).body) == ids


async def test_head_does_not_hold_the_connection(client, autojump_clock):
    job = await client.start_job(duration=100)
    http = Http(await client.connect())
    await http.send("HEAD", f"{job}/events")
    assert (await http.reply()).headers["content-type"] == "text/event-stream"
    await http.send("GET", job)
    assert (await http.reply()).json["status"] == "processing"
