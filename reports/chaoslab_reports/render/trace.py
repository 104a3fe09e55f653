"""One operation as a trace in the Chrome trace event format, which Perfetto opens.

The operation is one process, and its lanes are threads. Perfetto sorts processes by how busy they
are and folds each away, but it keeps threads in the order of their IDs.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chaoslab_reports.analysis.lanes import LANES, Track, extent, tracks_of
from chaoslab_reports.analysis.timeline import OperationTimeline, TimelineEntry
from chaoslab_reports.checker.tracebacks import LoggedException
from chaoslab_reports.render.escaping import printable
from chaoslab_reports.render.sentences.causes import delay_label
from chaoslab_reports.render.sentences.timeline import (
    conclusion,
    heading,
    outcome_label,
    track_label,
)

_PID = 1

_TraceEvent = dict[str, object]


class _Slice(NamedTuple):
    """A stretch of time, or a moment, in microseconds."""

    start: int
    end: int
    name: str
    bad: bool = False
    details: tuple[tuple[str, str], ...] = ()  # shown when it is selected


def to_trace(timeline: OperationTimeline) -> bytes:
    """The outcome, then what held the operation up at each moment, then the lanes."""
    tracks, (name, *run) = tracks_of(timeline), heading(timeline)
    # In brackets, since Perfetto puts the process's ID straight after the seed.
    title = name + "".join(f" ({each})" for each in run)
    delays = [
        _Slice(_microseconds(start), _microseconds(end), delay_label(delay))
        for delay in timeline.diagnosis.delays
        for start, end in delay.spans
    ]
    rows = [("outcome", [_outcome(timeline)]), *_rows("where the time went", delays)]
    for lane in LANES:
        own = (s for track in tracks if track.lane == lane for s in _slices(timeline, track))
        rows += _rows(lane, own)
    events = [_metadata("process_name", _PID, title)]
    for tid, (row, slices) in enumerate(rows, _PID):
        events += [_metadata("thread_name", tid, row), *(_event(each, tid) for each in slices)]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode() + b"\n"


def _microseconds(at: float) -> int:
    return round(at * 1e6)


def _outcome(timeline: OperationTimeline) -> _Slice:
    """The whole operation, with its story. Perfetto shows nothing that is outside an event."""
    operation, (first, last) = timeline.operation, extent(timeline)
    details = (
        ("why", " ".join(conclusion(timeline))),
        ("times", f"These count from the run's start. The operation began at {first:.3f} s."),
    )
    name = f"{operation.id}: {outcome_label(operation)}"
    return _Slice(_microseconds(first), _microseconds(last), name, bool(operation.harms), details)


def _slices(timeline: OperationTimeline, track: Track) -> Iterator[_Slice]:
    name, details = printable(track_label(timeline, track)), []
    match track.subject:
        case TimelineEntry(event=LoggedException(lines=lines)):
            details.append(("traceback", "\n".join(map(printable, lines))))
    spans = Counter((_microseconds(start), _microseconds(end)) for start, end in track.spans)
    # Perfetto stacks what coincides, so a replay of many events would fill the screen.
    for (start, end), times in spans.items():
        label = name + f" ({times:,} times)" * (times > 1)
        yield _Slice(start, end, label, track.bad, tuple(details))


def _rows(lane: str, slices: Iterable[_Slice]) -> list[tuple[str, list[_Slice]]]:
    """Slices of one thread must nest, so each goes on the first row that is free.

    Moments have a row of their own, or they would be drawn as part of whatever lasted meanwhile.
    """
    rows: list[list[_Slice]] = []
    moments: list[_Slice] = []
    for each in sorted(slices):
        if each.start == each.end:
            moments.append(each)
        elif row := next((row for row in rows if row[-1].end <= each.start), None):
            row.append(each)
        else:
            rows.append([each])
    return [(lane, row) for row in rows] + [(f"{lane} events", moments)] * bool(moments)


def _metadata(what: str, tid: int, name: str) -> _TraceEvent:
    return {"ph": "M", "name": what, "pid": _PID, "tid": tid, "args": {"name": name}}


def _event(each: _Slice, tid: int) -> _TraceEvent:
    lasts = each.end - each.start
    shape = {"ph": "X", "dur": lasts} if lasts else {"ph": "i", "s": "t"}
    place = {"ts": each.start, "pid": _PID, "tid": tid}
    category = "problem" if each.bad else "normal"
    return {"name": each.name, "cat": category, **shape, **place, "args": dict(each.details)}
