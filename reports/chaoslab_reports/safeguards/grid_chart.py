"""Which safeguard does each transport need? The answer, then the fault-by-fault evidence."""

import re

from matplotlib.patches import Rectangle

from chaoslab_reports.render.charts.figure import ALARM, MARGIN, MUTED, Sheet, leading, wrap
from chaoslab_reports.render.document import Chart
from chaoslab_reports.safeguards import findings, notes
from chaoslab_reports.safeguards.grid import SafeguardGrid
from chaoslab_reports.safeguards.labels import COLOURS, Rows, block_rows, summary_rows
from chaoslab_reports.wording import interrupted

_FAULT, _HEADING, _COLUMN, _GAP, _PAD = 1.9, 0.95, 1.62, 0.03, 0.04
_LEFT = MARGIN + _FAULT + _HEADING


def grid_chart(grid: SafeguardGrid) -> Chart:
    column = max(_COLUMN, 4.0 / len(grid.transports))
    subtitle = (
        "Each safeguard was switched off in turn, with the others on. "
        f"With all of them on, {findings.findings(grid)['all on']}"
    )
    width = _LEFT + column * len(grid.transports) + MARGIN
    sheet = Sheet(findings.headline(grid), subtitle, width, size=15)
    if grid.unfinished:
        sheet.paragraph(interrupted(grid.unfinished), size=10, bold=True, colour=ALARM)
    _headings(sheet, grid, column)
    _block(sheet, "Over all faults", "", summary_rows(grid), column)
    sheet.y += 0.15
    _headings(sheet, grid, column)
    for block in grid.blocks:
        _block(sheet, block.name, block.description, block_rows(block), column)
    for lines in (
        [*notes.legend(grid), notes.LEFT_OUT],
        [*notes.limits(grid), notes.provenance(grid)],
    ):
        sheet.paragraph(" ".join(lines), colour=MUTED, size=8.5)
    return sheet.finish()


def _headings(sheet: Sheet, grid: SafeguardGrid, column: float) -> None:
    for index, name in enumerate(grid.transports):
        sheet.write([name], _LEFT + index * column + _PAD, sheet.y, size=11, bold=True)
    sheet.y += leading(11) + _GAP


def _block(sheet: Sheet, name: str, description: str, rows: Rows, column: float) -> None:
    bottom = sheet.y + _PAD
    bottom += sheet.write(wrap(name, _FAULT, 10, True), MARGIN, bottom, size=10, bold=True)
    bottom += sheet.write(
        wrap(description, _FAULT - 0.1, 7.5), MARGIN, bottom, size=7.5, colour=MUTED
    )
    for heading, labels in rows.items():
        sheet.write([heading], MARGIN + _FAULT, sheet.y + _PAD)
        texts = [wrap(_tied(label.text), column - _GAP - 2 * _PAD, 8.5) for label in labels]
        height = max(map(len, texts)) * leading(8.5) + 2 * _PAD
        for index, (label, lines) in enumerate(zip(labels, texts, strict=True)):
            x, (fill, ink) = _LEFT + index * column, COLOURS[label.tone]
            box = Rectangle((x, sheet.y), column - _GAP, height, transform=sheet.inches, fc=fill)
            sheet.figure.add_artist(box)
            sheet.write(lines, x + _PAD, sheet.y + _PAD, size=8.5, colour=ink)
        sheet.y += height + _GAP
    sheet.y = max(sheet.y, bottom) + 0.1


def _tied(text: str) -> str:
    """A count stays on one line with its word."""
    return re.sub(r"(?<=\d) ", "\N{NO-BREAK SPACE}", text)
