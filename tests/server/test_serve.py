"""`serve`, on real loopback sockets."""

import errno
import re
from functools import partial

import pytest
import trio
from wsproto.events import AcceptConnection

from chaoslab_server import Store, serve
from server.wire import Client, sse_ids


async def start(nursery, store):
    url = await nursery.start(partial(serve, store, port=0))
    port = int(re.fullmatch(r"http://127\.0\.0\.1:(\d+)", url)[1])
    return Client(partial(trio.open_tcp_stream, "127.0.0.1", port)), port


async def test_a_job_runs_over_tcp(nursery, store):
    client, _ = await start(nursery, store)
    job = await client.start_job(duration=0.05, progressEvents=2)
    assert re.fullmatch(r"/jobs/[0-9a-f]{32}", job)
    assert sse_ids((await client.get(f"{job}/events")).body) == [1, 2, 3, 4, 5]
    socket = await client.socket(f"{job}/socket?after=4")
    async with socket.stream:
        assert isinstance(await socket.next(), AcceptConnection)
        assert "completed" in (await socket.next()).data


async def test_a_caller_that_is_still_sending_gets_its_413(nursery, store):
    client, _ = await start(nursery, store)
    assert (await client.request("POST", "/jobs", b" " * 20_000_000)).is_problem(413)


async def test_a_port_in_use_raises_oserror(nursery, store):
    _, port = await start(nursery, store)
    with pytest.raises(OSError, match="in use") as raised:
        await serve(store, port=port)
    assert raised.value.errno == errno.EADDRINUSE


async def test_cancelling_ends_open_streams_and_frees_the_port(store):
    async with trio.open_nursery() as nursery:
        client, port = await start(nursery, store)
        stream = await client.open(f"{await client.start_job(duration=9999)}/events")
        await stream.chunk()
        nursery.cancel_scope.cancel()
    async with stream.stream:
        assert await stream.stream.receive_some() == b""
    async with trio.open_nursery() as nursery:
        assert (await nursery.start(partial(serve, store, port=port))).endswith(f":{port}")
        nursery.cancel_scope.cancel()


@pytest.mark.parametrize("event_id", [1, 2], ids=["in a request", "in a job"])
async def test_ctrl_c_is_not_swallowed(event_id):
    def interrupt(job, event):
        if event.id == event_id:
            raise KeyboardInterrupt

    async def submit():
        async with trio.open_nursery() as nursery:
            client, _ = await start(nursery, Store(None, interrupt))
            await client.raw(b"POST /jobs HTTP/1.1\r\nHost: s\r\nContent-Length: 2\r\n\r\n{}")

    with pytest.RaisesGroup(KeyboardInterrupt, flatten_subgroups=True):
        await submit()
