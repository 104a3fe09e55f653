"""What does each transport cost, calm and under the faults?"""

from chaoslab_reports.render.charts.figure import ALARM, INK, MUTED, Sheet
from chaoslab_reports.render.charts.styles import pens_for
from chaoslab_reports.render.document import Chart
from chaoslab_reports.safeguards import findings, notes
from chaoslab_reports.safeguards.costs import HEADINGS, Costs, amount
from chaoslab_reports.safeguards.grid import SafeguardGrid
from chaoslab_reports.wording import interrupted

_BAR = 0.38


def cost_chart(grid: SafeguardGrid) -> Chart:
    costs, pens = Costs(grid), pens_for(list(grid.full_grid))
    subtitle = f"{costs.caption} Solid bars are calm, and pale ones under faults."
    sheet = Sheet(findings.cost_headline(costs), subtitle, width=6.5, size=12)
    if grid.unfinished:
        sheet.paragraph(interrupted(grid.unfinished), bold=True, colour=ALARM)
    for metric, heading in HEADINGS.items():
        sheet.paragraph(heading, bold=True)
        axes = sheet.axes(0.32 * len(grid.transports), left=1.0)
        for row, (name, cost) in enumerate(
            zip(grid.transports, costs.by_metric[metric], strict=True)
        ):
            for value, shift, alpha in ((cost.calm, -0.5, 1.0), (cost.under_faults, 0.5, 0.4)):
                bar = axes.barh(
                    row + shift * _BAR, value or 0, _BAR, color=pens[name].colour, alpha=alpha
                )
                axes.bar_label(bar, [amount(value)], padding=3, size=8, color=INK)
        axes.set_yticks(range(len(grid.transports)), grid.transports, color=INK)
        axes.set_ylim(len(grid.transports) - 0.5, -0.5)
        axes.margins(x=0.1)
        # Every bar carries its value, so a scale would add nothing.
        axes.set_xticks([])
        axes.spines["bottom"].set_visible(False)
        sheet.y += 0.12
    sheet.paragraph(notes.provenance(grid), colour=MUTED, size=8.5)
    return sheet.finish()
