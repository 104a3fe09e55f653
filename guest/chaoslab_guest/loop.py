"""The asyncio event loop on virtual time. In a guest process, every loop is one."""

# mypy: disable-error-code="override"

import asyncio
import contextvars
import socket
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

from chaoslab_guest import guards, host, scheduler
from chaoslab_guest.patching import after_import
from chaoslab_guest.transport import Address, Transport, network

LAB = "lab.invalid"  # a server that listens on this host gets the lab's connections
MOST_TURNS = 300_000  # of a loop, without once being idle

_TURNS_TO_WATCH = 250
_RESOLVED = "192.0.2.1"  # what the name of the one allowed host stands for; nobody's real address
_RESOLUTION = 1e-7  # coarse enough for a float to hold it after years


class VirtualLoop(asyncio.BaseEventLoop):
    """A loop that parks its thread where another would wait for its sockets."""

    _ready: Any
    _scheduled: list[asyncio.TimerHandle]

    def __init__(self) -> None:
        super().__init__()
        self._selector = self
        self._clock_resolution = _RESOLUTION
        self._parked: scheduler.Thread | None = None
        self._turns, self._line = 0, ""
        self._connected: dict[socket.socket, Transport] = {}

    def time(self) -> float:
        return host.guest.now

    def call_at(self, when: float, *arguments: Any, **keywords: Any) -> asyncio.TimerHandle:
        host.guest.threads.note_wait(when)  # parking tells only of the loop's first timer
        return super().call_at(when, *arguments, **keywords)

    def select(self, timeout: float | None) -> None:
        """Is called between two turns, where a selector would look at its sockets."""
        guest = host.guest
        threads = guest.threads
        if threads.slowness and scheduler.current() is threads.serving:
            # The last turn took time, in which timers fall due and input arrives.
            scheduler.sleep(threads.slowness * threads.random.uniform(0.5, 1.5))
        if timeout != 0 and not self._ready:
            due = self._scheduled[0].when() if self._scheduled else None
            if due is None or due >= guest.now + _RESOLUTION:
                self._turns = 0
                self._parked = scheduler.current()
                scheduler.park_until(due)
                self._parked = None
                return
        self._turns += 1
        if self._turns % _TURNS_TO_WATCH == 0:
            if self._turns >= MOST_TURNS:
                self._stop_spinning()
            if len(threads.members) > 1:  # it may be polling for another thread's work
                scheduler.sleep(0.001)

    def _process_events(self, events: None) -> None:
        """The lab's messages have scheduled their own callbacks."""

    def _write_to_self(self) -> None:
        scheduler.require_turn()
        if self._parked:
            self._parked.wake()

    def _stop_spinning(self) -> None:
        """Lets it spin a little longer, to see which of the user's lines it passes."""
        if self._turns < MOST_TURNS + _TURNS_TO_WATCH:
            sys.setprofile(self._note_line)
            return
        where = f", at {self._line}" if self._line else ""
        host.stop(
            f"The code spins: its event loop turned {MOST_TURNS:,} times without waiting{where}. "
            "Virtual time passes only while all of the code waits, so a loop around "
            "`await asyncio.sleep(0)` never ends. Wait for an event, or sleep for longer than 0."
        )

    def _note_line(self, frame: FrameType, event: str, _: object) -> None:
        if event == "call" and guards.is_own(frame.f_code.co_filename):
            self._line = f"{frame.f_code.co_filename}:{frame.f_lineno}"

    # Signals never come: a guest ends by SIGKILL.

    def add_signal_handler(self, sig: Any, callback: Any, *args: Any) -> None:
        pass

    def remove_signal_handler(self, sig: Any) -> bool:
        return True

    # The network

    async def create_server(
        self, protocol_factory: Callable[[], Any], host: Any = None, port: Any = None, **_: Any
    ) -> asyncio.AbstractServer:
        if host != LAB:
            guards.refuse(f"listen on {host or ''}:{port}")
        context = contextvars.copy_context()
        network().listener = lambda number: Transport.accept(
            self, number, port, protocol_factory, context.copy()
        )
        return _Listener(self)

    async def create_connection(
        self,
        protocol_factory: Callable[[], Any],
        host: Any = None,
        port: Any = None,
        *,
        ssl: object = None,
        sock: socket.socket | None = None,
        **_: Any,
    ) -> tuple[Transport, Any]:
        if sock is None:
            transport = await Transport.connect(_allowed(host, port))
        elif sock in self._connected:
            transport = self._connected.pop(sock)
            sock.close()
        else:
            guards.refuse("use a real socket")
        if ssl:
            guards.refuse("connect with TLS")
        protocol = protocol_factory()
        transport.attach(protocol)
        return transport, protocol

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        """The socket stays unconnected, and stands for the connection in `create_connection`."""
        if not isinstance(address, tuple):
            guards.refuse(f"connect to {address}")
        self._connected[sock] = await Transport.connect(_allowed(*address[:2]))

    async def getaddrinfo(self, host: Any, port: Any, **_: Any) -> list[Any]:
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", _allowed(host, port))]

    async def create_unix_connection(self, _: Any, path: Any = None, **__: Any) -> NoReturn:
        guards.refuse(f"connect to {path}")

    async def subprocess_exec(self, _: Any, program: Any, *__: Any, **___: Any) -> NoReturn:
        guards.refuse(f"run {program}")

    async def subprocess_shell(self, _: Any, cmd: Any, **__: Any) -> NoReturn:
        guards.refuse(f"run {cmd}")

    def remove_reader(self, fd: Any) -> bool:
        return False

    remove_writer = remove_reader


class _Listener(asyncio.AbstractServer):
    sockets = ()

    def __init__(self, loop: VirtualLoop) -> None:
        self._loop = loop

    def get_loop(self) -> VirtualLoop:
        return self._loop

    def close(self) -> None:
        network().listener = None

    close_clients = abort_clients = close

    def is_serving(self) -> bool:
        return network().listener is not None

    async def start_serving(self) -> None:
        """It serves from the start."""

    async def serve_forever(self) -> None:
        await self._loop.create_future()

    async def wait_closed(self) -> None:
        """It closes at once."""


def _allowed(name: Any, port: Any) -> Address:
    """The address to dial, if it is the guest's own. Any other stops the run."""
    name = name.decode() if isinstance(name, bytes) else name
    allowed = host.guest.address
    if allowed is None or name not in (allowed[0], _RESOLVED) or int(port or 0) != allowed[1]:
        guards.refuse(f"connect to {name}:{port}")
    return _RESOLVED, allowed[1]


def _refusal(name: str) -> Callable[..., NoReturn]:
    return lambda *_, **__: guards.refuse(f"use a real socket or pipe, with loop.{name}")


def install() -> None:
    real_io = [name for name in dir(VirtualLoop) if name.startswith("sock_")]
    real_io += ["add_reader", "add_writer", "connect_read_pipe", "connect_write_pipe", "start_tls"]
    real_io += ["create_unix_server", "create_datagram_endpoint", "connect_accepted_socket"]
    for name in {*real_io, "getnameinfo"} - vars(VirtualLoop).keys():
        setattr(VirtualLoop, name, _refusal(name))
    unix = vars(asyncio.unix_events)
    unix["_UnixDefaultEventLoopPolicy"]._loop_factory = VirtualLoop
    for names in (vars(asyncio), unix):
        names.update(dict.fromkeys({"SelectorEventLoop", "EventLoop"} & names.keys(), VirtualLoop))
    # All of uvloop's ways to a loop go through this name.
    after_import("uvloop", lambda uvloop: setattr(uvloop, "Loop", VirtualLoop))
