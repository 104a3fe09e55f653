"""What the runs assumed."""

from collections import Counter, defaultdict

from chaoslab_reports.cell import Cell
from chaoslab_reports.grid import Grid
from chaoslab_reports.wording import listed


def assumptions(row: list[Cell]) -> list[tuple[str, str]]:
    """The scenario's own, and those that every history states, unless it has said them."""
    start = row[0].runs[0].start
    kinds = Counter(start.devices)
    stated = list(dict.fromkeys(pair for cell in row for pair in cell.runs[0].start.assumptions))
    always = {
        "Devices": listed(f"{count:,} {kind}" for kind, count in sorted(kinds.items())) or "none",
        "Duration": f"{start.duration:,g} s",
        "Patience": f"{start.patience:,g} s",
    }
    labels = {label.lower() for label, _ in stated}
    return [pair for pair in always.items() if pair[0].lower() not in labels] + stated


def faults(row: list[Cell]) -> list[str]:
    enactors = defaultdict[int, set[str]](set)
    for window in (w for cell in row for run in cell.runs for w in run.fault_windows):
        enactors[window.began.fault].add(window.began.enacted_by)
    return [
        f"{fault} (enacted by {listed(sorted(enactors[index]))})"
        if enactors[index]
        else f"{fault} (never took hold)"
        for index, fault in enumerate(row[0].runs[0].start.faults)
    ]


def descriptions(grid: Grid, strategy: str) -> list[str]:
    """Several, if scenarios define the name differently."""
    scenarios = defaultdict[str, list[str]](list)
    for cell in grid.cells:
        if cell.strategy == strategy:
            scenarios[cell.runs[0].start.strategy_description].append(cell.scenario)
    if len(scenarios) == 1:
        return list(scenarios)
    return [f"In {listed(where)}: {text}" for text, where in scenarios.items()]
