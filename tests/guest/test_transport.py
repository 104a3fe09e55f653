"""Real HTTP libraries on the in-memory transport. The guest's connections lead back to itself."""

import pytest

from chaoslab.errors import UsageError

SOURCE = """
import asyncio, time
from chaoslab_guest import host

host.current().address = ("api.test", 80)

async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        global task
        task = asyncio.create_task(report())
    elif scope["type"] == "websocket":
        await receive()
        await send({"type": "websocket.accept"})
        text = (await receive())["text"]
        await asyncio.sleep(100)
        await send({"type": "websocket.send", "text": text})
        await receive()
    else:
        await asyncio.sleep(int(scope["path"][1:]))
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"%d" % scope["client"][1]})

async def report():
    await asyncio.sleep(1)
    try:
        print(await main(), round(time.monotonic()))
    except Exception as error:
        print(type(error).__name__, round(time.monotonic()))
"""

# The server tells a connection by its port, and closes it after five idle seconds.
REUSE = """
    first, second = await get(1), await get(1)
    await asyncio.sleep(pause)
    return first == second != await get(1)
"""
HTTPX = """
import httpx
async def main():
    client, pause = httpx.AsyncClient(limits=httpx.Limits(keepalive_expiry=60)), 10
    async def get(wait):
        return (await client.get(f"http://api.test/{wait}")).text
"""
AIOHTTP = """
import aiohttp
async def main():
    global session
    session, pause = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(5)), 10
    async def get(wait):
        return await (await session.get(f"http://api.test/{wait}")).text()
"""
WEBSOCKETS = """
import websockets
async def main():
    async with websockets.connect("ws://api.test/") as socket:
        await socket.send("echo")
        return await socket.recv()
"""
AIOHTTP_WEBSOCKET = """
import aiohttp
async def main():
    async with aiohttp.ClientSession() as session, session.ws_connect("ws://api.test/") as socket:
        await socket.send_str("echo")
        return await socket.receive_str()
"""


def play(serve, client, refuse=False):
    served = serve(SOURCE + client)
    while not served.output.endswith("\n"):
        if not served.answers:
            served.next_timer()
            continue
        messages = []
        for kind, number, *rest in served.answers:
            if kind != "connect":
                messages += [[kind, -number, *rest]]
            elif refuse:
                messages += [["reset", number, "ECONNREFUSED"]]
            else:
                messages += [["accept", -number], ["opened", number]]
        served.step(*messages)
    return served.output.strip()


@pytest.mark.parametrize(
    ("client", "expected"),
    [
        (HTTPX + REUSE, "True 14"),
        (AIOHTTP + REUSE, "True 14"),
        (HTTPX + "    await get(60)", "ReadTimeout 6"),
        (WEBSOCKETS, "echo 101"),
        (AIOHTTP_WEBSOCKET, "echo 101"),
    ],
    ids=["httpx", "aiohttp", "timeout", "websockets", "aiohttp-websocket"],
)
def test_libraries_work_unmodified(serve, client, expected):
    assert play(serve, client) == expected


def test_a_refused_connection_is_the_librarys_own_error(serve):
    assert play(serve, AIOHTTP + REUSE, refuse=True) == "ClientConnectorError 1"


def test_another_port_stops_the_run(serve):
    with pytest.raises(UsageError, match=r"connect to api\.test:81"):
        play(serve, "async def main(): await asyncio.open_connection('api.test', 81)")
