"""Aims the probes' requests at replicas, so that state in one process's memory is always met."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from chaoslab.features.check.results import WORST_FIRST, ProbeResult
from chaoslab_clients.http.messages import Request

HOME = 0  # the replica that gets each key's first submit


@dataclass(frozen=True)
class _PinnedRequest(Request):
    replica: int = HOME


def pinned(request: Request, replica: int) -> Request:
    """The request, for one replica alone. Its answer, and any copy of it, remember which."""
    values = {each.name: getattr(request, each.name) for each in fields(Request)}
    return _PinnedRequest(**values, replica=replica)


def replica_of(request: Request) -> int | None:
    return request.replica if isinstance(request, _PinnedRequest) else None


def name_replica(replica: int) -> str:
    """A replica by its place in `base_url`."""
    return f"replica {replica + 1}"


def across_replicas(results: Sequence[ProbeResult], kept: str, fix: str) -> ProbeResult:
    """The worst of one probe's results, one for each replica.

    If one fails and another does not, the cause is that `kept` are in one process's memory.
    """
    worst = min(results, key=lambda result: WORST_FIRST.index(result.verdict))
    sound = [n for n, result in enumerate(results) if result.verdict in ("pass", "warn")]
    if worst.verdict != "fail" or not sound:
        return worst
    where = (
        f"That is so on {name_replica(results.index(worst))}, and not on {name_replica(sound[0])}"
    )
    summary = f"{worst.summary} {where}: {kept} are kept in one process's memory."
    return replace(worst, summary=summary, fix=fix)
