"""The charts of `safeguards`: which safeguard each transport needs, and what each one costs."""

import re

from chaoslab_reports.analysis.safeguards import SafeguardMatrix
from chaoslab_reports.render.charts.canvas import MARGIN, Canvas, house_style
from chaoslab_reports.render.charts.styles import (
    ALARM,
    BOLD,
    FOOTNOTE,
    INK,
    MUTED,
    Font,
    styles_for,
)
from chaoslab_reports.render.document import FILLS, Chart
from chaoslab_reports.render.sentences import chart_titles
from chaoslab_reports.render.sentences import safeguards as said
from chaoslab_reports.render.sentences.verdict import interrupted

_FAULT, _HEADING, _COLUMN, _GAP, _PAD = 1.9, 0.95, 1.62, 0.03, 0.04
_LEFT = MARGIN + _FAULT + _HEADING
_BAR = 0.38


@house_style()
def needs_chart(matrix: SafeguardMatrix) -> Chart:
    """The chart of who needs which safeguard: the answer, and then the evidence fault by fault."""
    column = max(_COLUMN, 4.0 / len(matrix.transports))
    subtitle = (
        "Each safeguard was switched off in turn, with the others on. "
        f"With all of them on, {said.all_on(matrix)}"
    )
    width = _LEFT + column * len(matrix.transports) + MARGIN
    canvas = Canvas(said.headline(matrix), subtitle, width, size=15)
    if matrix.unfinished:
        canvas.paragraph(interrupted(matrix.unfinished), Font(10, ALARM, bold=True))
    _headings(canvas, matrix, column)
    _block(canvas, "Over all faults", "", said.summary_rows(matrix), column)
    canvas.y += 0.15
    _headings(canvas, matrix, column)
    for fault in matrix.faults:
        _block(canvas, fault.name, fault.description, said.fault_rows(fault), column)
    canvas.paragraph(" ".join([*said.legend(matrix), said.LEFT_OUT]), FOOTNOTE)
    canvas.paragraph(f"{said.limits(matrix)} {said.provenance(matrix)}", FOOTNOTE)
    return canvas.finish()


def _headings(canvas: Canvas, matrix: SafeguardMatrix, column: float) -> None:
    font = Font(11, bold=True)
    for index, name in enumerate(matrix.transports):
        canvas.write(name, _LEFT + index * column + _PAD, canvas.y, font)
    canvas.y += font.leading + _GAP


def _block(canvas: Canvas, name: str, description: str, rows: said.CellRows, column: float) -> None:
    bottom = canvas.y + _PAD
    bottom += canvas.write(name, MARGIN, bottom, Font(10, bold=True), _FAULT)
    bottom += canvas.write(description, MARGIN, bottom, Font(7.5, MUTED), _FAULT - 0.1)
    for heading, cells in rows.items():
        top, height, room = canvas.y + _PAD, 0.0, column - _GAP - 2 * _PAD
        canvas.write(heading, MARGIN + _FAULT, top)
        for index, cell in enumerate(cells):
            x, font = _LEFT + index * column + _PAD, Font(8.5, FILLS[cell.tone][1])
            height = max(height, canvas.write(_tied(cell.text), x, top, font, room) + 2 * _PAD)
        for index, cell in enumerate(cells):
            canvas.box(_LEFT + index * column, column - _GAP, height, FILLS[cell.tone][0])
        canvas.y += height + _GAP
    canvas.y = max(canvas.y, bottom) + 0.1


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
    for metric, heading in said.COST_HEADINGS.items():
        canvas.paragraph(heading, BOLD)
        axes = canvas.axes(0.32 * len(matrix.transports), left=1.0)
        for row, name in enumerate(matrix.transports):
            calm, under_faults = matrix.cost(name, metric)
            for value, shift, alpha in ((calm, -0.5, 1.0), (under_faults, 0.5, 0.4)):
                bar = axes.barh(
                    row + shift * _BAR, value or 0, _BAR, color=styles[name].colour, alpha=alpha
                )
                axes.bar_label(bar, [said.cost(metric, value)], padding=3, size=8, color=INK)
        axes.set_yticks(range(len(matrix.transports)), matrix.transports, color=INK)
        axes.set_ylim(len(matrix.transports) - 0.5, -0.5)
        axes.margins(x=0.1)
        # Every bar carries its value, so a scale would add nothing.
        axes.set_xticks([])
        axes.spines["bottom"].set_visible(False)
        canvas.y += 0.12
    canvas.paragraph(said.provenance(matrix), FOOTNOTE)
    return canvas.finish()


CHARTS = {"safeguards": needs_chart, "safeguard-costs": cost_chart}  # by the name of their files
