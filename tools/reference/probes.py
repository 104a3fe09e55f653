"""The probes of `chaoslab check`."""

from chaoslab.target_file.model import PROBES
from tools.reference import entry


def table() -> str:
    return "\n".join(entry(name, promise) for name, promise in PROBES.items())
