"""Connections with no socket under them."""

import socket
from random import Random
from typing import cast

import trio

from chaoslab.network.route import Route
from chaoslab.network.settings import Network
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.streams import Dial, Inbox, Sink
from chaoslab.systems.reference.server import ObservedServer


class _ServerStream:
    """As much of a SocketStream, and of its socket, as Hypercorn uses."""

    family = socket.AF_INET

    def __init__(self, to_gateway: Sink) -> None:
        self.socket = self
        self.inbox = Inbox()
        self._to_gateway = to_gateway

    def getpeername(self) -> tuple[str, int]:
        return "127.0.0.1", 0

    getsockname = getpeername

    async def send_all(self, data: bytes) -> None:
        if self.inbox.ended:
            raise trio.BrokenResourceError
        self._to_gateway.feed(data)

    async def receive_some(self, max_bytes: int) -> bytes:
        return await self.inbox.receive()

    def close(self) -> None:
        self.inbox.close()
        self._to_gateway.close()

    async def aclose(self) -> None:
        self.close()

    send_eof = aclose


def dial_in_memory(server: ObservedServer, to_gateway: Sink) -> Sink:
    stream = _ServerStream(to_gateway)
    server.accept(cast(trio.SocketStream, stream))
    return stream.inbox


class MemoryRoute(Route):
    """The link leads straight to the gateway, and so enacts every network fault itself."""

    def __init__(
        self, scheduler: Scheduler, random: Random, network: Network, gateway: Dial, *, web: bool
    ) -> None:
        super().__init__(scheduler, random, network, web=web)
        self.gateway = gateway

    def _dial(self, device: Sink) -> Sink:
        return self.gateway(device)

    async def _update_relay(self) -> None:
        pass

    async def _black_hole_relay(self) -> None:
        pass
