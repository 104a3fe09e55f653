"""What is compared between the model's history and the real one, and whether they agree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from chaoslab_reports.checker.run import assess
from chaoslab_reports.history.events import Event, JobCreated, RequestSeen

SHOWN_WITHIN_S = 1.0

Verdict = Literal["same", "stated limit", "DIFFERENT"]


@dataclass(frozen=True)
class Tally:
    outcomes: tuple[str, ...]  # of each operation
    shown_at: tuple[float | None, ...]
    jobs: int
    requests: dict[str, int]  # at the gateway, by route


@dataclass(frozen=True)
class Limit:
    """A known difference. It says what the real client does, and so excuses nothing else."""

    text: str
    outcomes: tuple[str, ...]
    requests: dict[str, int]


def tally(history: Sequence[Event]) -> Tally:
    operations = assess(history).operations
    return Tally(
        tuple(operation.outcome for operation in operations),
        tuple(operation.shown_at for operation in operations),
        sum(isinstance(event, JobCreated) for event in history),
        dict(Counter(_route(event) for event in history if isinstance(event, RequestSeen))),
    )


def _route(request: RequestSeen) -> str:
    match request.method, request.path.split("/")[1:]:
        case "POST", ["jobs"]:
            return "submit"
        case "GET", ["jobs"]:
            return "look-up"
        case "GET", ["jobs", _]:
            return "status"
        case "GET", ["jobs", _, "events" | "socket"]:
            return "stream"
    return request.path


def shown_apart(model: Tally, real: Tally) -> float:
    """The most by which the two differ on when an end was shown."""
    pairs = zip(model.shown_at, real.shown_at, strict=False)
    return max((abs(a - b) for a, b in pairs if a is not None and b is not None), default=0.0)


def judge(model: Tally, real: Tally, limit: Limit | None = None) -> Verdict:
    if model.jobs != real.jobs or shown_apart(model, real) > SHOWN_WITHIN_S:
        return "DIFFERENT"
    found = real.outcomes, real.requests
    if found == (model.outcomes, model.requests):
        never = [[at is None for at in side.shown_at] for side in (model, real)]
        return "same" if never[0] == never[1] else "DIFFERENT"
    return "stated limit" if limit and found == (limit.outcomes, limit.requests) else "DIFFERENT"
