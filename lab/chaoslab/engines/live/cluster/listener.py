"""The master's one open port. Workers join by it, and Locust and the devices come in by it too.

Locust's own port lets anybody in, so it stays on loopback, behind this one.
"""

import hmac
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress

import trio

from chaoslab.engines.live.cluster.handshake import JOIN, Offer, make_offer, own_version, read_line
from chaoslab.engines.live.cluster.layout import Layout
from chaoslab.engines.live.hosts import Hosts
from chaoslab.engines.live.system_side import SystemSide
from chaoslab.errors import LabError
from chaoslab.runtime.reactor import accept_all, open_listener
from chaoslab.runtime.sockets import LOOPBACK, splice

_GREETING_S = 60  # a device's greeting is as slow as its scenario's network


class MasterListener:
    """Accepts connections, and hands each on by its first line."""

    def __init__(
        self,
        layout: Layout,
        sides: Sequence[SystemSide],
        hosts: Hosts,
        locust_port: int,
        say: Callable[[str], None],
    ) -> None:
        self._layout = layout
        self._sides = sides
        self._hosts = hosts
        self._locust_port = locust_port
        self._say = say
        devices = sum(side.spec.scenario.devices.count for side in sides)
        targets = [side.spec.target for side in sides if side.spec.target]
        self._offer = Offer(
            version=own_version(),
            devices=-(-devices // layout.workers),
            variables=sorted({name[1:] for target in targets for name in target.variables}),
            ticket=secrets.token_hex(16),
        )

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        address = self._layout.listen
        try:
            listener = open_listener(address)
        except OSError as error:
            raise LabError(f"Cannot listen on {address}: {error}") from error
        with listener:
            async with trio.open_nursery() as nursery:
                task_status.started()
                while True:
                    await trio.lowlevel.wait_readable(listener)
                    for connection in accept_all(listener):
                        stream = trio.SocketStream(trio.socket.from_stdlib_socket(connection))
                        nursery.start_soon(self._greet, stream)

    async def _greet(self, stream: trio.SocketStream) -> None:
        handed_on = False
        try:
            with trio.move_on_after(_GREETING_S) as greeting, suppress(trio.BrokenResourceError):
                line, rest = await read_line(stream)
                first, _, more = line.partition(b" ")
                if first == JOIN:
                    handed_on = await self._join(stream, more)
                elif hmac.compare_digest(first, self._offer.ticket.encode()):
                    greeting.deadline = float("inf")
                    handed_on = await self._let_in(stream, more, rest)
        finally:
            if not handed_on:
                stream.socket.close()

    async def _join(self, stream: trio.SocketStream, nonce: bytes) -> bool:
        host = await make_offer(stream, self._layout.token, nonce, self._offer)
        if host is None:
            self._say("A worker with another token was refused.")
            return False
        if self._hosts.complete:
            await stream.send_all(b"\n")
            return False
        name = f"worker {len(self._hosts) + 1} ({host})"
        self._hosts.add(name, stream)
        self._say(f"Joined: {name}, of {self._layout.workers}.")
        await stream.send_all(name.encode() + b"\n")
        return True

    async def _let_in(self, stream: trio.SocketStream, purpose: bytes, rest: bytes) -> bool:
        match purpose.split():
            case [b"device", run, device]:
                self._sides[int(run)].accept(int(device), stream, rest)
                return True
            case [b"locust"]:
                await splice(stream, await self._reach_locust(), rest)
            case [b"echo"]:
                await stream.send_all(b"echo\n")
        return False

    async def _reach_locust(self) -> trio.SocketStream:
        while True:
            with suppress(OSError):  # it may still be starting
                return await trio.open_tcp_stream(LOOPBACK, self._locust_port)
            await trio.sleep(0.1)
