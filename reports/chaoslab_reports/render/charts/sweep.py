"""How does a metric change over a sweep? Chooses between lines and heat maps."""

import math

from chaoslab_reports.analysis.sweeps.finding import finding
from chaoslab_reports.analysis.sweeps.quantities import method
from chaoslab_reports.analysis.sweeps.sweep import Sweep
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import PercentileOf
from chaoslab_reports.render.charts.figure import Sheet
from chaoslab_reports.render.charts.scales import ruler_for
from chaoslab_reports.render.charts.styles import Pen
from chaoslab_reports.render.charts.sweep_heat import draw_heat, heat_width
from chaoslab_reports.render.charts.sweep_lines import draw_lines
from chaoslab_reports.render.document import Chart
from chaoslab_reports.stats.confidence import P99_BOUNDED_FROM
from chaoslab_reports.wording import between

_MOST_PANELS = 4
_MOST_COLUMNS = 20


def sweep_chart(sweep: Sweep, metric: str, pens: dict[str, Pen]) -> Chart:
    readings = (each for row in sweep.readings[metric].values() for each in row.values())
    ruler = ruler_for(metric, [each.estimate for each in readings])
    title, subtitle = finding(sweep, metric), _subtitle(sweep, metric)
    along = _axis_of_lines(sweep)
    if along is None:
        sheet = Sheet(title, subtitle, heat_width(sweep, metric))
        draw_heat(sheet, sweep, ruler)
    else:
        sheet = Sheet(title, subtitle)
        draw_lines(sheet, sweep, along, ruler, pens)
    return sheet.finish()


def _axis_of_lines(sweep: Sweep) -> int | None:
    """The one that lines run along, or None for a heat map."""
    if len(sweep.axes) == 1:
        return 0
    if not all(axis.amounts for axis in sweep.axes):
        return None
    first, second = (len(axis.labels) for axis in sweep.axes)
    if second <= _MOST_PANELS:
        return 0
    return 1 if first <= _MOST_PANELS and second > _MOST_COLUMNS else None


def _subtitle(sweep: Sweep, metric: str) -> str:
    cells = [cell for row in sweep.points.values() for cell in row.values()]
    sizes = sorted(sum(len(run.operations) for run in cell.runs) for cell in cells)
    sample = between([f"{size:,}" for size in sizes])
    notes = [
        f"{sweep.name}, {sample} operation{'s' * (sizes[-1] != 1)} a point.",
        method(metric, max(len(cell.runs) for cell in cells)),
    ]
    found = (each.estimate for row in sweep.readings[metric].values() for each in row.values())
    of = METRICS[metric].estimator
    if (
        isinstance(of, PercentileOf)
        and of.rank == 99
        and any(e.value < e.high == math.inf for e in found)
    ):
        notes.append(f"An upper bound takes about {P99_BOUNDED_FROM} devices.")
    if model := METRICS[metric].model:
        notes.append(model)
    return " ".join(notes)
