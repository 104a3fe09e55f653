"""The exchanges, on real sockets. `tests/link_bench.py` makes the same ones on the model."""

import asyncio
import math
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

from .hosts import new_socket
from .network import CLIENT, SERVER, Network

PATIENCE_S = 125.0  # for the way to the start of a case, and again for the case itself
IDLE_S = 3.0
CLOSE_AFTER_S = 10.0


async def receive(end: socket.socket, size: int) -> None:
    while size:
        data = await asyncio.get_running_loop().sock_recv(end, size)
        if not data:
            raise ConnectionAbortedError("closed by the other end")
        size -= len(data)


def send(end: socket.socket, size: int) -> None:
    if end.send(bytes(size)) < size:
        raise RuntimeError(f"the socket's buffer has no room for {size} bytes")


class Trial:
    """One connection. A case that it never starts has no entry in `seconds`."""

    def __init__(self, network: Network, port: int, loss: float) -> None:
        self.seconds: dict[str, float] = {}
        self._network, self._port, self._loss = network, port, loss
        self._client = new_socket()
        self._client.bind((CLIENT, port))
        self._server = network.expect(port)
        self._patience = asyncio.timeout(PATIENCE_S)
        self._began: dict[str, float] = {}

    async def run(self, script: "Script") -> dict[str, float]:
        self._network.loss[self._port] = self._loss
        with suppress(TimeoutError, ConnectionError):
            async with self._patience:
                await script(self)
        del self._network.loss[self._port]
        ends = [self._client]
        if self._server.done() and not self._server.cancelled():
            ends.append(self._server.result())
        for end in ends:
            if end.fileno() >= 0:
                # A reset, so that the kernel has nothing left to send again.
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.close()
        return self.seconds

    async def fresh_request(self) -> None:
        self._begin("fresh_request")
        await self._connect()
        await self._exchange(400, 300)
        self._finish("fresh_request")

    async def warm_request(self) -> None:
        await self._warm_up()
        self._begin("warm_request")
        await self._exchange(400, 300)
        self._finish("warm_request")

    async def pushed_event(self) -> None:
        await self._warm_up()
        self._begin("pushed_event")
        send(await self._server, 120)
        await receive(self._client, 120)
        self._finish("pushed_event")

    async def stream(self) -> None:
        await self._tls_request()
        send(self._client, 200)
        server = await self._server
        await receive(server, 200)
        self._be_patient()
        # The client need not read meanwhile: its buffer holds all of this.
        for _ in range(11):
            send(server, 120)
            await asyncio.sleep(0.7)
        self._begin("last_event")
        send(server, 120)
        await receive(self._client, 12 * 120)
        self._finish("last_event")

    async def large_response(self) -> None:
        await self._tls_request()
        await asyncio.sleep(IDLE_S)
        self._begin("large_response")
        await self._exchange(200, 30_000)
        self._finish("large_response")

    async def abandoned_request(self) -> None:
        """When the server gets a request whose client closed without having had the response."""

        async def serve() -> None:
            server = await self._server
            with suppress(ConnectionError):
                await receive(server, 517)
                send(server, 3500)
                await receive(server, 400)
                self._finish("abandoned_request")
                send(server, 300)

        self._begin("abandoned_request")
        serving = asyncio.create_task(serve())
        try:
            async with asyncio.timeout(CLOSE_AFTER_S):
                await self._connect()
                for up, down in (517, 3500), (400, 300):
                    send(self._client, up)
                    await receive(self._client, down)
            self.seconds["abandoned_request"] = math.inf
        except TimeoutError:
            self._client.close()
            await serving
        finally:
            serving.cancel()

    async def _connect(self) -> None:
        await asyncio.get_running_loop().sock_connect(self._client, SERVER)

    async def _exchange(self, up: int, down: int) -> None:
        send(self._client, up)
        server = await self._server
        await receive(server, up)
        send(server, down)
        await receive(self._client, down)

    async def _tls_request(self) -> None:
        self._begin("tls_request")
        await self._connect()
        await self._exchange(517, 3500)
        await self._exchange(400, 300)
        self._finish("tls_request")

    async def _warm_up(self) -> None:
        self._network.loss[self._port] = 0.0
        await self._connect()
        await asyncio.sleep(IDLE_S)
        self._network.loss[self._port] = self._loss

    def _be_patient(self) -> None:
        self._patience.reschedule(asyncio.get_running_loop().time() + PATIENCE_S)

    def _begin(self, case: str) -> None:
        self._be_patient()
        self._began[case], self.seconds[case] = monotonic(), math.inf

    def _finish(self, case: str) -> None:
        self.seconds[case] = monotonic() - self._began[case]


Script = Callable[[Trial], Awaitable[None]]

SCRIPTS: dict[str, tuple[Script, ...]] = {
    "short": (Trial.fresh_request, Trial.warm_request, Trial.pushed_event),
    "tls": (Trial.stream, Trial.large_response, Trial.abandoned_request),
}
