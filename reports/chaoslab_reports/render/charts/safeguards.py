"""The charts of `safeguards`: which safeguard each transport needs, and what each one costs."""

import re

from chaoslab_reports.analysis.labels import transport_label
from chaoslab_reports.analysis.safeguards import SafeguardMatrix
from chaoslab_reports.render.charts.canvas import MARGIN, Canvas, house_style
from chaoslab_reports.render.charts.styles import (
    ALARM,
    BOLD,
    FOOTNOTE,
    INK,
    Font,
    styles_for,
)
from chaoslab_reports.render.document import FILLS, Chart
from chaoslab_reports.render.sentences import chart_titles
from chaoslab_reports.render.sentences import safeguards as said
from chaoslab_reports.render.sentences.verdict import interrupted

_HEADING, _COLUMN, _GAP, _PAD = 2.5, 1.62, 0.03, 0.04
_LEFT = MARGIN + _HEADING
_BAR = 0.38


@house_style()
def needs_chart(matrix: SafeguardMatrix) -> Chart:
    """The chart of who needs which safeguard. The report has the evidence, fault by fault."""
    column = max(_COLUMN, 4.0 / len(matrix.transports))
    subtitle = (
        f"{said.headline(matrix)}. Each safeguard was switched off in turn, with the others on. "
        f"With all of them on, {said.all_on(matrix)}"
    )
    width = _LEFT + column * len(matrix.transports) + MARGIN
    canvas = Canvas("Which safeguards each transport needs", subtitle, width, size=13)
    if matrix.unfinished:
        canvas.paragraph(interrupted(matrix.unfinished), Font(10, ALARM, bold=True))
    font = Font(11, bold=True)
    for index, name in enumerate(matrix.transports):
        canvas.write(transport_label(name), _LEFT + index * column + _PAD, canvas.y, font)
    canvas.y += font.leading + _GAP
    for heading, cells in said.summary_rows(matrix).items():
        _row(canvas, heading, cells, column)
    canvas.y += 0.1
    canvas.paragraph(said.SUMMARY_KEY, FOOTNOTE)
    canvas.paragraph(f"{said.limits(matrix)} {said.provenance(matrix)}", FOOTNOTE)
    return canvas.finish()


def _row(canvas: Canvas, heading: str, cells: list[said.CellText], column: float) -> None:
    top, room = canvas.y + _PAD, column - _GAP - 2 * _PAD
    height = canvas.write(heading, MARGIN, top, width=_HEADING - 0.1) + 2 * _PAD
    for index, cell in enumerate(cells):
        x, font = _LEFT + index * column + _PAD, Font(8.5, FILLS[cell.tone][1])
        height = max(height, canvas.write(_tied(cell.text), x, top, font, room) + 2 * _PAD)
    for index, cell in enumerate(cells):
        canvas.box(_LEFT + index * column, column - _GAP, height, FILLS[cell.tone][0])
    canvas.y += height + _GAP


def _tied(text: str) -> str:
    """Ties each count to its word, so that they stay on one line."""
    return re.sub(r"(?<=\d) ", "\N{NO-BREAK SPACE}", text)


@house_style()
def cost_chart(matrix: SafeguardMatrix) -> Chart:
    styles = styles_for(list(matrix.full_grid))
    subtitle = f"{said.cost_caption(matrix)} Solid bars are calm, and pale ones under faults."
    canvas = Canvas(chart_titles.safeguard_costs(matrix), subtitle, width=6.5, size=12)
    if matrix.unfinished:
        canvas.paragraph(interrupted(matrix.unfinished), Font(colour=ALARM, bold=True))
    rows = said.cost_rows(matrix)
    for metric, heading in said.COST_HEADINGS.items():
        canvas.paragraph(heading, BOLD)
        axes = canvas.axes(0.3 * len(rows), left=1.6 if len(matrix.protocols) > 1 else 1.0)
        for row, (name, protocol) in enumerate(rows.values()):
            calm, under_faults = matrix.cost(name, protocol, metric)
            for value, shift, alpha in ((calm, -0.5, 1.0), (under_faults, 0.5, 0.4)):
                bar = axes.barh(
                    row + shift * _BAR, value or 0, _BAR, color=styles[name].colour, alpha=alpha
                )
                axes.bar_label(bar, [said.cost(metric, value)], padding=3, size=8, color=INK)
        axes.set_yticks(range(len(rows)), list(rows), color=INK)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.margins(x=0.1)
        # Every bar carries its value, so a scale would add nothing.
        axes.set_xticks([])
        axes.spines["bottom"].set_visible(False)
        canvas.y += 0.12
    canvas.paragraph(said.provenance(matrix), FOOTNOTE)
    return canvas.finish()


CHARTS = {"safeguards": needs_chart, "safeguard-costs": cost_chart}  # by the name of their files
