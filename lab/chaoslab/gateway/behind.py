"""What stands behind the gateway, and who watches the exchanges with it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import h11

from chaoslab.runtime.streams import Sink


class Watch(Protocol):
    """Sees one response as the server sends it. `ended` never comes if that is cut short."""

    @property
    def outlives_device(self) -> bool:
        """Whether the response is read to its end even after the device has gone."""

    def abandoned(self) -> None:
        """The device has gone, or has been cut off."""

    def began(self, head: h11.Response) -> None: ...

    def continued(self, data: bytes) -> None: ...

    def ended(self) -> None: ...


class Listener(Protocol):
    def response_began(self, head: h11.Response) -> None: ...

    def response_continued(self, data: bytes) -> None: ...

    def response_ended(self) -> None: ...

    def upgraded(self, head: h11.InformationalResponse) -> None: ...

    def tunnelled(self, data: bytes) -> None: ...

    def upstream_ended(self) -> None: ...


class Translator(Protocol):
    """For an app that does not know the server's own address. It serves one connection."""

    def request(self, head: h11.Request) -> h11.Request | int:
        """What to send on, or the status to refuse it with. It sees every request, in order."""

    def responses(self, listener: Listener) -> Listener: ...


@dataclass(frozen=True)
class Behind:
    dial: Callable[[h11.Request, Sink], Sink]  # given the connection's first request
    witness: Callable[[int, h11.Request, bytes], Watch | None]  # given device, request and body
    reuse_within: float = math.inf  # seconds for which an idle connection is safe to use again
    most_bytes: float = math.inf  # of one response; the gateway cuts it there
    on_too_large: Callable[[], None] = lambda: None
    translator: Translator | None = None
