"""Each way in which nginx is set up and a server answers, and the settings that model it."""

from dataclasses import dataclass

from chaoslab.gateway.settings import GatewaySettings
from tools.validate.nginx.ends import Server, Step

TIMEOUT_S = 3.0


@dataclass(frozen=True)
class Case:
    name: str
    steps: tuple[Step, ...]
    proxy: GatewaySettings  # the model. Real nginx takes its `idle_timeout` and `websocket` too
    directives: str = ""
    accel_header: bool = False
    upgrade: bool = False
    limit: str = ""  # why the two are known to differ

    @property
    def modelled_header(self) -> bool:
        """A header that nginx is told to ignore is modelled as one that was never sent."""
        return self.accel_header and _IGNORE not in self.directives


def _head_bytes() -> int:
    server = Server(accel_header=False)
    server.feed(b"GET /events HTTP/1.0\r\n\r\n")
    return len(server.write(("head",)))


_CHUNKED = "proxy_http_version 1.1;"
_GZIP = f"{_CHUNKED} gzip on; gzip_types text/event-stream;"
_IGNORE = "proxy_ignore_headers X-Accel-Buffering;"

_OFF, _NGINX, _ALWAYS = GatewaySettings("off"), GatewaySettings("nginx"), GatewaySettings("always")
_TIMED = GatewaySettings("nginx", idle_timeout=TIMEOUT_S)

_EVENTS: tuple[Step, ...] = (("head", 100), (100,), ("end",))
_STALL: tuple[Step, ...] = (("head", 100), ("silence",))
_CRASH: tuple[Step, ...] = (("head", 100), ("die",))

CASES = (
    Case("HTTP/1.0 to the server", _EVENTS, _NGINX),
    Case("With `X-Accel-Buffering: no`", _EVENTS, _NGINX, accel_header=True),
    Case("That header ignored", _EVENTS, _NGINX, _IGNORE, accel_header=True),
    Case("Chunked HTTP/1.1 to the server", _EVENTS, _OFF, _CHUNKED),
    Case("gzip", _EVENTS, _ALWAYS, _GZIP),
    Case("gzip, with the header", _EVENTS, _NGINX, _GZIP, accel_header=True),
    Case("gzip, the header ignored", _EVENTS, _ALWAYS, f"{_GZIP} {_IGNORE}", accel_header=True),
    Case("4,095 bytes, then one more", (("head", 4095 - _head_bytes()), (1,), ("end",)), _NGINX),
    Case("A long stream", (("head", 700), *[(700,)] * 13, ("end",)), _NGINX),
    Case("WebSocket", _EVENTS[:2], _NGINX, upgrade=True),
    Case(
        "WebSocket, no upgrade headers", (("head",),), GatewaySettings("nginx", False), upgrade=True
    ),
    Case("Timeout before the head", (("silence",),), _TIMED),
    Case("Timeout on a held stream", _STALL, _TIMED),
    Case("Timeout past 4 kB", (("head", 5000), ("silence",)), _TIMED),
    Case("Timeout on a passing stream", _STALL, _TIMED, accel_header=True),
    Case("Timeout on a WebSocket", _STALL, _TIMED, upgrade=True),
    Case("The server dies before the head", (("die",),), _NGINX),
    Case("The server dies on a held stream", _CRASH, _NGINX),
    Case("The server dies on a passing stream", _CRASH, _NGINX, accel_header=True),
    Case(
        "Chunked, with a head alone",
        (("head",), (100,), ("end",)),
        _OFF,
        _CHUNKED,
        limit='nginx keeps a head until the first event, and `"off"` passes it at once.',
    ),
    Case(
        "gzip, a large stream",
        (("head", 200_000), ("end",)),
        _ALWAYS,
        _GZIP,
        limit='nginx lets go as its compressor fills, and `"always"` holds up to 8 MiB.',
    ),
    Case(
        "gzip, then a timeout",
        _STALL,
        GatewaySettings("always", idle_timeout=TIMEOUT_S),
        _GZIP,
        limit='nginx sends what it held and cuts the stream, and `"always"` answers 504.',
    ),
)
