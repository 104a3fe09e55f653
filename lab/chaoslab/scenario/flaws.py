"""The `server_flaws` of a strategy: mistakes that real servers make, for a control to run against.

`systems/reference/flaws.py` makes the reference server commit them. A back end's record may add
its own, which its queue commits.
"""

from collections.abc import Callable
from typing import NamedTuple

from chaoslab.scenario.model import Scenario
from chaoslab_clients.registry import merged
from chaoslab_server.backends import BACKENDS


class Prerequisite(NamedTuple):
    """What a scenario must have for a flaw to have any effect."""

    words: str
    is_met: Callable[[Scenario], bool]


class ServerFlaw(NamedTuple):
    """One mistake, as scenarios, reports and the manual know it."""

    words: str  # what "the server" does
    note: str = ""  # more, for the manual
    needs: Prerequisite | None = None
    in_hunts: bool = False  # whether a hunt, with no provider, proxy or bad job, can show it


def _on_backend(name: str) -> Prerequisite:
    return Prerequisite(f'workers = "{name}" in [server]', lambda it: it.server.workers == name)


_STEPS = Prerequisite("steps = 3 in [job]", lambda it: it.job.steps > 1)
PROVIDER = Prerequisite('run_by = "provider" in [job]', lambda it: it.job.run_by == "provider")

_OWN = {
    "memory-only": ServerFlaw(
        "keeps jobs, keys and events in memory only", "A `restart` loses them", in_hunts=True
    ),
    "no-accel-header": ServerFlaw("does not send X-Accel-Buffering: no"),
    "compressed-stream": ServerFlaw(
        "compresses event streams without flushing", "It uses gzip, as compression middleware does"
    ),
    "endless-attempts": ServerFlaw("tries a job again for ever", "It has no dead letters"),
    "no-attempt-timeout": ServerFlaw("lets an attempt run for ever"),
    "no-compensation": ServerFlaw("undoes no step of a job that fails", needs=_STEPS),
    "webhook-to-streams-only": ServerFlaw(
        "drops a webhook unless a stream is open for its job", "It still acknowledges it", PROVIDER
    ),
    "webhook-work-before-ack": ServerFlaw(
        "does a webhook's work before it acknowledges", "It skips `work` that is done", PROVIDER
    ),
    "webhook-work-per-delivery": ServerFlaw(
        "does a webhook's work at every delivery", "Once for each webhook ID is right", PROVIDER
    ),
    "webhook-unverified": ServerFlaw("checks no webhook's signature", "Nor its time", PROVIDER),
}
_OF_BACKENDS = {
    f"the back end {name}": {
        flaw: ServerFlaw(words, needs=_on_backend(name)) for flaw, words in backend.flaws.items()
    }
    for name, backend in BACKENDS.items()
}
FLAWS = merged("flaw", {"scenario/flaws.py": _OWN} | _OF_BACKENDS)
