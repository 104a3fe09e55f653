"""Joins sinks to real sockets."""

import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple, Protocol

import trio

from chaoslab.runtime.streams import Inbox, Sink, connection_reset

LOOPBACK = "127.0.0.1"


class Address(NamedTuple):
    """A host and a port."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def free_port() -> int:
    """A port for another program to listen on.

    It is left in TIME_WAIT. For a minute the system then gives it to no socket that asks for any
    port, while a server that names it, with SO_REUSEADDR as usual, can still have it.
    """
    with socket.create_server((LOOPBACK, 0)) as placeholder:
        address = placeholder.getsockname()
        with socket.create_connection(address):
            placeholder.accept()[0].close()  # the side that closes first is the one that waits
        return int(address[1])


class FlowControl(Protocol):
    """Makes a fast writer wait, which a sink cannot: it never refuses bytes."""

    async def wait_for_room(self) -> None:
        """Waits until more may be read from the socket."""

    def written(self, data: bytes) -> None: ...


async def listen() -> tuple[trio.SocketListener, int]:
    (listener,) = await trio.open_tcp_listeners(0, host=LOOPBACK)
    return listener, listener.socket.getsockname()[1]


def dial_with(
    nursery: trio.Nursery,
    connect: Callable[[], Awaitable[trio.abc.Stream]],
    incoming: Sink,
    on_failure: Callable[[OSError], None],
    flow: FlowControl | None = None,
) -> Inbox:
    """Connects in a task, and gives the sink to write to. What is written meanwhile waits."""
    outgoing = Inbox()

    async def connect_and_pump() -> None:
        try:
            stream = await connect()
        except OSError as error:
            on_failure(error)
            incoming.reset(error)
        else:
            await pump(stream, outgoing, incoming, flow)

    nursery.start_soon(connect_and_pump)
    return outgoing


async def pump(
    stream: trio.abc.Stream, outgoing: Inbox, incoming: Sink, flow: FlowControl | None = None
) -> None:
    """Carries bytes both ways between a stream and sinks, until either side ends."""
    was_reset = False

    async def write() -> None:
        nonlocal was_reset
        try:
            while data := await outgoing.receive():
                await stream.send_all(data)
                if flow:
                    flow.written(data)
        except trio.BrokenResourceError:
            return  # the reader is about to find out too
        except OSError:
            was_reset = True
        nursery.cancel_scope.cancel()

    async with stream:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(write)
            try:
                while data := await stream.receive_some():
                    incoming.feed(bytes(data))
                    if flow:
                        await flow.wait_for_room()
            except trio.BrokenResourceError as broken:
                error = connection_reset()
                error.__cause__ = broken.__cause__
                incoming.reset(error)
            else:
                incoming.close()
            nursery.cancel_scope.cancel()
        if was_reset:
            await _reset(stream)


async def _reset(stream: trio.abc.Stream) -> None:
    """Closes with a TCP reset, and with none of the goodbye that TLS would say."""
    under = stream.transport_stream if isinstance(stream, trio.SSLStream) else stream
    if isinstance(under, trio.SocketStream):
        with suppress(OSError):  # macOS refuses this once the other end has gone
            under.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    await trio.aclose_forcefully(stream)


async def splice(one: trio.abc.Stream, other: trio.abc.Stream, for_one: bytes = b"") -> None:
    """Joins two streams, until both have closed."""
    to_one, to_other = Inbox(), Inbox()
    to_one.feed(for_one)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(pump, one, to_one, to_other)
        nursery.start_soon(pump, other, to_other, to_one)
