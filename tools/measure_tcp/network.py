"""Two hosts, joined only by a relay that delays and drops packets."""

import asyncio
import socket
import struct
from random import Random

from .hosts import enter_new_host, new_socket
from .relay import Relay

CLIENT = "192.0.2.1"
SERVER = ("192.0.2.2", 80)


class Network:
    """It leaves the calling thread on the client's host. A trial is known by its client port."""

    def __init__(self, rtt: float) -> None:
        self.loss: dict[int, float] = {}  # by port; the packets of other ports are all dropped
        self._random = Random()
        self._loop = asyncio.get_running_loop()
        self._accepted: dict[int, asyncio.Future[socket.socket]] = {}
        server_wire = enter_new_host(SERVER[0])
        self._listener = new_socket()
        self._listener.bind(SERVER)
        self._listener.listen(4096)
        client_wire = enter_new_host(CLIENT)
        self.relay = Relay(client_wire, server_wire, rtt, self._treat)
        self._loop.add_reader(self._listener, self._accept)

    def expect(self, port: int) -> asyncio.Future[socket.socket]:
        """The server's end of the connection that will come from this port."""
        self._accepted[port] = self._loop.create_future()
        return self._accepted[port]

    def _accept(self) -> None:
        accepted, (_, port) = self._listener.accept()
        accepted.setblocking(False)
        waiting = self._accepted.pop(port, None)
        if waiting is None or waiting.done():
            accepted.close()
        else:
            waiting.set_result(accepted)

    def _treat(self, packet: bytes, up: bool, due: float) -> bytes | None:
        (port,) = struct.unpack_from("!H", packet, 20 if up else 22)
        return packet if self._random.random() >= self.loss.get(port, 1.0) else None
