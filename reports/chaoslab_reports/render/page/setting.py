"""What the runs assumed."""

from collections import Counter, defaultdict

from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.analysis.sweeps.sweep import Sweep
from chaoslab_reports.wording import between, listed

_VARIES = "varies with the sweep; at the first point: "


def stated(grid: Grid, scenario: str) -> list[tuple[str, list[str]]]:
    """Each label with its values, the timed faults first."""
    if scenario in grid.sweeps:
        return _stated_throughout(grid.sweeps[scenario])
    return list(_stated(grid.rows[scenario]).items())


def _stated(row: list[Cell]) -> dict[str, list[str]]:
    found = {"Timed faults": faults(row) or ["none"]}
    for label, value in assumptions(row):
        found.setdefault(label, []).append(value)
    return found


def _stated_throughout(sweep: Sweep) -> list[tuple[str, list[str]]]:
    each = [_stated(list(row.values())) for row in sweep.points.values()]
    found = []
    for label in dict.fromkeys(label for point in each for label in point):
        first, *rest = values = each[0].get(label, ["none"])
        varies = any(point.get(label) != values for point in each)
        found.append((label, [_VARIES * varies + first, *rest]))
    return found


def assumptions(row: list[Cell]) -> list[tuple[str, str]]:
    """The scenario's own, and those that every history states, unless it has said them."""
    start = row[0].runs[0].start
    kinds = Counter(start.devices)
    given = list(dict.fromkeys(pair for cell in row for pair in cell.runs[0].start.assumptions))
    always = {
        "Devices": listed(f"{count:,} {kind}" for kind, count in sorted(kinds.items())) or "none",
        "Duration": f"{start.duration:,g} s",
        "Patience": f"{start.patience:,g} s",
    }
    labels = {label.lower() for label, _ in given}
    return [pair for pair in always.items() if pair[0].lower() not in labels] + given


def faults(row: list[Cell]) -> list[str]:
    enactors = defaultdict[int, set[str]](set)
    for window in (w for cell in row for run in cell.runs for w in run.fault_windows):
        enactors[window.began.fault].add(window.began.enacted_by)
    return [
        f"{fault} (enacted by {listed(sorted(enactors[index]))}{_effect(row, index)})"
        if enactors[index]
        else f"{fault} (never took hold)"
        for index, fault in enumerate(row[0].runs[0].start.faults)
    ]


def _effect(row: list[Cell], fault: int) -> str:
    effects = (
        effect for cell in row for run in cell.runs for effect in run.fault_effects[fault:][:1]
    )
    counts = sorted(effect.exposed for effect in effects if effect.exposed is not None)
    return f"; operations exposed in a run: {between([f'{n:,}' for n in counts])}" if counts else ""


def descriptions(grid: Grid, strategy: str) -> list[str]:
    """Several, if scenarios define the name differently."""
    scenarios = defaultdict[str, list[str]](list)
    for cell in grid.cells:
        if cell.strategy == strategy:
            first, *others = dict.fromkeys(run.start.strategy_description for run in cell.runs)
            scenarios[_VARIES * bool(others) + first].append(cell.scenario)
    if len(scenarios) == 1:
        return list(scenarios)
    return [f"In {listed(where)}: {text}" for text, where in scenarios.items()]
