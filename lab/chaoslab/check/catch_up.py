"""Compares what a returning subscriber got with what one who never left did. It does no I/O."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from chaoslab.check.heard import Heard

Kind = Literal["exact", "repeat", "snapshot", "gap", "nothing missed"]

_LEAD_S = 0.1


@dataclass(frozen=True)
class CatchUp:
    kind: Kind
    events: Sequence[Heard] = ()  # those repeated, or those missing


def numbered(news: Sequence[Heard]) -> list[Heard]:
    """The events with IDs of their own. One ID for the whole stream tells none apart."""
    first = {event.mark: event for event in reversed(news) if event.moves_cursor}
    return [event for event in news if first.get(event.mark) is event] if len(first) > 1 else []


def trackable(news: Sequence[Heard]) -> list[Heard]:
    """Without an ID or a state, an event may be a heartbeat under any name."""
    return numbered(news) or [event for event in news if event.state is not None]


def compare(
    whole: Sequence[Heard],
    left: Heard,
    back_at: float,
    got: Sequence[Heard],
    states: Collection[str],
) -> CatchUp:
    """The subscriber left after `left`. `states` are those that the status route has shown."""
    events = trackable(whole)
    cut = next(index for index, event in enumerate(events) if event is left) + 1
    before, rest = events[:cut], events[cut:]
    if numbered(whole):
        known, expected = {event.mark for event in events}, [event.mark for event in rest]
        marks = [mark for mark, _ in groupby(event.mark for event in got if event.mark in known)]
        # A snapshot may come before the replay.
        if marks == expected or (marks[1:] == expected and marks[0] != left.mark):
            return CatchUp("exact")
        arrived = set(marks)
        missing = [event for event in rest if event.mark not in arrived]
        if not missing:
            return CatchUp("repeat", [event for event in before if event.mark in arrived])
    else:
        old, came = {event.content for event in before}, {event.content for event in got}
        new = [event for event in rest if event.content not in old and event.at <= back_at]
        if not new:
            return CatchUp("nothing missed")
        missing = [event for event in new if event.content not in came]
        if not missing and old <= came and len(got) >= len(events):
            return CatchUp("repeat", before)
        if not missing:
            return CatchUp("snapshot")
    opening = [event for event in got[:3] if event.at - got[0].at < _LEAD_S]
    told = any(_is_snapshot(event, whole, back_at, states) for event in opening)
    return CatchUp("snapshot" if told else "gap", missing)


def _is_snapshot(
    event: Heard, whole: Sequence[Heard], back_at: float, states: Collection[str]
) -> bool:
    twins = [other for other in whole if event.moves_cursor and other.mark == event.mark]
    twins = twins or [other for other in whole if other.content == event.content]
    if twins and back_at < twins[0].at < event.at + _LEAD_S:
        return False  # everyone got it then: it is simply the next event
    if event.ends or event.state not in (None, event.name):
        return True
    # A greeting is the same whenever one connects, and names no state.
    return event.content != whole[0].content or any(state in event.data for state in states)
