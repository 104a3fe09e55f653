import json

import pytest
import trio
from wsproto.events import BytesMessage, RejectData, TextMessage

from server.wire import Reply, task_count


async def read_to_close(socket):
    messages = []
    while isinstance(event := await socket.next(), TextMessage):
        messages.append((trio.current_time(), json.loads(event.data)))
    return messages, event


async def test_a_socket_carries_events_and_heartbeats_then_closes(client, autojump_clock):
    job = await client.start_job(duration=70, progressEvents=0)
    await trio.sleep(1)
    socket = await client.accepted(f"{job}/socket?after=2")
    messages, close = await read_to_close(socket)
    assert messages == [
        *((at, {"heartbeat": True}) for at in (1, 16, 31, 46, 61)),
        (70, {"eventId": 3, "id": "job1", "status": "completed", "progress": 1}),
    ]
    assert close.code == 1000
    await socket.send(close.response())
    assert (await socket.stream.receive_some(), trio.current_time()) == (b"", 70)


@pytest.mark.parametrize(
    ("query", "first"), [("", 1), ("?after=10", 11), ("?after=13", 13), ("?after=99", 13)]
)
async def test_a_late_subscriber_gets_the_rest_and_always_the_end(
    client, query, first, autojump_clock
):
    job = await client.start_job()
    await trio.sleep(10)
    messages, _ = await read_to_close(await client.accepted(f"{job}/socket{query}"))
    assert [message["eventId"] for _, message in messages] == list(range(first, 14))


async def test_a_peer_that_ignores_the_close_is_dropped(client, autojump_clock):
    socket = await client.accepted(f"{await client.start_job(duration=0)}/socket")
    await read_to_close(socket)
    assert (await socket.stream.receive_some(), trio.current_time()) == (b"", 5)


@pytest.mark.parametrize(
    ("target", "status"),
    [("/jobs/nope/socket", 404), ("/jobs/job1/socket?after=x", 400), ("/jobs/job1", 400)],
)
async def test_a_bad_handshake_gets_a_problem(client, target, status, autojump_clock):
    await client.start_job()
    socket = await client.socket(target)
    refusal = await socket.next()
    headers = {name.decode(): value.decode() for name, value in refusal.headers}
    body = await socket.next()
    assert isinstance(body, RejectData)
    assert Reply(refusal.status_code, headers, body.data).is_problem(status)


async def test_what_the_client_sends_is_dropped_and_its_leaving_noticed(client, autojump_clock):
    job = await client.start_job(duration=100, progressEvents=0)
    before = await task_count()
    socket = await client.accepted(f"{job}/socket?after=2")
    for _ in range(50):
        await socket.send(TextMessage("hello"))
        await socket.send(BytesMessage(b""))
    for _ in range(2):
        assert json.loads((await socket.next()).data) == {"heartbeat": True}
    await socket.stream.aclose()
    assert await task_count() == before


async def test_an_oversized_message_ends_the_connection(client, autojump_clock):
    socket = await client.accepted(f"{await client.start_job(duration=100)}/socket")
    await socket.send(TextMessage("x" * 5000, message_finished=False))
    _, close = await read_to_close(socket)
    assert (close.code, await socket.stream.receive_some(), trio.current_time()) == (1009, b"", 0)
