"""The probes of `chaoslab check`."""

from chaoslab.target_file.probes import PROBES
from tools.reference import entry


def table() -> str:
    listed = "\n".join(entry(name, promise) for name, promise in PROBES.items())
    return (
        f"{listed}\n\nEach `events-` probe also runs on `[long_poll]` and `[websocket]`, as in "
        "`long-poll-late` and `websocket-late`. With several replicas, repeats, status questions "
        "and subscribers go to another one than the submit did. A probe that the file gives "
        "nothing to test, such as one on keys where there are none, shows `n/a` and does not count."
    )
