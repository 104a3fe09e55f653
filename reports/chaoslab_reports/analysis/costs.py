"""What holding up cost, in plain sentences.

To go wrong cheaply is no merit, so only cells that held up are compared.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.wording import (
    NOT_APPLICABLE,
    joules,
    kilobytes,
    listed,
    number,
    percent,
    requests,
    seconds,
)

SLOW_FROM_S = 5.0

_Worded = Callable[[Cell], str]

_MORE_PRICES: dict[str, _Worded] = {
    "the median wait from tap to result was": lambda cell: seconds(cell.tally.time("wait", 50)),
    "connections per operation came to": lambda cell: number(cell.connections_per_operation),
    "modelled radio energy per operation was": lambda cell: joules(cell.joules_per_operation),
}


def costs(grid: Grid) -> Iterator[str]:
    rows = [[cell for cell in row if cell.standing == "held up"] for row in grid.plain.values()]
    rows = [row for row in rows if row]
    if not rows:
        return
    plain = min(rows, key=partial(_trouble, grid))
    yield f"In {plain[0].scenario}, an operation took {_each(plain, _price)}."
    for what, worded in _MORE_PRICES.items():
        if known := [cell for cell in plain if NOT_APPLICABLE not in worded(cell)]:
            yield f"In {plain[0].scenario}, {what} {_each(known, worded)}."
    # Under an outage the notice is mostly the outage itself; recovery is what differs.
    slowest = max((row for row in rows if not row[0].was_cut_off), key=_worst_notice, default=[])
    if _worst_notice(slowest) >= SLOW_FROM_S:
        times = _each(slowest, lambda cell: seconds(cell.tally.notice(99)))
        yield f"In {slowest[0].scenario}, 99% of results reached the screen within {times}."
    for row in rows:
        yield from (f"In {row[0].scenario}, {effect}." for effect in _side_effects(grid, row))


def _trouble(grid: Grid, row: list[Cell]) -> tuple[bool, bool]:
    """Least for the scenario whose prices are nearest to those of an ordinary day."""
    peers = grid.rows[row[0].scenario]
    hurt = any(cell.standing != "held up" or grid.progress_collapsed(cell) for cell in peers)
    return bool(row[0].runs[0].start.faults), hurt


def _side_effects(grid: Grid, row: list[Cell]) -> Iterator[str]:
    for way, end in (("send", "the server"), ("receive", "the screen")):
        if timed := [cell for cell in row if cell.tally.time(way, 99) is not None]:
            yield f"99% of messages reached {end} within {_each(timed, partial(_delay, way))}"
    if blind := [cell for cell in row if grid.progress_collapsed(cell)]:
        shares = _contrast(blind, row, lambda cell: percent(cell.tally.progress_seen))
        yield f"live progress collapsed: the share seen in time was {shares}"
    if storms := [cell for cell in row if cell.stormed]:
        rates = _contrast(storms, row, lambda cell: cell.spread("storm_rate", number))
        yield f"there was a storm: requests a minute from each waiting device came to {rates}"
    if over := [cell for cell in row if any(cell.per_seed("overload_s"))]:
        times = _each(over, lambda cell: cell.spread("overload_s", lambda s: f"{number(s)} s"))
        yield f"the gateway was over capacity for {times}"
    if recovered := [cell for cell in row if cell.was_cut_off and cell.per_seed("recovery_s")]:
        times = _each(recovered, lambda cell: cell.spread("recovery_s", seconds))
        yield f"recovery after the last fault took {times}"
    if repeating := [cell for cell in row if any(cell.per_seed("steps_repeated"))]:
        counts = _contrast(repeating, row, lambda c: number(sum(c.per_seed("steps_repeated"))))
        yield f"repeated steps came to {counts}"
    if cut := [cell for cell in row if cell.per_seed("takeover_s")]:
        times = _each(cut, lambda cell: cell.spread("takeover_s", seconds))
        yield f"the time to take over from a killed worker was {times}"


def _each(cells: Iterable[Cell], worded: _Worded) -> str:
    """Strategies that read alike are named together."""
    alike = defaultdict[str, list[str]](list)
    for cell in cells:
        alike[worded(cell)].append(cell.strategy)
    return "; ".join(f"{figure} with {listed(names)}" for figure, names in alike.items())


def _contrast(cells: list[Cell], row: list[Cell], worded: _Worded) -> str:
    others = _each((cell for cell in row if cell not in cells), worded)
    return _each(cells, worded) + (f", against {others}" if others else "")


def _delay(way: str, cell: Cell) -> str:
    return seconds(cell.tally.time(way, 99))


def _worst_notice(row: list[Cell]) -> float:
    return max((cell.tally.notice(99) or 0 for cell in row), default=0)


def _price(cell: Cell) -> str:
    sent, size = requests(cell.requests_per_operation), cell.bytes_per_operation
    return f"{sent} ({kilobytes(size)})" if size else sent
