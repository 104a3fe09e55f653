"""Real connections to a target, outside the link and its faults."""

import os
import select
import ssl
from functools import cache
from urllib.parse import urlsplit

import trio

from chaoslab.target.model import Target


@cache
def _tls() -> ssl.SSLContext:
    """The system's authorities, or those in SSL_CERT_FILE."""
    return ssl.create_default_context()


async def open_stream(target: Target, origin: str) -> trio.abc.Stream:
    """The only place that connects to a target. Raises OSError, with a text that names no host."""
    if origin not in target.origins:
        raise PermissionError("that origin is not listed in `origins`")
    url = urlsplit(origin)
    host, secure = url.hostname or "", url.scheme == "https"
    try:
        stream = await trio.open_tcp_stream(host, url.port or (443 if secure else 80))
    except OSError as error:
        raise ConnectionRefusedError(f"cannot connect ({_cause(error)})") from None
    if not secure:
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
        return "its certificate is not valid for it; SSL_CERT_FILE can name your own authority"
    if isinstance(error, ssl.SSLError):
        return error.reason or "no reason given"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else "its name is not known"
    return "the connection closed"


class DirectSocket:
    """It reads only when asked, so a target that never stops sending costs no memory."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        plain = stream.transport_stream if isinstance(stream, trio.SSLStream) else stream
        assert isinstance(plain, trio.SocketStream)
        self._socket = plain.socket
        self._unsent = bytearray()

    @property
    def readable(self) -> bool:
        poller = select.poll()
        poller.register(self._socket.fileno(), select.POLLIN)
        return bool(poller.poll(0))

    def send(self, data: bytes) -> None:
        """It leaves with the next `receive`."""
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
        self._socket.close()


class DirectNetwork:
    def __init__(self, target: Target) -> None:
        self._target = target

    async def connect(self, origin: str) -> DirectSocket:
        return DirectSocket(await open_stream(self._target, origin))
