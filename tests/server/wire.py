"""A small HTTP, SSE and WebSocket client, and the real server on in-memory streams."""

import json
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count
from types import SimpleNamespace
from typing import Any

import h11
import trio
import trio.testing
import wsproto
from wsproto.events import AcceptConnection, Event, Request, TextMessage

from chaoslab_server import Settings, Store, create_app, hosted, sign_webhook

Headers = Mapping[str, str]

SECRET = "whsec_" + "dGVzdHMg" * 4
OPERATOR_TOKEN = "the-operators-own-token-1"
OPERATOR = {"Operator-Token": OPERATOR_TOKEN}
ANN, BO = {"Authorization": "Bearer ann"}, {"Authorization": "Bearer bo"}


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes = b""

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    def is_problem(self, status: int) -> bool:
        return (
            self.status == status
            and self.headers["content-type"] == "application/problem+json"
            and self.json["status"] == status
            and bool(self.json["title"] and self.json["detail"])
        )


class Http:
    def __init__(self, stream: trio.abc.Stream) -> None:
        self.stream = stream
        self._h11 = h11.Connection(h11.CLIENT)

    async def send(
        self, method: str, target: str, body: bytes = b"", headers: Headers | None = None
    ) -> None:
        if self._h11.our_state is h11.DONE:
            self._h11.start_next_cycle()
        fields = {"Host": "server", **(headers or {})}
        if "Transfer-Encoding" not in fields:
            fields["Content-Length"] = str(len(body))
        request = h11.Request(method=method, target=target, headers=list(fields.items()))
        events = (request, h11.Data(body), h11.EndOfMessage())
        await self.stream.send_all(b"".join(self._h11.send(event) for event in events))

    async def head(self) -> Reply:
        response = await self._next()
        headers = {name.decode(): value.decode() for name, value in response.headers}
        return Reply(response.status_code, headers)

    async def chunk(self) -> bytes:
        """The server's next write of the body, or nothing at its end."""
        data = b""
        while isinstance(event := await self._next(), h11.Data):
            data += event.data
            if event.chunk_end:
                break
        return data

    async def reply(self) -> Reply:
        reply = await self.head()
        while isinstance(event := await self._next(), h11.Data):
            reply.body += event.data
        return reply

    async def _next(self) -> Any:
        while (event := self._h11.next_event()) is h11.NEED_DATA:
            self._h11.receive_data(await self.stream.receive_some())
        return event


class Socket:
    def __init__(self, stream: trio.abc.Stream) -> None:
        self.stream = stream
        self._protocol = wsproto.WSConnection(wsproto.ConnectionType.CLIENT)

    async def send(self, event: Event) -> None:
        await self.stream.send_all(self._protocol.send(event))

    async def next(self) -> Any:
        while (event := next(self._protocol.events(), None)) is None:
            self._protocol.receive_data(await self.stream.receive_some() or None)
        return event

    async def say(self, document: object) -> None:
        await self.send(TextMessage(json.dumps(document)))

    async def hear(self) -> Any:
        return json.loads((await self.next()).data)


class Client:
    """Uses a new connection for each call."""

    def __init__(self, connect: Callable[[], Awaitable[trio.abc.Stream]]) -> None:
        self.connect = connect

    async def request(
        self, method: str, target: str, body: bytes = b"", headers: Headers | None = None
    ) -> Reply:
        async with await self.connect() as stream:
            http = Http(stream)
            await http.send(method, target, body, headers)
            return await http.reply()

    async def get(self, target: str, headers: Headers | None = None) -> Reply:
        return await self.request("GET", target, headers=headers)

    async def post(self, body: object, headers: Headers | None = None, to: str = "/jobs") -> Reply:
        return await self.request("POST", to, json.dumps(body).encode(), headers)

    async def start_job(self, **body: object) -> str:
        """Submit a job, and give its URL."""
        return (await self.post(body)).headers["location"]

    async def open(self, target: str, headers: Headers | None = None) -> Http:
        http = Http(await self.connect())
        await http.send("GET", target, headers=headers)
        assert (await http.head()).status == 200
        return http

    async def socket(self, target: str, headers: Headers | None = None) -> Socket:
        websocket = Socket(await self.connect())
        extra = [(name.encode(), value.encode()) for name, value in (headers or {}).items()]
        await websocket.send(Request(host="server", target=target, extra_headers=extra))
        return websocket

    async def accepted(self, target: str) -> Socket:
        websocket = await self.socket(target)
        assert isinstance(await websocket.next(), AcceptConnection)
        return websocket

    async def call_back(self, webhook_id: str, at: float | None = None, **data: object) -> Reply:
        """As a provider would."""
        body = json.dumps({"type": "job.updated", "data": data}).encode()
        timestamp = int(trio.current_time() if at is None else at)
        headers = sign_webhook(SECRET, webhook_id, timestamp, body)
        return await self.request("POST", "/webhooks", body, headers)

    async def tell(self, job: str, sender: str, *seqs: int) -> Reply:
        messages = [{"seq": seq, "data": f"{sender}{seq}"} for seq in seqs]
        return await self.post({"sender": sender, "messages": messages}, to=f"{job}/messages")

    async def told(self, job: str) -> list[str]:
        return [each["data"] for each in (await self.get(f"{job}/messages")).json["messages"]]

    async def raw(self, request: bytes) -> bytes:
        """Send bytes, and read until the server closes."""
        async with await self.connect() as stream:
            await stream.send_all(request)
            return b"".join([data async for data in stream])


class ServerEnd(trio.abc.HalfCloseableStream):
    socket = SimpleNamespace(
        family=socket.AF_INET,
        getpeername=lambda: ("127.0.0.1", 2),
        getsockname=lambda: ("127.0.0.1", 1),
    )

    def __init__(self, stream: trio.StapledStream) -> None:
        self._stream = stream

    async def send_all(self, data: bytes) -> None:
        await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        return await self._stream.receive_some(max_bytes)

    async def send_eof(self) -> None:
        await self._stream.send_eof()

    async def aclose(self) -> None:
        await self._stream.aclose()


@asynccontextmanager
async def running(store: Store, **settings: Any) -> AsyncIterator[Client]:
    """The server on Trio's clock. Leaving the block is a crash: every task is cancelled."""
    ids = count(1)
    of_app = ("fulfil", "account", "ledger", "loopback_only")
    hooks = {name: settings.pop(name) for name in of_app if name in settings}

    def new_id() -> str:
        return next(name for number in ids if store.job(name := f"job{number}") is None)

    settings = {"operator_token": OPERATOR_TOKEN} | settings
    app = create_app(store, Settings(**settings), now=trio.current_time, new_id=new_id, **hooks)
    async with hosted(app) as serve_connection, trio.open_nursery() as nursery:

        async def connect() -> trio.abc.Stream:
            # Nothing is buffered on the way down, so a client that does not read stalls the server.
            send_down, receive_down = trio.testing.lockstep_stream_one_way_pair()
            send_up, receive_up = trio.testing.memory_stream_one_way_pair()
            server_end = ServerEnd(trio.StapledStream(send_down, receive_up))
            nursery.start_soon(serve_connection, server_end)
            return trio.StapledStream(send_up, receive_down)

        yield Client(connect)
        nursery.cancel_scope.cancel()


def sse_events(body: bytes) -> list[dict[str, str]]:
    blocks = body.decode().split("\n\n")
    assert blocks.pop() == ""
    return [dict(line.split(": ", 1) for line in block.split("\n")) for block in blocks]


def sse_ids(body: bytes) -> list[int]:
    return [int(event["id"]) for event in sse_events(body) if "id" in event]


async def task_count() -> int:
    """How many tasks exist once all have gone as far as they can."""
    await trio.testing.wait_all_tasks_blocked()
    return trio.lowlevel.current_statistics().tasks_living
