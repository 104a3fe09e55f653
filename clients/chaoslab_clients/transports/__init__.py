"""The transports. Each is the `TRANSPORT` of one file: see docs/how-to/extend-the-lab.md."""

from importlib import import_module

from chaoslab_clients.follower import Transport
from chaoslab_clients.registry import merged

TRANSPORT_MODULES = (
    "sse",
    "long_poll",
    "websocket",
    "poll",
    "sync",
    "on_return",
)

_RECORDS = {name: import_module(f"{__name__}.{name}").TRANSPORT for name in TRANSPORT_MODULES}
TRANSPORTS: dict[str, Transport] = merged(
    "transport", {f"{module}.py": {each.name: each} for module, each in _RECORDS.items()}
)
