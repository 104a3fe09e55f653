"""Whether the messages that went one way arrived once and in order."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from chaoslab_reports.spans import Span, time_outside

Timed = tuple[Hashable, float]  # a message's name, and when


@dataclass(frozen=True)
class Delivery:
    sent: int = 0
    lost: int = 0
    repeated: int = 0  # arrivals after a message's first
    reordered: int = 0  # messages that first arrived after a later one
    delays: tuple[float, ...] = ()  # infinite for a lost one; those still awaited are left out

    @property
    def awaited(self) -> int:
        """The run ended too soon to tell."""
        return self.sent - len(self.delays)


def judge_delivery(
    sent: Iterable[Timed],
    arrived: Iterable[Timed],
    away: list[Span],
    given_up: Callable[[float], bool],
) -> Delivery:
    """Both are in time order. `given_up` says whether a message sent then is past hope."""
    sent_at = dict(sent)
    place = {name: index for index, name in enumerate(sent_at)}
    first: dict[Hashable, float] = {}
    repeated = reordered = 0
    furthest = -1
    for name, at in arrived:
        if name in first:
            repeated += 1
        elif name in place:
            first[name] = at
            reordered += place[name] < furthest
            furthest = max(furthest, place[name])
    delays = [
        time_outside(at, first[name], away) if name in first else math.inf
        for name, at in sent_at.items()
        if name in first or place[name] < furthest or given_up(at)
    ]
    return Delivery(len(sent_at), delays.count(math.inf), repeated, reordered, tuple(delays))
