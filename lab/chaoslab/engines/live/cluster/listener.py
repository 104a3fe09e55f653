"""The master's one open port. Workers join by it, and their Locusts come in by it too.

Locust's own port lets anybody in and is not encrypted, so it stays on loopback, behind this one.
"""

from collections.abc import Callable
from contextlib import suppress

import msgspec
import trio

from chaoslab.engines.live.cluster.handshake import MasterKey, Secured, admit, ask, read_line
from chaoslab.engines.live.cluster.layout import Layout
from chaoslab.engines.live.cluster.offer import JOIN, LOCUST, Acceptance, Offer
from chaoslab.engines.live.hosts import Hosts
from chaoslab.errors import LabError
from chaoslab.runtime.reactor import accept_all, open_listener
from chaoslab.runtime.sockets import LOOPBACK, splice

_GREETING_S = 60


class MasterListener:
    """Accepts connections from holders of the token, and hands each on by its first line."""

    def __init__(
        self,
        layout: Layout,
        offer: Offer,
        hosts: Hosts,
        locust_port: int,
        say: Callable[[str], None],
    ) -> None:
        self.obstacles: list[str] = []  # to the workers' reaching the target themselves
        self.values: dict[str, str] = {}  # by worker: a digest of its variables
        self._considering = 0
        self._layout = layout
        self._offer = offer
        self._hosts = hosts
        self._locust_port = locust_port
        self._say = say
        self._key = MasterKey()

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

    async def wait_for_trials(self) -> None:
        """Waits until no worker is trying a job, as one too many may be."""
        while self._considering:  # noqa: ASYNC110
            await trio.sleep(0.1)

    async def _greet(self, connection: trio.SocketStream) -> None:
        joined = False
        try:
            with trio.move_on_after(_GREETING_S) as greeting, suppress(trio.BrokenResourceError):
                stream = await admit(connection, self._key, self._layout.token)
                if stream is None:
                    self._say("A worker with another token was refused.")
                    return
                purpose, greeting.deadline = await read_line(stream), float("inf")
                if purpose == JOIN:
                    joined = await self._join(stream)
                elif purpose == LOCUST:
                    await splice(stream, await self._reach_locust(), b"\n")
        finally:
            if not joined:
                connection.socket.close()

    async def _join(self, stream: Secured) -> bool:
        accepted = None if self._hosts.complete else await self._make_offer(stream)
        if accepted is None or self._hosts.complete:
            await stream.send_all(b"\n")
            return False
        host = "".join(filter(str.isprintable, accepted.host))[:64]
        name = f"worker {len(self._hosts) + 1} ({host})"
        if accepted.obstacle:
            self.obstacles.append(f"{name} cannot use the target: {accepted.obstacle}")
        self.values[name] = accepted.values
        self._hosts.add(name, stream)
        self._say(f"Joined: {name}, of {self._layout.workers}.")
        return True

    async def _make_offer(self, stream: Secured) -> Acceptance:
        self._considering += 1
        try:
            answer = await ask(stream, msgspec.json.encode(self._offer))
        finally:
            self._considering -= 1
        return msgspec.json.decode(answer, type=Acceptance)

    async def _reach_locust(self) -> trio.SocketStream:
        while True:
            with suppress(OSError):  # it may still be starting
                return await trio.open_tcp_stream(LOOPBACK, self._locust_port)
            await trio.sleep(0.1)
