"""The page's tables of figures: a row for each cell, and for web and mobile where they differ."""

from collections.abc import Iterator
from dataclasses import dataclass

from chaoslab_reports.cell import Cell
from chaoslab_reports.confidence import bound
from chaoslab_reports.expectations import METRIC_UNITS
from chaoslab_reports.measures import Metrics
from chaoslab_reports.run import Run
from chaoslab_reports.tally import Tally
from chaoslab_reports.wording import NOT_APPLICABLE, kilobytes, number, percent, seconds

COUNT_HEADINGS = ("Shown", "Missed", "Duplicated", "Wrong, lost or refused", "Undecided")
COST_HEADINGS = (
    "Notice p50",
    "Notice p99",
    "Progress seen",
    "Requests per operation",
    "Data per operation",
    "Peak requests a second",
    "Peak connections",
    "Storm rate",
    "Overload",
    "Recovery",
)
METRICS = tuple(METRIC_UNITS)


@dataclass(frozen=True)
class Count:
    text: str
    bound: str
    alarming: bool


def counts(cell: Cell) -> Iterator[tuple[str, list[Count]]]:
    """Rows, each with the kind of device that it is limited to, if any."""
    yield "", _counts(cell, cell.tally)
    if cell.kinds_differ:
        yield from ((kind, _counts(cell, tally)) for kind, tally in cell.by_kind.items())


def costs(cell: Cell) -> tuple[str, ...]:
    capacity = cell.runs[0].start.capacity
    return (
        seconds(cell.tally.notice(50)),
        seconds(cell.tally.notice(99)),
        percent(cell.tally.progress_seen),
        number(cell.requests_per_operation),
        kilobytes(cell.bytes_per_operation),
        cell.spread("peak_rps", number),
        cell.spread("peak_connections", number),
        cell.spread("storm_rate", number),
        cell.spread("overload_s", lambda time: f"{number(time)} s") if capacity else NOT_APPLICABLE,
        cell.spread("recovery_s", seconds),
    )


def metrics(run: Run) -> Iterator[tuple[str, list[str]]]:
    yield "all", _metrics(run.metrics)
    if len(run.metrics_by_kind) > 1:
        yield from ((kind, _metrics(found)) for kind, found in run.metrics_by_kind.items())


def _metrics(found: Metrics) -> list[str]:
    words = {"count": number, "number": number, "seconds": seconds, "share": percent}
    return [words[unit](found[name]) for name, unit in METRIC_UNITS.items()]


def _counts(cell: Cell, tally: Tally) -> list[Count]:
    outcomes = tally.outcomes
    others = outcomes["wrong"] + outcomes["lost"] + outcomes["refused"]
    # Undecided operations could still fall either way, so a bound would promise too much.
    bounded = cell.standing != "unclear" and not outcomes["undecided"]

    def counted(count: int, alarming: bool) -> Count:
        text = f"{count:,} of {tally.size:,}"
        return Count(text, bound(count, tally.size) if bounded else "", alarming and count > 0)

    return [
        counted(outcomes["shown"], False),
        *(counted(count, True) for count in (outcomes["missed"], tally.duplicated, others)),
        Count(f"{outcomes['undecided']:,}", "", outcomes["undecided"] > 0),
    ]
