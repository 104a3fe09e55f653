"""The one adapter over toxiproxy-python.

Its `Toxiproxy` and `Proxy` classes list every proxy on each create, and cannot take a timeout or
update a toxic, so this uses the `APIConsumer` under them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import requests
import trio
from toxiproxy import Toxiproxy
from toxiproxy.api import APIConsumer
from toxiproxy.exceptions import InvalidToxic, NotFound, ProxyExists

from chaoslab.errors import LabError
from chaoslab.live.layout import Address

_ANSWER_S = 10


class Toxic(NamedTuple):
    type: str
    stream: str
    attributes: dict[str, int]


class ToxiproxyApi:
    """The library keeps its address in a global, so a process can have only one of these."""

    def __init__(self, address: Address) -> None:
        Toxiproxy().update_api_consumer(*address)
        self.host = address.host
        self._address = address
        self._pinged: trio.SocketStream | None = None
        self._threads = trio.CapacityLimiter(2)

    async def ping(self) -> None:
        """On its own connection, so its time is Toxiproxy's. The library costs far more CPU."""
        try:
            with trio.fail_after(_ANSWER_S):
                self._pinged = self._pinged or await trio.open_tcp_stream(*self._address)
                await self._pinged.send_all(b"GET /version HTTP/1.1\r\nHost: toxiproxy\r\n\r\n")
                answer = b""
                while not answer.partition(b"\r\n\r\n")[2]:  # it writes both at once
                    if not (data := await self._pinged.receive_some()):
                        raise ConnectionResetError("it closed the connection")
                    answer += data
        except (OSError, trio.BrokenResourceError, trio.TooSlowError) as error:
            self._pinged = None
            why = str(error) or "no answer"
            raise LabError(f"Toxiproxy at {self._address} failed on /version: {why}") from error

    async def create_proxy(self, name: str, upstream: Address) -> int:
        """The port that it listens on."""
        proxy = {"name": name, "listen": f"{self.host}:0", "upstream": str(upstream)}
        response = await self._send(APIConsumer.post, "/proxies", proxy)
        return int(response.json()["listen"].rpartition(":")[2])

    async def remove_proxies(self, prefix: str) -> None:
        for name in (await self._send(APIConsumer.get, "/proxies", None)).json():
            if name.startswith(prefix):
                await self._send(APIConsumer.delete, f"/proxies/{name}", None)

    async def add_toxic(self, proxy: str, name: str, toxic: Toxic) -> None:
        body = {"name": name, **toxic._asdict()}
        await self._send(APIConsumer.post, f"/proxies/{proxy}/toxics", body)

    async def update_toxic(self, proxy: str, name: str, toxic: Toxic) -> None:
        body = {"attributes": toxic.attributes}
        await self._send(APIConsumer.post, f"/proxies/{proxy}/toxics/{name}", body)

    async def remove_toxic(self, proxy: str, name: str) -> None:
        await self._send(APIConsumer.delete, f"/proxies/{proxy}/toxics/{name}", None)

    async def _send(self, method: Callable[..., Any], path: str, body: object) -> requests.Response:
        return await trio.to_thread.run_sync(
            partial(_call, method, path, json=body), limiter=self._threads, abandon_on_cancel=True
        )


def _call(method: Callable[..., requests.Response], path: str, **body: object) -> requests.Response:
    try:
        # `no_proxy`, or HTTP_PROXY would be followed even for loopback.
        response = method(path, **body, timeout=_ANSWER_S, proxies={"no_proxy": APIConsumer.host})
        response.raise_for_status()
    except (requests.RequestException, InvalidToxic, NotFound, ProxyExists) as error:
        raise LabError(f"Toxiproxy failed on {path}: {error}") from error
    return response
