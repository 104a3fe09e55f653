"""The one adapter over toxiproxy-python.

Its `Toxiproxy` and `Proxy` classes list every proxy on each create, and cannot take a timeout, so
proxies are made with the `APIConsumer` under them. Toxics and pings go without the library: it
takes over a millisecond of CPU for a request, and a fault can need hundreds at one instant.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import msgspec
import requests
import trio
from toxiproxy import Toxiproxy
from toxiproxy.api import APIConsumer
from toxiproxy.exceptions import NotFound, ProxyExists

from chaoslab.errors import LabError
from chaoslab.runtime.sockets import Address
from chaoslab_clients.http.events import Data, Headers, ProtocolError, RequestHead, ResponseHead
from chaoslab_clients.http.http1 import ResponseReader

_ANSWER_S = 10
_FAILURES = (OSError, trio.BrokenResourceError, trio.TooSlowError, ProtocolError)
_ANY_REQUEST = RequestHead(1, "GET", "/", Headers([]))

_Change = tuple[str, object]  # a path, and what to post to it


class Toxic(NamedTuple):
    """One of Toxiproxy's faults, on one direction of a proxy."""

    type: str
    stream: str
    attributes: dict[str, int]


@dataclass
class _Batch:
    changes: list[_Change]
    done: trio.Event = field(default_factory=trio.Event)
    problem: str = ""


class ToxiproxyApi:
    """A client of Toxiproxy's HTTP API.

    The library keeps its address in a global, so a process can have only one of these.
    """

    def __init__(self, address: Address) -> None:
        Toxiproxy().update_api_consumer(*address)
        self.host = address.host
        self._address = address
        self._pinged: trio.SocketStream | None = None
        self._gathering: _Batch | None = None
        self._threads = trio.CapacityLimiter(2)

    async def ping(self) -> None:
        """Asks for the version, on a connection of its own, so that its time is Toxiproxy's."""
        try:
            with trio.fail_after(_ANSWER_S):
                self._pinged = self._pinged or await trio.open_tcp_stream(*self._address)
                await self._pinged.send_all(b"GET /version HTTP/1.1\r\nHost: toxiproxy\r\n\r\n")
                await _read_answers(self._pinged, 1)
        except _FAILURES as error:
            self._pinged = None
            why = str(error) or "no answer"
            raise LabError(f"Toxiproxy at {self._address} failed on /version: {why}") from error

    async def create_proxy(self, name: str, upstream: Address) -> int:
        """Makes a proxy, and gives the port that it listens on."""
        proxy = {"name": name, "listen": f"{self.host}:0", "upstream": str(upstream)}
        response = await self._send(APIConsumer.post, "/proxies", proxy)
        return int(response.json()["listen"].rpartition(":")[2])

    async def remove_proxies(self, prefix: str) -> None:
        for name in (await self._send(APIConsumer.get, "/proxies", None)).json():
            if name.startswith(prefix):
                await self._send(APIConsumer.delete, f"/proxies/{name}", None)

    async def set_toxics(
        self, proxy: str, toxics: Mapping[str, Toxic], present: Mapping[str, Toxic]
    ) -> None:
        """Adds those that are not present, and updates those that differ."""
        path = f"/proxies/{proxy}/toxics"
        changes: list[_Change] = [
            (f"{path}/{name}", {"attributes": toxic.attributes})
            if name in present
            else (path, {"name": name, **toxic._asdict()})
            for name, toxic in toxics.items()
            if present.get(name) != toxic
        ]
        if not changes:
            return
        if batch := self._gathering:
            batch.changes += changes
            await batch.done.wait()
        else:
            batch = self._gathering = _Batch(changes)
            # Other runs' changes may be among these, so the end of this run must not stop them.
            with trio.CancelScope(shield=True):
                await self._post_batch(batch)
        if batch.problem:
            raise LabError(f"Toxiproxy at {self._address} failed on {path}: {batch.problem}")

    async def _post_batch(self, batch: _Batch) -> None:
        """Posts the changes, pipelined on one connection. More can join while that opens."""
        try:
            with trio.fail_after(_ANSWER_S):
                try:
                    stream = await trio.open_tcp_stream(*self._address)
                finally:
                    self._gathering = None
                async with stream, trio.open_nursery() as nursery:
                    nursery.start_soon(stream.send_all, b"".join(map(_post, batch.changes)))
                    await _read_answers(stream, len(batch.changes))
        except* _FAILURES as errors:
            batch.problem = str(errors.exceptions[0]) or "no answer"
        finally:
            batch.done.set()

    async def _send(self, method: Callable[..., Any], path: str, body: object) -> requests.Response:
        return await trio.to_thread.run_sync(
            partial(_call, method, path, json=body), limiter=self._threads, abandon_on_cancel=True
        )


def _call(method: Callable[..., requests.Response], path: str, **body: object) -> requests.Response:
    try:
        # `no_proxy`, or HTTP_PROXY would be followed even for loopback.
        response = method(path, **body, timeout=_ANSWER_S, proxies={"no_proxy": APIConsumer.host})
        response.raise_for_status()
    except (requests.RequestException, NotFound, ProxyExists) as error:
        raise LabError(f"Toxiproxy failed on {path}: {error}") from error
    return response


def _post(change: _Change) -> bytes:
    path, body = change[0].encode(), msgspec.json.encode(change[1])
    head = b"POST %s HTTP/1.1\r\nHost: toxiproxy\r\nContent-Length: %d\r\n\r\n" % (path, len(body))
    return head + body


async def _read_answers(stream: trio.SocketStream, count: int) -> None:
    """Reads that many answers, and raises at the first that is no success."""
    reader, status, body = ResponseReader(), 0, b""
    for _ in range(count):
        reader.expect(_ANY_REQUEST)
    while count:
        if not (data := await stream.receive_some()):
            raise ConnectionResetError("it closed the connection")
        for event in reader.read(bytes(data)):
            if isinstance(event, ResponseHead):
                status, body = event.status, b""
            elif isinstance(event, Data):
                body += event.data
            elif status >= 300:
                raise OSError(f"status {status}, {body.decode(errors='replace').strip()}")
            else:
                count -= 1
