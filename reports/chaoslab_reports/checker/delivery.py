"""Whether the messages that went one way arrived once and in order."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from chaoslab_reports.history.spans import Span, time_outside

Timed = tuple[Hashable, float]  # a message's name, and when


@dataclass(frozen=True)
class Delivery:
    """What became of the messages that went one way in one operation."""

    sent: int = 0
    lost: int = 0
    repeated: int = 0  # arrivals after a message's first
    reordered: int = 0  # messages that first arrived after a later one
    delays: tuple[float, ...] = ()  # infinite for a lost one; those still awaited are left out

    @property
    def awaited(self) -> int:
        """How many were still on their way when the run ended."""
        return self.sent - len(self.delays)


def judge_delivery(
    sent: Iterable[Timed],
    arrived: Iterable[Timed],
    away: list[Span],
    given_up: Callable[[float], bool],
) -> Delivery:
    """Matches arrivals to sendings, both in time order.

    `given_up` says whether a message sent then is past hope.
    A name can be sent again, as by a job's second attempt, and each sending is a message.
    """
    sent = list(sent)
    waiting = defaultdict[Hashable, list[int]](list)
    for place, (name, _) in enumerate(sent):
        waiting[name].append(place)
    first: dict[int, float] = {}
    seen = set[Hashable]()
    repeated = reordered = 0
    furthest = -1
    for name, at in arrived:
        if name not in waiting:
            continue
        due = [place for place in waiting[name] if sent[place][1] <= at]
        if not due and name not in seen:
            due = waiting[name][:1]  # on the wall clock, it can be noted before its sending is
        if not due:
            repeated += 1
            continue
        # Of several sendings, the one that keeps the order is the likeliest to have arrived.
        place = next((each for each in due if each > furthest), due[0])
        waiting[name].remove(place)
        seen.add(name)
        first[place] = at
        reordered += place < furthest
        furthest = max(furthest, place)
    delays = [
        time_outside(at, first[place], away) if place in first else math.inf
        for place, (_, at) in enumerate(sent)
        if place in first or place < furthest or given_up(at)
    ]
    return Delivery(len(sent), delays.count(math.inf), repeated, reordered, tuple(delays))
