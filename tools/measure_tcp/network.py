"""Two hosts in network namespaces, joined only by a relay that delays and drops packets.

The namespaces have no names, so the kernel deletes them when this process ends, however it ends.
"""

import asyncio
import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from contextlib import suppress
from pathlib import Path
from random import Random

CLIENT = "192.0.2.1"
SERVER = ("192.0.2.2", 80)

CLONE_NEWNET = 0x40000000
TUNSETIFF = 0x400454CA
IFF_TUN, IFF_NO_PI = 0x0001, 0x1000


def enter_new_host(address: str) -> int:
    """Move this thread into a new namespace, and return the wire: its only device."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    wire = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(wire, TUNSETIFF, struct.pack("16sH22x", b"wire", IFF_TUN | IFF_NO_PI))
    subprocess.run(["ip", "address", "add", f"{address}/24", "dev", "wire"], check=True)
    # A long queue, so that only the relay drops packets.
    subprocess.run(["ip", "link", "set", "wire", "txqueuelen", "20000", "up"], check=True)
    # Otherwise each trial would start from what the ones before it had learnt.
    Path("/proc/sys/net/ipv4/tcp_no_metrics_save").write_text("1")
    return wire


def new_socket() -> socket.socket:
    made = socket.socket()
    made.setblocking(False)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")
    return made


class Network:
    """It leaves the calling thread on the client's host. A trial is known by its client port."""

    def __init__(self, rtt: float) -> None:
        self.loss: dict[int, float] = {}  # by port; the packets of other ports are all dropped
        self.lags: list[float] = []  # how late the relay was with each packet
        self._rtt = rtt
        self._random = Random()
        self._loop = asyncio.get_running_loop()
        self._accepted: dict[int, asyncio.Future[socket.socket]] = {}
        server_wire = enter_new_host(SERVER[0])
        self._listener = new_socket()
        self._listener.bind(SERVER)
        self._listener.listen(4096)
        client_wire = enter_new_host(CLIENT)
        self._loop.add_reader(client_wire, self._relay, client_wire, server_wire, True)
        self._loop.add_reader(server_wire, self._relay, server_wire, client_wire, False)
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

    def _relay(self, source: int, target: int, up: bool) -> None:
        with suppress(BlockingIOError):
            while packet := os.read(source, 2048):
                if self._passes(packet, up):
                    due = self._loop.time() + self._rtt / 2
                    self._loop.call_at(due, self._deliver, target, packet, due)

    def _passes(self, packet: bytes, up: bool) -> bool:
        if packet[0] != 0x45 or packet[9] != socket.IPPROTO_TCP:  # IPv4, with a 20-byte header
            return False
        (port,) = struct.unpack_from("!H", packet, 20 if up else 22)
        return self._random.random() >= self.loss.get(port, 1.0)

    def _deliver(self, target: int, packet: bytes, due: float) -> None:
        self.lags.append(self._loop.time() - due)
        os.write(target, packet)
