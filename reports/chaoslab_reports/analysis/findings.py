"""What the runs say, in plain sentences. A cell that is unclear supports none of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.stats.confidence import bound
from chaoslab_reports.wording import listed

FORCED = "Faults are forced, so the results say what happens if, not how often."
# Beyond this many strategies, those that ran in one scenario are told of together.
_MOST_STRATEGIES = 12


def held_up(grid: Grid) -> str:
    terms = ["every result was shown", "no job ran twice"]
    if any(run.start.two_way for run in grid.runs):
        terms.append("no message was lost, repeated or out of order")
    if any(run.start.jobs_succeed for run in grid.runs):
        terms.append("no fault failed a job")
    if grid.compensates:
        terms.append("no compensation was missed")
    said = f"Held up means that {listed(terms)}{', at every point of a sweep' * bool(grid.sweeps)}."
    repeats = any(run.metrics["steps_repeated"] for run in grid.runs)
    return said + " A step that took effect again is counted apart, not as a second job." * repeats


def headline(grid: Grid) -> str:
    if not grid.cells:
        return "No run finished"
    if all(cell.standing == "unclear" for cell in grid.cells):
        return "The results are too unclear to say what held up"
    clean, complete = _clean(grid)
    where = "in " + next(iter(grid.rows))
    if len(grid.rows) > 1:
        where = "in both scenarios" if len(grid.rows) == 2 else f"in all {len(grid.rows)} scenarios"
    elif grid.sweeps:
        (sweep,) = grid.sweeps.values()
        if all(len(cell.points) == len(sweep.points) for cell in sweep.cells):
            where = f"at all {len(sweep.points):,} points of {sweep.name}"
    if complete and (unlucky := _unlucky(grid)):
        verb = "is" if len(unlucky) == 1 else "are"
        close = f"{listed(unlucky, 5)} {verb} within chance of that"
        return f"{listed(complete, 5)} held up {where}; {close}"
    if len(complete) > 1:
        return f"{listed(complete, 5)} tie on outcomes: each held up {where}"
    if complete:
        return f"{complete[0]} held up {where}"
    if len(grid.strategies) > _MOST_STRATEGIES and (record := _record(grid)):
        return record
    if clean:
        return f"{listed(clean, 5)} held up wherever tried; none is known to hold up {where}"
    harmed = {cell.strategy for cell in grid.cells if cell.standing == "went wrong"}
    if len(harmed) < len(grid.strategies):
        return f"No strategy is known to hold up {where}"
    who = grid.strategies[0] if len(harmed) == 1 else "Every strategy"
    if len(grid.rows) == 1 and grid.sweeps:
        return f"{who} went wrong at some point of {next(iter(grid.rows))}"
    return f"{who} went wrong {where if len(grid.rows) == 1 else 'in at least one scenario'}"


def outcomes(grid: Grid) -> Iterator[str]:
    """Who held up where, leaving out no strategy."""
    clean, complete = _clean(grid)
    if complete:
        leaders = complete if len(complete) > 4 else [_introduced(grid, name) for name in complete]
        yield f"{listed(leaders, 12)} showed every result, and ran no job twice."
    local = _local(grid)
    for strategy in (name for name in grid.strategies if name not in local):
        cells = [cell for cell in grid.cells if cell.strategy == strategy]
        wrong = [_harm(cell, cell.scenario) for cell in cells if cell.standing == "went wrong"]
        held = [cell.scenario for cell in cells if cell.standing == "held up"]
        if wrong:
            others = len(held) > 3 and len(held) + len(wrong) == len(grid.rows)
            where = f"the other {len(held)}" if others else listed(held, 5)
            rest = f" It held up in {where}." if held else ""
            yield f"{strategy} went wrong in {listed(wrong, 5)}.{rest}"
        elif held and strategy not in clean:
            yield f"{strategy} held up in {listed(held, 5)}."
    for scenario, row in grid.rows.items():
        own = [cell for cell in row if cell.strategy in local]
        held = [cell.strategy for cell in own if cell.standing == "held up"]
        wrong = [_harm(cell, cell.strategy) for cell in own if cell.standing == "went wrong"]
        told = ((held, "held up"), (wrong, "went wrong"))
        if parts := [f"{listed(names, 9)} {standing}" for names, standing in told if names]:
            yield f"In {scenario}, {'; '.join(parts)}."
    for cell in grid.cells:
        if peers := grid.within_chance_of(cell):
            yield (
                f"In {cell.scenario}, {cell.findings()[0]} with {cell.strategy} is within chance "
                f"of none with {listed(peers, 5)}, so it does not rank them."
            )
    partial = [
        f"{name} in {listed((c.scenario for c in grid.cells if c.strategy == name), 4)}"
        for name in clean
        if name not in complete and name not in local
    ]
    if partial:
        yield f"Held up, but not run in every scenario: {'; '.join(partial)}."
    if unclear := [cell for cell in grid.cells if cell.standing == "unclear"]:
        names = listed((f"{cell.strategy} in {cell.scenario}" for cell in unclear), 5)
        yield f"No claim is made for {names}: a run was inconclusive, or left operations undecided."


def not_never(grid: Grid) -> str:
    sizes = [cell.least_sample for cell in grid.cells if cell.standing == "held up"]
    if not sizes:
        return ""
    least = min(sizes)
    rate = f"the true rate of harm could be {bound(0, least)} (95% bound)"
    partly = any(c.least_sample == least < c.tally.size for c in grid.plain_cells)
    return f'0 of {least:,}{" exposed" * partly} is not "never": {rate}.'


def _local(grid: Grid) -> set[str]:
    if len(grid.strategies) <= _MOST_STRATEGIES or len(grid.rows) == 1:
        return set()
    return {name for name, runs in Counter(c.strategy for c in grid.cells).items() if runs == 1}


def _record(grid: Grid) -> str:
    """Of the strategy that was tried most: one that held up in its only scenario is no news."""
    name, tried = Counter(cell.strategy for cell in grid.cells).most_common(1)[0]
    standings = Counter(cell.standing for cell in grid.cells if cell.strategy == name)
    record = f"{name} held up in {standings['held up']} of the {tried} scenarios that it ran in"
    if standings["unclear"]:
        record += f", and is unclear in {standings['unclear']}"
    return record if tried > 1 else ""


def _unlucky(grid: Grid) -> list[str]:
    """The strategies that ran everywhere, and went wrong only by what may be chance."""
    excused = Counter(
        cell.strategy
        for cell in grid.cells
        if cell.standing == "held up" or grid.within_chance_of(cell)
    )
    clean, _ = _clean(grid)
    return [name for name in excused if excused[name] == len(grid.rows) and name not in clean]


def _introduced(grid: Grid, strategy: str) -> str:
    description = grid.description(strategy)
    return f"{strategy} ({description})" if description else strategy


def _clean(grid: Grid) -> tuple[list[str], list[str]]:
    """The strategies that held up wherever they ran, and those of them that ran everywhere."""
    standings = defaultdict[str, list[str]](list)
    for cell in grid.cells:
        standings[cell.strategy].append(cell.standing)
    clean = [name for name in grid.strategies if set(standings[name]) == {"held up"}]
    return clean, [name for name in clean if len(standings[name]) == len(grid.rows)]


def _harm(cell: Cell, name: str) -> str:
    notes = cell.findings()
    harmed = [kind for kind, tally in cell.by_kind.items() if tally.harmed]
    if len(harmed) == 1 and cell.kinds_differ:
        notes.append(f"only on {harmed[0]}")
    return f"{name} ({', '.join(notes)})"
