"""Connections to a target, outside the link and its faults."""

import math
import os
import select
import socket
import ssl
from collections import defaultdict
from functools import cache
from itertools import count
from pathlib import Path

import trio

from chaoslab.runtime.streams import Inbox, Sink
from chaoslab.systems.target.app import running_app
from chaoslab.target_file.app import replica_at
from chaoslab.target_file.model import Target
from chaoslab.target_file.origins import address_of
from chaoslab_clients.http.events import RequestHead
from chaoslab_clients.platform import Socket

# Well under any server's keep-alive, so that it never closes one just as the gateway reuses it.
_REUSE_WITHIN_S = 1.0
_HOP_S = 0.0001  # from the lab to an app, so that no loop of questions can stop the clock
_REMEMBERED = 64  # requests of one device

# OpenSSL's X509_V_ERR codes.
_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)
_OTHER_HOST = (62, 64)
_NOT_STRICT = range(78, 95)


@cache
def _tls() -> ssl.SSLContext:
    """A TLS context that trusts the system's authorities, or those in SSL_CERT_FILE."""
    return ssl.create_default_context()


async def open_stream(target: Target, origin: str, replica: int = 0) -> trio.abc.Stream:
    """Connects to a target, as nothing else does. Raises OSError, whose text names no host.

    As behind a load balancer, a replica gets requests that name the first one's host.
    """
    if origin not in target.origins:
        raise PermissionError("that origin is not listed in `origins`")
    replicas = target.replicas if origin == target.origin else (origin,)
    origin = replicas[replica % len(replicas)]
    if target.app:
        return await _AppStream.open(replica_at(origin))
    host, port = address_of(origin)
    try:
        stream = await trio.open_tcp_stream(host, port)
    except OSError as error:
        raise ConnectionRefusedError(f"cannot connect ({_cause(error)})") from None
    if not origin.startswith("https:"):
        return stream
    tls = trio.SSLStream(stream, _tls(), server_hostname=host, https_compatible=True)
    try:
        await tls.do_handshake()
    except BaseException as error:
        stream.socket.close()
        if isinstance(error, trio.BrokenResourceError):
            raise ConnectionRefusedError(f"TLS failed ({_cause(error)})") from None
        raise
    return tls


def _cause(error: BaseException) -> str:
    while (
        deeper := error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    ):
        error = deeper
    if isinstance(error, ssl.SSLCertVerificationError):
        return _certificate_problem(error)
    if isinstance(error, ssl.SSLError):
        if error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return "it does not answer in TLS; its URL may need http:// in place of https://"
        return error.reason or "no reason given"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else "its name is not known"
    return "the connection closed"


def _certificate_problem(error: ssl.SSLCertVerificationError) -> str:
    if error.verify_code in _OTHER_HOST:  # OpenSSL's own words would name the host
        return "its certificate is for another host name or address"
    problem = f"its certificate was refused: {error.verify_message}"
    if error.verify_code in _NOT_STRICT and _tls().verify_flags & ssl.VERIFY_X509_STRICT:
        return (
            f"{problem}. Python 3.13 and newer hold every certificate in the chain to RFC 5280; "
            "issue that one again with the extension put right, or use Python 3.12"
        )
    if error.verify_code not in _UNKNOWN_AUTHORITY:
        return problem
    if not (named := os.environ.get("SSL_CERT_FILE")):
        return f"{problem}; SSL_CERT_FILE can name your own authority"
    found = "does not hold its authority in PEM form" if Path(named).is_file() else "names no file"
    return f"{problem}; SSL_CERT_FILE {found}"


class Balancer:
    """Chooses the replica for each request that the gateway sends on.

    Each device takes them in turn, and a repeat goes to the one after that of the try before. With
    one turn for all, devices in step could each keep to one replica, and so prove nothing.
    """

    def __init__(self, target: Target) -> None:
        # A connection that was used again would keep to its replica.
        self.reuse_within = _REUSE_WITHIN_S if len(target.replicas) == 1 else -math.inf
        self._latest = defaultdict[int, dict[tuple[str, str], int]](dict)  # by device, in order

    def replica_for(self, device: int, request: RequestHead) -> int:
        latest, same = self._latest[device], (request.method, request.target.partition("?")[0])
        # Devices begin on different replicas, so that those share the load.
        before = next(reversed(latest.values()), device - 1)
        latest[same] = latest.pop(same, before) + 1
        if len(latest) > _REMEMBERED:
            del latest[next(iter(latest))]
        return latest[same]


class _AppStream(trio.abc.Stream):
    """A connection in memory to an app on the virtual clock. It is its own `_Endpoint`."""

    def __init__(self, incoming: Inbox, outgoing: Sink) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    @classmethod
    async def open(cls, replica: int) -> "_AppStream":
        await trio.sleep(_HOP_S)
        if not running_app().is_up(replica):
            raise ConnectionRefusedError("cannot connect (the app is not up)")
        incoming = Inbox()
        return cls(incoming, running_app().dial(replica, incoming))

    @property
    def readable(self) -> bool:
        return self._incoming.readable

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        self._outgoing.feed(bytes(data))
        await trio.sleep(_HOP_S)

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        return await self._incoming.receive()

    def close(self) -> None:
        self._outgoing.close()
        self._incoming.close()

    # Uvicorn answers nothing once the client's half has closed.
    stop_sending = close

    async def aclose(self) -> None:
        self.close()


class _Endpoint:
    """What can be done at once to the socket under a stream."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        plain = stream.transport_stream if isinstance(stream, trio.SSLStream) else stream
        assert isinstance(plain, trio.SocketStream)
        self._socket = plain.socket

    @property
    def readable(self) -> bool:
        poller = select.poll()
        poller.register(self._socket.fileno(), select.POLLIN)
        return bool(poller.poll(0))

    def stop_sending(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._socket.close()


class DirectSocket(Socket):
    """A socket to a target. It reads only when asked, so an endless answer costs no memory."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._endpoint = stream if isinstance(stream, _AppStream) else _Endpoint(stream)
        self._unsent = bytearray()

    @property
    def readable(self) -> bool:
        return self._endpoint.readable

    def send(self, data: bytes) -> None:
        """Queues bytes, which leave with the next `receive`."""
        self._unsent += data

    async def receive(self) -> bytes:
        unsent, self._unsent = self._unsent, bytearray()
        try:
            if unsent:
                await self._stream.send_all(unsent)
            return bytes(await self._stream.receive_some())
        except trio.BrokenResourceError:
            raise ConnectionResetError("connection reset") from None

    def close(self) -> None:
        self._endpoint.close()


class DirectNetwork:
    """The network of the lab's own requests to a target. Connections take replicas in turn."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._turns = count()

    async def connect(self, origin: str) -> DirectSocket:
        return DirectSocket(await open_stream(self._target, origin, next(self._turns)))
