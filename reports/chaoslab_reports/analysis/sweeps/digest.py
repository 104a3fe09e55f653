"""A sweep in a few lines, however many points it has."""

from collections.abc import Iterator

from chaoslab_reports.analysis.sweeps.places import where
from chaoslab_reports.analysis.sweeps.quantities import span
from chaoslab_reports.analysis.sweeps.sweep import Sweep
from chaoslab_reports.wording import between, counted, listed


def extent(sweep: Sweep) -> str:
    axes = (
        f"{axis.key} ({between(axis.labels) if axis.amounts else listed(axis.labels, 5)})"
        for axis in sweep.axes
    )
    return f"{counted(len(sweep.points), 'point')} over {listed(axes)}"


def standings(sweep: Sweep) -> Iterator[str]:
    """Where each strategy went wrong. One sentence for all those that never did."""
    if held := [cell.strategy for cell in sweep.cells if cell.standing == "held up"]:
        yield f"{listed(held, 12)} held up at every point run."
    for name in sweep.strategies:
        cells = {point: row[name] for point, row in sweep.points.items() if name in row}
        parts = []
        if wrong := [point for point, cell in cells.items() if cell.standing == "went wrong"]:
            harms = dict.fromkeys(harm for point in wrong for harm in cells[point].tally.harms)
            parts.append(f"went wrong {where(sweep, wrong)} ({', '.join(harms)})")
        if unclear := [point for point, cell in cells.items() if cell.standing == "unclear"]:
            parts.append(f"is unclear {where(sweep, unclear)}")
        if parts:
            yield f"{name} {', and '.join(parts)}."


def ranges(sweep: Sweep, metric: str) -> dict[str, str]:
    """Each strategy's least and greatest value, over its conclusive points."""
    found = {}
    for name in sweep.strategies:
        readings = [row[name] for row in sweep.readings[metric].values() if name in row]
        values = [each.estimate.value for each in readings if not each.inconclusive]
        found[name] = span(metric, values) if values else "inconclusive" if readings else "no value"
    return found


def unmeasured(sweep: Sweep) -> str:
    metrics = [metric for metric in sweep.asked if metric not in sweep.readings]
    return f"No point gave anything to measure {listed(metrics)} on." if metrics else ""
