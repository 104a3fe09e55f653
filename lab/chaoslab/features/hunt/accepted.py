"""What a target's `[check] accept` means for a hunt: what is not drawn, and what is let pass."""

from collections.abc import Collection

from chaoslab.target_file.probes import STREAM_PREFIXES
from chaoslab_clients.follower import Transport
from chaoslab_reports.history.index import OperationRecord

DOUBLE_TAP, DAY_AWAY = "double-tap", "day-away"
# A subscriber cannot count on the end, if one of these fails.
_NEEDED_FOR_THE_END = ("late", "resume", "live", "steady", "shared")


def left_out(accept: Collection[str]) -> frozenset[str]:
    """The kinds of fault that are not drawn, and `DOUBLE_TAP` and `DAY_AWAY`.

    A scenario of `verify` has the name of its fault, but for one.
    """
    return frozenset("network" if name == "packet-loss" else name for name in accept)


def is_unreliable(transport: Transport, accept: Collection[str]) -> bool:
    prefix = STREAM_PREFIXES.get(transport.route)
    return any(f"{prefix}-{probe}" in accept for probe in _NEEDED_FOR_THE_END)


def is_accepted(harm: str, operation: OperationRecord, accept: Collection[str]) -> bool:
    """Whether an accepted flaw would explain that harm to the operation."""
    return bool(accept) and any(name in accept for name in _flaws_behind(harm, operation))


def _flaws_behind(harm: str, operation: OperationRecord) -> list[str]:
    if harm == "duplicated":
        return ["work-once", *_flaws_of_keys(operation) * (operation.submits > 1)]
    if harm == "crashed":
        return []
    routes = [route for route in STREAM_PREFIXES if _used(operation, route)]
    if harm in ("failed", "overdue"):
        hung_up = ["key-abandoned"] * bool(operation.passed_aborts)
        return [*(f"{STREAM_PREFIXES[route]}-drop" for route in routes), *hung_up]
    flaws = [
        f"{STREAM_PREFIXES[route]}-{probe}" for route in routes for probe in _NEEDED_FOR_THE_END
    ]
    return flaws + ["status-terminal", "status-steady"] * _used(operation, "status")


def _used(operation: OperationRecord, route: str) -> bool:
    return any(attempt.route == route for attempt in operation.attempts)


def _flaws_of_keys(operation: OperationRecord) -> list[str]:
    """The flaws that its repeated submit could have met."""
    submits = [attempt for attempt in operation.attempts if attempt.route == "submit"]
    first_end = min((job.ended.at for job in operation.jobs if job.ended), default=None)
    met = {
        "key-replay": True,
        "lost-response": any(not attempt.ok for attempt in submits),
        "key-concurrent": any(
            one is not other and one.started_at <= other.started_at < one.at
            for one in submits
            for other in submits
        ),
        "key-after-finish": first_end is not None and any(e.at > first_end for e in submits),
        "key-abandoned": bool(operation.passed_aborts or operation.hidden_aborts),
        "submit-errors": any(answer.status >= 500 for answer in operation.answers),
    }
    return [name for name, was_met in met.items() if was_met]
