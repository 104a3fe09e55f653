"""A device's way to the gateway through Toxiproxy."""

from collections.abc import Callable
from dataclasses import dataclass, field

import trio

from chaoslab.engines.live.toxiproxy.api import Toxic, ToxiproxyApi
from chaoslab.network.path import Conditions
from chaoslab.network.route import Relay
from chaoslab.runtime.sockets import Address
from chaoslab.runtime.streams import Sink

_STREAMS = ("upstream", "downstream")
# `reset_peer` swallows data and FINs alike until its timeout. The `timeout` toxic lets FINs by.
_LONGER_THAN_ANY_RUN_MS = 30 * 24 * 3600 * 1000
_BLACK_HOLE = {
    f"black-hole-{stream}": Toxic("reset_peer", stream, {"timeout": _LONGER_THAN_ANY_RUN_MS})
    for stream in _STREAMS
}


@dataclass
class _Proxy:
    name: str
    port: int
    toxics: dict[str, Toxic] = field(default_factory=dict)


class ToxiproxyRelay(Relay):
    """One device's proxies. A toxic hits new connections too, so a black hole uses one up."""

    program = "Toxiproxy"

    def __init__(
        self, api: ToxiproxyApi, dial_port: Callable[[int, Sink], Sink], rtt: float
    ) -> None:
        super().__init__(lambda device: dial_port(self._proxies[0].port, device))
        self._rtt = rtt
        self._api = api
        self._proxies: list[_Proxy] = []  # the first is in use
        self._turn = trio.StrictFIFOLock()

    async def prepare(self, name: str, gateway: Address, spares: int) -> None:
        """Makes the proxies. Spares are made now, so that a black hole takes hold quickly."""
        for number in range(1 + spares):
            proxy_name = f"{name}-{number}"
            proxy = _Proxy(proxy_name, await self._api.create_proxy(proxy_name, gateway))
            await self._set_toxics(proxy, self._wanted_toxics())
            self._proxies.append(proxy)

    async def follow(self, conditions: Conditions) -> None:
        self._rtt = conditions.rtt
        await self._update()

    async def black_hole(self) -> None:
        old = self._proxies.pop(0)
        async with self._turn:
            await self._set_toxics(old, old.toxics | _BLACK_HOLE)
        await self._update()

    async def _update(self) -> None:
        async with self._turn:
            await self._set_toxics(self._proxies[0], self._wanted_toxics())

    def _wanted_toxics(self) -> dict[str, Toxic]:
        # No `bandwidth` toxic: it limits each connection apart, in whole kB/s, without headers.
        rtt_ms = round(self._rtt * 1000)
        toxics = {}
        for stream, latency in zip(_STREAMS, (rtt_ms // 2, rtt_ms - rtt_ms // 2), strict=True):
            toxics[f"latency-{stream}"] = Toxic("latency", stream, {"latency": latency})
        return toxics

    async def _set_toxics(self, proxy: _Proxy, wanted: dict[str, Toxic]) -> None:
        await self._api.set_toxics(proxy.name, wanted, present=proxy.toxics)
        proxy.toxics = wanted
