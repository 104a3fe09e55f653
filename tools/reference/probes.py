"""The probes of `chaoslab check`."""

from chaoslab.target_file.probes import PROBES
from tools.reference import entry


def table() -> str:
    return "\n".join(entry(name, promise) for name, promise in PROBES.items())
