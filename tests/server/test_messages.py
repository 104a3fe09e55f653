"""Messages from clients, by POST and over the two-way WebSocket."""

import json
from random import Random

import pytest
import trio
from wsproto.events import BytesMessage, TextMessage

from chaoslab_server import Store
from server.wire import ServerEnd, running, task_count

HEARTBEAT = {"heartbeat": True}


async def channel(client, job, query="?resume=a", received=0):
    socket = await client.accepted(f"{job}/channel{query}")
    assert await socket.hear() == {"received": received}
    return socket


async def send(socket, seq, data=None):
    await socket.say({"seq": seq, "data": f"a{seq}" if data is None else data})
    return (await socket.hear())["received"]


async def quiet_job(client):
    job = await client.start_job(duration=1000, progressEvents=0)
    await trio.testing.wait_all_tasks_blocked()
    return job


async def test_posted_messages_are_stored_once_and_in_order(autojump_clock):
    seen = []
    async with running(Store(None, on_message=lambda job, data: seen.append(data))) as client:
        job = await client.start_job()
        assert (await client.tell(job, "a", 1, 2)).json == {"received": 2}
        assert (await client.tell(job, "b", 1, 1)).json == {"received": 1}
        await trio.sleep(100)
        assert (await client.tell(job, "a", 1)).json == {"received": 2}
        gap = await client.tell(job, "a", 2, 3, 5, 4)
        assert gap.is_problem(422)
        assert "Expected seq 4" in gap.json["detail"]
        assert (await client.tell(job, "a")).json == {"received": 3}
        assert await client.told(job) == seen == ["a1", "a2", "b1", "a3"]
        assert (await client.get(f"{job}/messages?after=3")).json == {
            "messages": [{"messageId": 4, "sender": "a", "seq": 3, "data": "a3"}]
        }
        assert (await client.tell(await client.start_job(), "a")).json == {"received": 0}


@pytest.mark.parametrize(
    "change",
    [{"sender": sender} for sender in ("", "a" * 65, "anonymous:1", "a\n", 1)]
    + [{"messages": messages} for messages in (None, {}, [1], [{"seq": 1}], [{}] * 9000)]
    + [{"messages": [{"seq": seq, "data": ""}]} for seq in (0, "1", True, 1.0, 10**30)]
    + [{"messages": [{"seq": 1, "data": data}]} for data in ("x" * 2001, "\ud800", {})],
)
async def test_a_bad_batch_is_refused_briefly(client, change, autojump_clock):
    job = await client.start_job()
    body = {"sender": "a", "messages": [{"seq": 1, "data": ""}]} | change
    reply = await client.post(body, to=f"{job}/messages")
    assert reply.is_problem(400)
    assert (len(reply.body) < 1000, await client.told(job)) == (True, [])


async def test_a_job_takes_only_so_many(store, autojump_clock):
    async with running(store, max_messages=2) as client:
        job = await quiet_job(client)
        assert (await client.tell(job, "a", 1, 2, 3)).is_problem(422)
        socket = await channel(client, job, received=2)
        assert await send(socket, 2) == 2
        await socket.say({"seq": 3, "data": ""})
        assert (await socket.next()).code == 1008
        assert await client.told(job) == ["a1", "a2"]


async def test_a_channel_outlasts_the_end_until_its_client_is_silent(client, autojump_clock):
    job = await client.start_job(duration=40, progressEvents=0)
    await trio.sleep(1)
    socket, heard = await channel(client, job, "?resume=a&after=1"), []

    async def speak():
        for seq, at in enumerate((20, 90), 1):
            await trio.sleep_until(at)
            await socket.say({"seq": seq, "data": ""})

    async with trio.open_nursery() as nursery:
        nursery.start_soon(speak)
        while isinstance(event := await socket.next(), TextMessage):
            message = json.loads(event.data)
            heard.append((trio.current_time(), message.get("status", message)))
    assert heard[:12] == [
        (1, "processing"),
        (16, HEARTBEAT),
        (20, {"received": 1}),
        (35, HEARTBEAT),
        (40, "completed"),
        *((at, HEARTBEAT) for at in (55, 70, 85)),
        (90, {"received": 2}),
        *((at, HEARTBEAT) for at in (105, 120, 135)),
    ]
    assert (event.code, trio.current_time()) == (1000, 150)


async def test_without_a_cursor_it_gives_new_events_and_always_the_end(client, autojump_clock):
    job = await client.start_job(duration=10, progressEvents=9)
    for seconds, event_id in [(3.5, 6), (100, 12)]:
        await trio.sleep(seconds)
        assert (await (await channel(client, job, "")).hear())["eventId"] == event_id


async def test_sockets_without_resume_are_different_senders(client, autojump_clock):
    job = await quiet_job(client)
    one, two = [await channel(client, job, "") for _ in range(2)]
    assert [await send(one, 1), await send(two, 1), await send(one, 2)] == [1, 1, 2]
    assert await client.told(job) == ["a1", "a1", "a2"]


async def test_an_old_socket_does_not_disturb_the_new_one(client, autojump_clock):
    job = await quiet_job(client)
    old = await channel(client, job)
    await send(old, 1)
    new = await channel(client, job, received=1)
    await old.say({"seq": 2, "data": "a2"})  # late, and its answer is never read
    await trio.testing.wait_all_tasks_blocked()
    assert [await send(new, 2), await send(new, 3)] == [2, 3]
    await old.stream.aclose()
    assert await send(new, 4) == 4
    assert (await client.tell(job, "a", 4, 5)).json == {"received": 5}
    assert await client.told(job) == ["a1", "a2", "a3", "a4", "a5"]


@pytest.mark.parametrize("seed", range(5))
async def test_both_directions_arrive_once_and_in_order_across_cuts(store, seed, autojump_clock):
    random, event_ids, total = Random(seed), [], 200

    async def use_and_abandon(client):
        """Sends ahead of the answers, and leaves some of them unread."""
        socket = await client.accepted(f"{job}/channel?resume=a&after={len(event_ids)}")
        received = (await socket.hear())["received"]
        for seq in range(received + 1, min(received + random.randint(1, 12), total) + 1):
            await socket.say({"seq": seq, "data": f"a{seq}"})
        with trio.move_on_after(random.uniform(0.1, 3)):
            for _ in range(random.randint(0, 12)):
                if "eventId" in (message := await socket.hear()):
                    event_ids.append(message["eventId"])
        if random.random() < 0.5:
            await socket.stream.aclose()  # otherwise the server is not told, as in a handover
        return received

    async with running(store) as client:
        job = await client.start_job(duration=30, progressEvents=97)
    received = 0
    while received < total or len(event_ids) < 100:
        async with running(store) as client:
            for _ in range(5):
                received = await use_and_abandon(client)
                # The end is sent again on every connection, whatever the cursor.
                del event_ids[100:]
    assert event_ids == list(range(1, 101))
    stored = store.messages.read("job1", after=0, limit=999)
    assert [message.data for message in stored] == [f"a{seq}" for seq in range(1, total + 1)]


async def test_the_longest_data_fits_however_it_is_escaped(client, autojump_clock):
    job, data = await quiet_job(client), "\0" + "😀" * 1999
    socket = await channel(client, job)
    assert (await send(socket, 1, data), await client.told(job)) == (1, [data])
    await socket.send(TextMessage("x" * 40_000, message_finished=False))
    assert (await socket.next()).code == 1009


@pytest.mark.parametrize(
    "message",
    [
        TextMessage('{"seq": 2, "data": "a gap"}'),
        TextMessage('{"seq": 1, "data": "\\ud800"}'),
        TextMessage(json.dumps({"seq": 1, "data": "x" * 2001})),
        TextMessage("[" * 9000),
        TextMessage(""),
        BytesMessage(b'{"seq": 1, "data": ""}'),
        BytesMessage(b""),
    ],
    ids=range(7),
)
async def test_a_gap_or_malformed_message_closes_it(client, message, autojump_clock):
    job = await quiet_job(client)
    before = await task_count()
    socket = await channel(client, job)
    await socket.send(message)
    for _ in range(50):
        await socket.say({"seq": 1, "data": "too late"})
    close = await socket.next()
    assert (close.code, "seq" in close.reason) == (1008, True)
    await socket.send(close.response())
    assert (await socket.stream.receive_some(), trio.current_time()) == (b"", 0)
    assert (await client.told(job), await task_count()) == ([], before)


@pytest.mark.parametrize("query", ["resume=", "resume=a%20b", "resume=%ff", "after=-1"])
async def test_a_bad_handshake_is_refused(client, query, autojump_clock):
    socket = await client.socket(f"{await client.start_job()}/channel?{query}")
    assert (await socket.next()).status_code == 400


async def test_a_flood_is_read_no_faster_than_it_is_answered(client, monkeypatch, autojump_clock):
    receive_some, read = ServerEnd.receive_some, bytearray()

    async def recorded(stream, max_bytes):
        read.extend(data := await receive_some(stream, max_bytes))
        return data

    monkeypatch.setattr(ServerEnd, "receive_some", recorded)
    job = await quiet_job(client)
    before = await task_count()
    socket = await channel(client, job)
    for seq in range(1, 2001):
        await socket.say({"seq": seq, "data": "x" * 1000})
    await trio.sleep(50)
    assert len(await client.told(job)) == 1
    assert 1000 < len(read) < 200_000  # of 2 MB
    await socket.stream.aclose()
    assert await task_count() == before


async def test_a_full_disk_asks_the_client_to_come_back(client, store, caplog, autojump_clock):
    job = await quiet_job(client)
    socket = await channel(client, job)
    store._database.execute("PRAGMA query_only = ON")
    await socket.say({"seq": 1, "data": ""})
    assert (await socket.next()).code == 1013
    assert (await client.tell(job, "a", 1)).is_problem(503)
    store._database.execute("PRAGMA query_only = OFF")
    assert await send(await channel(client, job), 1) == 1
    caplog.clear()
