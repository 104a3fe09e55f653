"""The transports. Each is the `TRANSPORT` of one file here: see docs/extending/transport.md."""

from importlib import import_module

from chaoslab_clients.follower import Transport

TRANSPORT_MODULES = (
    "sse",
    "long_poll",
    "websocket",
    "poll",
    "sync",
    "on_return",
)

_RECORDS = (import_module(f"{__name__}.{module}").TRANSPORT for module in TRANSPORT_MODULES)
TRANSPORTS: dict[str, Transport] = {record.name: record for record in _RECORDS}
