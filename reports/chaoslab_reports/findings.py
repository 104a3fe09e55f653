"""What the runs say, in plain sentences. A cell that is unclear supports none of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from chaoslab_reports.cell import Cell
from chaoslab_reports.confidence import bound
from chaoslab_reports.grid import Grid
from chaoslab_reports.wording import counted, kilobytes, listed, number, percent, seconds

HELD_UP = "Held up means that every result was shown and no job ran twice."
FORCED = "Faults are forced, so the results say what happens if, not how often."

SLOW_FROM_S = 5.0


def headline(grid: Grid) -> str:
    if not grid.cells:
        return "No run finished"
    if all(cell.standing == "unclear" for cell in grid.cells):
        return "The results are too unclear to say what held up"
    clean, complete = _clean(grid)
    where = "in " + next(iter(grid.rows))
    if len(grid.rows) > 1:
        where = "in both scenarios" if len(grid.rows) == 2 else f"in all {len(grid.rows)} scenarios"
    if len(complete) > 1:
        return f"{listed(complete, 5)} tie on outcomes: each held up {where}"
    if complete:
        return f"{complete[0]} held up {where}"
    if clean:
        return f"{listed(clean, 5)} held up where tried, but no strategy was seen to {where}"
    harmed = {cell.strategy for cell in grid.cells if cell.standing == "went wrong"}
    if len(harmed) < len(grid.strategies):
        return f"No strategy was seen to hold up {where}"
    who = grid.strategies[0] if len(harmed) == 1 else "Every strategy"
    return f"{who} went wrong {where if len(grid.rows) == 1 else 'in at least one scenario'}"


def outcomes(grid: Grid) -> Iterator[str]:
    """All that the headline leaves out about who held up where."""
    clean, complete = _clean(grid)
    for strategy in grid.strategies:
        cells = [cell for cell in grid.cells if cell.strategy == strategy]
        wrong = [_harm(cell) for cell in cells if cell.standing == "went wrong"]
        held = [cell.scenario for cell in cells if cell.standing == "held up"]
        if wrong:
            rest = f" It held up in {listed(held, 5)}." if held else ""
            yield f"{strategy} went wrong in {listed(wrong, 5)}.{rest}"
        elif held and strategy not in clean:
            yield f"{strategy} held up in {listed(held, 5)}."
    partial = [
        f"{name} in {listed((c.scenario for c in grid.cells if c.strategy == name), 4)}"
        for name in clean
        if name not in complete
    ]
    if partial:
        yield f"Held up, but not run in every scenario: {'; '.join(partial)}."
    if unclear := [cell for cell in grid.cells if cell.standing == "unclear"]:
        names = listed((f"{cell.strategy} in {cell.scenario}" for cell in unclear), 5)
        yield f"No claim is made for {names}: a run was inconclusive, or left operations undecided."


def costs(grid: Grid) -> Iterator[str]:
    """What holding up cost. To go wrong cheaply is no merit, so those cells are left out."""
    rows = [[cell for cell in row if cell.standing == "held up"] for row in grid.rows.values()]
    rows = [row for row in rows if row]
    if not rows:
        return
    plain = min(rows, key=lambda row: bool(row[0].runs[0].start.faults))
    yield f"In {plain[0].scenario}, an operation took {_each(plain, _price)}."
    # Under an outage the notice is mostly the outage itself; recovery is what differs.
    slowest = max(rows, key=lambda row: 0 if row[0].was_cut_off else _worst_notice(row))
    if not slowest[0].was_cut_off and _worst_notice(slowest) >= SLOW_FROM_S:
        times = _each(slowest, lambda cell: seconds(cell.tally.notice(99)))
        yield f"In {slowest[0].scenario}, 99% of results reached the screen within {times}."
    for row in rows:
        yield from _side_effects(grid, row)


def not_never(grid: Grid) -> str:
    sizes = [cell.tally.size for cell in grid.cells if cell.standing == "held up"]
    if not sizes:
        return ""
    return (
        f'No harm in {counted(min(sizes), "operation")} is not "never": it '
        f"allows a true rate of {bound(0, min(sizes))} (95% bound)."
    )


def _side_effects(grid: Grid, row: list[Cell]) -> Iterator[str]:
    where = f"In {row[0].scenario},"
    if blind := [cell for cell in row if grid.progress_collapsed(cell)]:
        rest = _against([cell for cell in row if cell not in blind], _progress)
        yield f"{where} progress seen in time collapsed to {_each(blind, _progress)}{rest}."
    if storms := [cell for cell in row if cell.stormed]:
        rest = _against([cell for cell in row if cell not in storms], _storm)
        yield (
            f"{where} the fault set off a storm: requests per waiting device per minute "
            f"were {_each(storms, _storm)}{rest}."
        )
    if over := [cell for cell in row if any(cell.per_seed("overload_s"))]:
        times = _each(over, lambda cell: cell.spread("overload_s", lambda s: f"{number(s)} s"))
        yield f"{where} the gateway was over capacity for {times}."
    if recovered := [cell for cell in row if cell.was_cut_off and cell.per_seed("recovery_s")]:
        times = _each(recovered, lambda cell: cell.spread("recovery_s", seconds))
        yield f"{where} recovery after the last fault took {times}."


def _clean(grid: Grid) -> tuple[list[str], list[str]]:
    """The strategies that held up wherever they ran, and those of them that ran everywhere."""
    standings = defaultdict[str, list[str]](list)
    for cell in grid.cells:
        standings[cell.strategy].append(cell.standing)
    clean = [name for name in grid.strategies if set(standings[name]) == {"held up"}]
    return clean, [name for name in clean if len(standings[name]) == len(grid.rows)]


def _each(cells: Iterable[Cell], worded: Callable[[Cell], str]) -> str:
    """Strategies that read alike are named together."""
    alike = defaultdict[str, list[str]](list)
    for cell in cells:
        alike[worded(cell)].append(cell.strategy)
    return ", ".join(f"{figure} ({listed(names)})" for figure, names in alike.items())


def _against(cells: list[Cell], worded: Callable[[Cell], str]) -> str:
    return f", against {_each(cells, worded)}" if cells else ""


def _harm(cell: Cell) -> str:
    notes = cell.findings()
    if cell.harmed_only_on:
        notes.append(f"all on {cell.harmed_only_on}")
    return f"{cell.scenario} ({', '.join(notes)})"


def _worst_notice(row: list[Cell]) -> float:
    return max(cell.tally.notice(99) or 0 for cell in row)


def _price(cell: Cell) -> str:
    count, size = number(cell.requests_per_operation), cell.bytes_per_operation
    requests = "1 request" if count == "1" else f"{count} requests"
    return f"{requests} and {kilobytes(size)}" if size else requests


def _progress(cell: Cell) -> str:
    return percent(cell.tally.progress_seen)


def _storm(cell: Cell) -> str:
    return cell.spread("storm_rate", number)
