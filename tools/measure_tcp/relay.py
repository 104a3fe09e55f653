"""Carries packets between two hosts' wires, half a round trip late. It needs no netem."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

# Takes a packet, whether it goes up, and when it is due. Gives what to deliver, if anything.
Treatment = Callable[[bytes, bool, float], bytes | None]


class Relay:
    def __init__(self, client_wire: int, server_wire: int, rtt: float, treat: Treatment) -> None:
        self.lags: list[float] = []  # how late it was with each packet
        self._rtt = rtt
        self._treat = treat
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(client_wire, self._read, client_wire, server_wire, True)
        self._loop.add_reader(server_wire, self._read, server_wire, client_wire, False)

    def _read(self, source: int, target: int, up: bool) -> None:
        with suppress(BlockingIOError):
            while packet := os.read(source, 2048):
                if packet[0] != 0x45 or packet[9] != socket.IPPROTO_TCP:
                    continue  # not TCP over IPv4 with a 20-byte header
                due = self._loop.time() + self._rtt / 2
                if treated := self._treat(packet, up, due):
                    self._loop.call_at(due, self._deliver, target, treated, due)

    def _deliver(self, target: int, packet: bytes, due: float) -> None:
        self.lags.append(self._loop.time() - due)
        os.write(target, packet)


def lag_at(percent: int, lags: list[float]) -> float:
    return sorted(lags)[len(lags) * percent // 100] if lags else 0.0
