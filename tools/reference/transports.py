"""The transports."""

from chaoslab_clients.transports import TRANSPORTS
from tools.reference import entry


def table() -> str:
    return "\n".join(entry(name, each.meaning) for name, each in TRANSPORTS.items())
