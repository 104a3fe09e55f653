"""Which of the lines that a user's code printed bear on one operation."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chaoslab_reports.checker.tracebacks import LoggedException, pieces_of
from chaoslab_reports.history.events import Logged
from chaoslab_reports.history.index import HistoryIndex, OperationRecord

MOST_LINES, MOST_EXCEPTIONS = 30, 3
_MARGIN_S = 1.0
_WORD = re.compile(r"[\w-]+")


@dataclass(frozen=True)
class LogLine:
    """One line that a user's code printed."""

    at: float
    text: str
    replica: int | None = None
    device: int | None = None


Printed = LogLine | LoggedException


def printed_in(event: Logged) -> Iterator[Printed]:
    for piece in pieces_of(event):
        if isinstance(piece, str):
            yield LogLine(event.at, piece, event.replica, event.device)
        else:
            yield piece


def printed_near(
    index: HistoryIndex, record: OperationRecord, moments: Sequence[float], until: float
) -> tuple[list[Printed], int]:
    """What was printed that may be about the operation, in order, and how much more there is.

    That is whatever names it or its jobs, and whatever names no other and came while it lasted.
    If that is too much, the rest goes by how near it is to the operation's own `moments`.
    """
    prefix, tap = index.start.operation_prefix, record.tap
    owners = {prefix + name: name for name in index.operations}
    for name, known in index.operations.items():
        # A short ID, such as 7, could be any number in the line.
        owners |= {job.id: name for job in known.jobs if len(job.id) > 3}
    ranked: list[tuple[float, Printed]] = []
    for event in (each for each in index.logged if each.device in (None, tap.device)):
        for piece in printed_in(event):
            text = piece.text if isinstance(piece, LogLine) else " ".join(piece.lines)
            named = {owners[word] for word in _WORD.findall(text) if word in owners}
            if tap.operation in named:
                ranked.append((-1.0, piece))
            elif not named and tap.at - _MARGIN_S <= piece.at <= until + _MARGIN_S:
                after = bisect(moments, piece.at)
                nearest = moments[max(0, after - 1) : after + 1]
                ranked.append((min(abs(piece.at - each) for each in nearest), piece))
    kept: list[int] = []
    lines, kinds = 0, set[object]()
    for place in sorted(range(len(ranked)), key=lambda place: ranked[place][0]):
        if isinstance(piece := ranked[place][1], LogLine):
            lines += 1
            kept += [place] * (lines <= MOST_LINES)
        elif piece.kind not in kinds and len(kinds) < MOST_EXCEPTIONS:
            kinds.add(piece.kind)
            kept.append(place)
    return [ranked[place][1] for place in sorted(kept)], len(ranked) - len(kept)
