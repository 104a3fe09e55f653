import pytest
import trio


async def poll(client, target):
    events = (await client.get(target)).json["events"]
    return [event["eventId"] for event in events], trio.current_time()


async def test_a_poll_answers_at_once_or_at_the_next_event_or_empty(client, autojump_clock):
    job = await client.start_job(duration=40, progressEvents=1)
    await trio.sleep(1)
    assert await poll(client, f"{job}/poll?after=0") == ([1, 2], 1)
    assert await poll(client, f"{job}/poll?after=2") == ([], 16)
    assert await poll(client, f"{job}/poll?after=2") == ([3], 20)


@pytest.mark.parametrize("query", ["", "?after=999"])
async def test_without_a_usable_cursor_it_waits_for_the_next_event(client, query, autojump_clock):
    job = await client.start_job(duration=10, progressEvents=1)
    await trio.sleep(1)
    assert await poll(client, f"{job}/poll{query}") == ([3], 5)


@pytest.mark.parametrize("query", ["", "?after=12", "?after=13", "?after=999"])
async def test_an_ended_job_answers_at_once_with_its_end(client, query, autojump_clock):
    job = await client.start_job()
    await trio.sleep(10)
    reply = await client.get(f"{job}/poll{query}")
    end = {"eventId": 13, "id": "job1", "status": "completed", "progress": 1}
    assert (reply.json, trio.current_time()) == ({"events": [end]}, 10)
    assert reply.headers["cache-control"] == "no-store"


async def test_a_long_log_comes_in_batches(client, autojump_clock):
    job = await client.start_job(duration=0, progressEvents=297)
    await trio.sleep(1)
    assert await poll(client, f"{job}/poll?after=0") == (list(range(1, 257)), 1)
    assert await poll(client, f"{job}/poll?after=256") == (list(range(257, 301)), 1)
