"""The process between the hosts. It delays packets, and marks those that meet a bad spell.

nftables cannot keep time finely enough for spells. They are drawn here one after another, and not
as the model draws them, so that the two do not share a mistake.
"""

import asyncio
import gc
import struct
from collections.abc import Sequence
from multiprocessing.connection import Connection
from random import Random

from tools.measure_tcp.relay import Relay

from .firewall import DOOMED
from .rows import RTT_S, Row


class Timeline:
    def __init__(self, random: Random, loss: float, burst: float, start: float) -> None:
        self._random = random
        self._mean = {True: burst, False: burst * (1 - loss) / loss}
        bad = self._random.random() < loss
        self._spells = [(start + self._length(bad), bad)]  # each with its end

    def _length(self, bad: bool) -> float:
        return self._random.expovariate(1 / self._mean[bad])

    def is_bad(self, at: float) -> bool:
        while self._spells[-1][0] <= at:
            end, bad = self._spells[-1]
            self._spells.append((end + self._length(not bad), not bad))
        return next(bad for end, bad in self._spells if at < end)


def doom(packet: bytes) -> bytes:
    header = bytearray(packet[:20])
    header[1], header[10:12] = DOOMED << 2, b"\0\0"
    struct.pack_into("!H", header, 10, -sum(struct.unpack("!10H", header)) % 0xFFFF)
    return bytes(header) + packet[20:]


def carry(client_wire: int, server_wire: int, rows: Sequence[Row], parent: Connection) -> None:
    """Until the parent speaks, and is told the relay's lags."""
    timelines: dict[bytes, Timeline] = {}

    def treat(packet: bytes, up: bool, due: float) -> bytes:
        device = packet[12:16] if up else packet[16:20]
        row = rows[device[1]]
        if not row.burst:
            return packet
        at_device = due - RTT_S / 2 if up else due
        if device not in timelines:
            timelines[device] = Timeline(Random(), row.loss, row.burst, at_device)
        return doom(packet) if timelines[device].is_bad(at_device) else packet

    async def main() -> None:
        relay, asked = Relay(client_wire, server_wire, RTT_S, treat), asyncio.Event()
        asyncio.get_running_loop().add_reader(parent, asked.set)
        await asked.wait()
        parent.send(relay.lags)

    gc.disable()  # its pauses would delay packets
    asyncio.run(main())
