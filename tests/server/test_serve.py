"""`serve`, on real loopback sockets."""

import errno
import re
import socket
from functools import partial

import psutil
import pytest
import trio
from wsproto.events import AcceptConnection

from chaoslab_server import Settings, Store, serve
from server.wire import ANN, Client, sse_ids


async def start(nursery, store, **options):
    url = await nursery.start(partial(serve, store, port=0, **options))
    port = int(re.fullmatch(r"http://127\.0\.0\.1:(\d+)", url)[1])
    return Client(partial(trio.open_tcp_stream, "127.0.0.1", port)), port


async def test_a_job_runs_over_tcp(nursery, store):
    client, _ = await start(nursery, store)
    job = await client.start_job(duration=0.05, progressEvents=2)
    assert re.fullmatch(r"/jobs/[0-9a-f]{32}", job)
    assert sse_ids((await client.get(f"{job}/events")).body) == [1, 2, 3, 4, 5]
    websocket = await client.socket(f"{job}/socket?after=4")
    async with websocket.stream:
        assert isinstance(await websocket.next(), AcceptConnection)
        assert "completed" in (await websocket.next()).data


async def test_a_caller_that_is_still_sending_gets_its_413(nursery, store):
    client, _ = await start(nursery, store)
    assert (await client.request("POST", "/jobs", b" " * 20_000_000)).is_problem(413)


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="only Linux has it")
async def test_a_stalled_reader_is_dropped_before_our_buffer_is_full(nursery, store, monkeypatch):
    monkeypatch.setattr("chaoslab_server.hosting.SEND_TIMEOUT", 0.3)
    client, port = await start(nursery, store)
    job = await client.start_job(duration=0, progressEvents=100)
    await client.get(f"{job}/events")
    with trio.socket.socket() as reader, trio.fail_after(30):
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        await reader.connect(("127.0.0.1", port))
        await reader.send(f"GET {job}/events HTTP/1.1\r\nHost: s\r\n\r\n".encode())
        await reader.recv(1)
        ends = ("127.0.0.1", port), reader.getsockname()
        while ends in [(each.laddr, each.raddr) for each in psutil.Process().net_connections()]:  # noqa: ASYNC110
            await trio.sleep(0.05)


@pytest.mark.parametrize(("allowed", "status"), [(None, 401), (True, 202)])
async def test_off_loopback_a_job_needs_a_credential(nursery, store, monkeypatch, allowed, status):
    monkeypatch.setattr("chaoslab_server.hosting.is_loopback", lambda address: False)
    client, _ = await start(nursery, store, settings=Settings(allow_anonymous=allowed))
    assert [(await client.post({}, caller)).status for caller in ({}, ANN)] == [status, 202]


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
