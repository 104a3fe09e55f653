"""Compares what a returning subscriber got with what one who never left did. It does no I/O."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from chaoslab.features.check.heard import Heard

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
    return CatchUp("snapshot" if _has_snapshot(opening, whole, back_at, states) else "gap", missing)


def _has_snapshot(
    opening: Sequence[Heard], whole: Sequence[Heard], back_at: float, states: Collection[str]
) -> bool:
    """Whether a stream opens with the newest state, and not with a replay that has a hole."""
    past = [event for event in trackable(whole) if event.at <= back_at]
    newest = past[-1] if past else whole[0]
    since = [event for event in whole if event.at > back_at]
    for event in opening:
        twins = [other for other in whole if event.moves_cursor and other.mark == event.mark]
        twins = twins or [other for other in whole if other.content == event.content]
        if twins and back_at < twins[0].at < event.at + _LEAD_S:
            return False  # everyone got it then: it is simply the next event
        if (
            event.moves_cursor
            and twins
            and twins[0].mark == event.mark
            and twins[0] is not whole[0]
        ):
            return twins[0].at > back_at or twins[0] is newest
        if _tells_state(event, [newest, *since], whole, states):
            return True
    return False


def _tells_state(
    event: Heard, current: Sequence[Heard], whole: Sequence[Heard], states: Collection[str]
) -> bool:
    """`current` are the newest event at the return, and those after it."""
    if event.ends:
        return any(other.end == event.end for other in current)
    if event.state not in (None, event.name):
        is_old = any(other.state == event.state for other in whole[1:])
        if any(other.state == event.state for other in current):
            return True
        return not is_old and not event.is_error and event.content != whole[0].content
    if event.is_error:
        return False
    # A greeting is the same whenever one connects, and names no state.
    like_the_rest = any(event.name == other.name for other in whole)
    changed = like_the_rest and event.content != whole[0].content
    return changed or any(state in event.data for state in states)
