"""The page's tables of figures: a row for each cell, and for web and mobile where they differ.

A column that no run has anything for is left out.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.analysis.tally import Tally
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.run import Metrics, Run
from chaoslab_reports.stats.confidence import bound
from chaoslab_reports.wording import NOT_APPLICABLE, joules, kilobytes, number, percent, seconds

_COUNTS: dict[str, Callable[[Tally], int]] = {
    "Shown": lambda tally: tally.outcomes["shown"],
    "Missed": lambda tally: tally.outcomes["missed"],
    "Duplicated": lambda tally: tally.duplicated,
    "Wrong, lost or refused": lambda t: sum(t.outcomes[o] for o in ("wrong", "lost", "refused")),
    "Garbled": lambda tally: tally.garbled,
    "Uncompensated": lambda tally: tally.uncompensated,
    "Overdue": lambda tally: tally.overdue,
    "Failed": lambda tally: tally.failed,
    "Undecided": lambda tally: tally.undecided,
}
_COSTS: dict[str, Callable[[Cell], str]] = {
    "Wait p50": lambda cell: seconds(cell.tally.time("wait", 50)),
    "Wait p99": lambda cell: seconds(cell.tally.time("wait", 99)),
    "Notice p50": lambda cell: seconds(cell.tally.notice(50)),
    "Notice p99": lambda cell: seconds(cell.tally.notice(99)),
    "Progress seen": lambda cell: percent(cell.tally.progress_seen),
    "Requests per operation": lambda cell: number(cell.requests_per_operation),
    "Connections per operation": lambda cell: number(cell.connections_per_operation),
    "Data per operation": lambda cell: kilobytes(cell.bytes_per_operation),
    "Energy per operation (model)": lambda cell: joules(cell.joules_per_operation),
    "Peak requests a second": lambda cell: cell.spread("peak_rps", number),
    "Peak connections": lambda cell: cell.spread("peak_connections", number),
    "Storm rate": lambda cell: cell.spread("storm_rate", number),
    "Overload": lambda cell: (
        cell.spread("overload_s", lambda time: f"{number(time)} s")
        if cell.runs[0].start.capacity
        else NOT_APPLICABLE
    ),
    "Recovery": lambda cell: cell.spread("recovery_s", seconds),
}


@dataclass(frozen=True)
class Count:
    text: str
    bound: str
    alarming: bool


def count_headings(grid: Grid) -> list[str]:
    cells = grid.plain_cells
    headings = (name for name in _COUNTS if any(_applies(name, cell) for cell in cells))
    rare = ("Overdue", "Failed")
    return [n for n in headings if n not in rare or any(_COUNTS[n](c.tally) for c in cells)]


def counts(cell: Cell, headings: list[str]) -> Iterator[tuple[str, list[Count]]]:
    """Rows, each with the operations that it is limited to, if any."""
    yield "", [_count(cell, cell.tally, heading) for heading in headings]
    if (exposed := cell.tally.exposed) and 0 < exposed.size < cell.tally.size:
        yield "exposed", [_count(cell, exposed, heading) for heading in headings]
    if cell.kinds_differ:
        for kind, tally in cell.by_kind.items():
            yield kind, [_count(cell, tally, heading) for heading in headings]


def cost_headings(rows: dict[str, list[Cell]]) -> list[str]:
    cells = [cell for row in rows.values() for cell in row]
    return [name for name, cost in _COSTS.items() if any(cost(c) != NOT_APPLICABLE for c in cells)]


def costs(cell: Cell, headings: list[str]) -> list[str]:
    return [_COSTS[heading](cell) for heading in headings]


def metric_headings(grid: Grid) -> dict[str, str]:
    runs = [run for cell in grid.plain_cells for run in cell.runs]
    names = (name for name in METRICS if any(run.metrics[name] is not None for run in runs))
    return {name: f"{name} (model)" if METRICS[name].model else name for name in names}


def metrics(run: Run, names: dict[str, str]) -> Iterator[tuple[str, list[str]]]:
    yield "all", _metrics(run.metrics, names)
    if len(run.metrics_by_kind) > 1:
        yield from ((kind, _metrics(found, names)) for kind, found in run.metrics_by_kind.items())


def _metrics(found: Metrics, names: dict[str, str]) -> list[str]:
    words = {"count": number, "number": number, "seconds": seconds, "share": percent}
    return [words[METRICS[name].unit.kind](found[name]) for name in names]


def _applies(heading: str, cell: Cell) -> bool:
    start = cell.runs[0].start
    return {"Garbled": start.two_way, "Uncompensated": start.steps > 1}.get(heading, True)


def _count(cell: Cell, tally: Tally, heading: str) -> Count:
    count = _COUNTS[heading](tally)
    if heading == "Undecided":
        return Count(f"{count:,}", "", count > 0)
    if not _applies(heading, cell):
        return Count(NOT_APPLICABLE, "", False)
    # Undecided operations could still fall either way, so a bound would promise too much.
    open_ones = tally.undecided if heading == "Overdue" else tally.outcomes["undecided"]
    bounded = cell.standing != "unclear" and not open_ones
    text = f"{count:,} of {tally.size:,}"
    return Count(
        text, bound(count, tally.size) if bounded else "", heading != "Shown" and count > 0
    )
