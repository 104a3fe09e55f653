"""The charts of `safeguards`: which safeguard each transport needs, and what each one costs."""

import re

from chaoslab_reports.analysis.safeguards import SafeguardMatrix
from chaoslab_reports.render.charts.canvas import (
    ALARM,
    INK,
    MARGIN,
    MUTED,
    Canvas,
    house_style,
    leading,
    wrap,
)
from chaoslab_reports.render.charts.styles import styles_for
from chaoslab_reports.render.document import FILLS, Chart
from chaoslab_reports.render.sentences import safeguards as said
from chaoslab_reports.render.sentences.verdict import interrupted

_FAULT, _HEADING, _COLUMN, _GAP, _PAD = 1.9, 0.95, 1.62, 0.03, 0.04
_LEFT = MARGIN + _FAULT + _HEADING
_BAR = 0.38


@house_style()
def needs_chart(matrix: SafeguardMatrix) -> Chart:
    """The answer, and then the evidence fault by fault."""
    column = max(_COLUMN, 4.0 / len(matrix.transports))
    subtitle = (
        "Each safeguard was switched off in turn, with the others on. "
        f"With all of them on, {said.all_on(matrix)}"
    )
    width = _LEFT + column * len(matrix.transports) + MARGIN
    canvas = Canvas(said.headline(matrix), subtitle, width, size=15)
    if matrix.unfinished:
        canvas.paragraph(interrupted(matrix.unfinished), size=10, bold=True, colour=ALARM)
    _headings(canvas, matrix, column)
    _block(canvas, "Over all faults", "", said.summary_rows(matrix), column)
    canvas.y += 0.15
    _headings(canvas, matrix, column)
    for fault in matrix.faults:
        _block(canvas, fault.name, fault.description, said.fault_rows(fault), column)
    for lines in (
        [*said.legend(matrix), said.LEFT_OUT],
        [said.limits(matrix), said.provenance(matrix)],
    ):
        canvas.paragraph(" ".join(lines), colour=MUTED, size=8.5)
    return canvas.finish()


def _headings(canvas: Canvas, matrix: SafeguardMatrix, column: float) -> None:
    for index, name in enumerate(matrix.transports):
        canvas.write([name], _LEFT + index * column + _PAD, canvas.y, size=11, bold=True)
    canvas.y += leading(11) + _GAP


def _block(canvas: Canvas, name: str, description: str, rows: said.CellRows, column: float) -> None:
    bottom = canvas.y + _PAD
    bottom += canvas.write(wrap(name, _FAULT, 10, True), MARGIN, bottom, size=10, bold=True)
    bottom += canvas.write(
        wrap(description, _FAULT - 0.1, 7.5), MARGIN, bottom, size=7.5, colour=MUTED
    )
    for heading, cells in rows.items():
        canvas.write([heading], MARGIN + _FAULT, canvas.y + _PAD)
        texts = [wrap(_tied(cell.text), column - _GAP - 2 * _PAD, 8.5) for cell in cells]
        height = max(map(len, texts)) * leading(8.5) + 2 * _PAD
        for index, (cell, lines) in enumerate(zip(cells, texts, strict=True)):
            x, (fill, ink) = _LEFT + index * column, FILLS[cell.tone]
            canvas.box(x, column - _GAP, height, fill)
            canvas.write(lines, x + _PAD, canvas.y + _PAD, size=8.5, colour=ink)
        canvas.y += height + _GAP
    canvas.y = max(canvas.y, bottom) + 0.1


def _tied(text: str) -> str:
    """A count stays on one line with its word."""
    return re.sub(r"(?<=\d) ", "\N{NO-BREAK SPACE}", text)


@house_style()
def cost_chart(matrix: SafeguardMatrix) -> Chart:
    styles = styles_for(list(matrix.full_grid))
    subtitle = f"{said.cost_caption(matrix)} Solid bars are calm, and pale ones under faults."
    canvas = Canvas(said.cost_headline(matrix), subtitle, width=6.5, size=12)
    if matrix.unfinished:
        canvas.paragraph(interrupted(matrix.unfinished), bold=True, colour=ALARM)
    for metric, heading in said.COST_HEADINGS.items():
        canvas.paragraph(heading, bold=True)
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
    canvas.paragraph(said.provenance(matrix), colour=MUTED, size=8.5)
    return canvas.finish()


CHARTS = {"safeguards": needs_chart, "safeguard-costs": cost_chart}  # by the name of their files
