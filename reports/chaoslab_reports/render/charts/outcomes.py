"""Which strategy held up in which scenario? This one has to tell the story alone."""

from matplotlib.patches import Rectangle

from chaoslab_reports.analysis import findings
from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.render.charts.figure import (
    INK,
    MARGIN,
    MUTED,
    Sheet,
    leading,
    measure,
    wrap,
)
from chaoslab_reports.render.document import Chart
from chaoslab_reports.render.overview import provenance
from chaoslab_reports.render.tiles import LOOKS, glossary, tile
from chaoslab_reports.wording import interrupted

_LABEL, _COLUMN, _GAP, _PAD = 2.3, 2.0, 0.06, 0.08

_Line = tuple[str, float, bool]  # text, size and whether it is bold


def outcomes_chart(grid: Grid, unfinished: int) -> Chart:
    column = max(_COLUMN, 5.0 / grid.columns)
    width = 2 * MARGIN + _LABEL + column * grid.columns
    subtitle = (
        f"Did each job run once, and did the person see how it ended? {findings.held_up(grid)}"
    )
    sheet = Sheet(findings.headline(grid), subtitle, width, size=15)
    if unfinished:
        sheet.paragraph(interrupted(unfinished), size=10, bold=True, colour=LOOKS["bad"].fill)
    _headings(sheet, grid, column)
    for scenario in grid.rows:
        _row(sheet, grid, scenario, column)
    sheet.y += 0.08
    _key(sheet, grid)
    notes = (glossary(grid), findings.not_never(grid), findings.FORCED, provenance(grid))
    sheet.paragraph(" ".join(filter(None, notes)), colour=MUTED, size=8.5)
    return sheet.finish()


def _headings(sheet: Sheet, grid: Grid, column: float) -> None:
    headings = [
        _lines(name, column, 11, True) + _lines(grid.description(name), column, 8, most=4)
        for name in grid.shared
    ]
    if 0 < len(headings) < grid.columns:
        headings.append(_lines("also compared", column, 11))
    heights = [
        _write(sheet, lines, MARGIN + _LABEL + index * column + _PAD, sheet.y, INK)
        for index, lines in enumerate(headings)
    ]
    sheet.y += max(heights, default=0) + _GAP


def _row(sheet: Sheet, grid: Grid, scenario: str, column: float) -> None:
    description = grid.rows[scenario][0].runs[0].start.description
    label = _lines(scenario, _LABEL, 11, True) + _lines(description, _LABEL, 8.5, most=4)
    least = _write(sheet, label, MARGIN, sheet.y + _PAD, INK) + 2 * _PAD
    for cells in grid.lines(scenario):
        texts = [_tile_lines(grid, cell, column) if cell else [] for cell in cells]
        height = max(least, *(sum(leading(line[1]) for line in text) + 2 * _PAD for text in texts))
        for index, (cell, text) in enumerate(zip(cells, texts, strict=True)):
            x = MARGIN + _LABEL + index * column
            if cell:
                look = LOOKS[tile(grid, cell).tone]
                _box(sheet, x, column - _GAP, height, look.fill)
                _write(sheet, text, x + _PAD, sheet.y + _PAD, look.ink)
            elif index < len(grid.shared):
                sheet.write(["not run"], x + _PAD, sheet.y + _PAD, colour=MUTED)
        sheet.y += height + _GAP
        least = 0


def _tile_lines(grid: Grid, cell: Cell, column: float) -> list[_Line]:
    said = tile(grid, cell)
    name = [] if cell.strategy in grid.shared else _lines(cell.strategy, column, 10.5, True)
    if name:
        name += _lines(cell.runs[0].start.strategy_description, column, 8, most=2)
    headline = _lines(f"{LOOKS[said.tone].mark} {said.headline}", column, 9.5, True)
    return name + headline + [line for note in said.notes for line in _lines(note, column, 9.5)]


def _key(sheet: Sheet, grid: Grid) -> None:
    x = MARGIN
    tones = {tile(grid, cell).tone for cell in grid.cells}
    for look in (look for tone, look in LOOKS.items() if tone in tones):
        text = f"{look.mark} {look.meaning}"
        _box(sheet, x, measure(text) + 2 * _PAD, 0.25, look.fill)
        sheet.write([text], x + _PAD, sheet.y + 0.04, colour=look.ink)
        x += measure(text) + 2 * _PAD + _GAP
    sheet.y += 0.33


def _lines(text: str, width: float, size: float, bold: bool = False, most: int = 99) -> list[_Line]:
    lines = wrap(text, width - _GAP - 2 * _PAD, size, bold)
    if len(lines) > most:
        lines[most - 1 :] = [f"{lines[most - 1]}\N{HORIZONTAL ELLIPSIS}"]
    return [(line, size, bold) for line in lines]


def _write(sheet: Sheet, lines: list[_Line], x: float, top: float, colour: str) -> float:
    y = top
    for text, size, bold in lines:
        y += sheet.write([text], x, y, size=size, bold=bold, colour=colour)
    return y - top


def _box(sheet: Sheet, x: float, width: float, height: float, fill: str) -> None:
    box = Rectangle((x, sheet.y), width, height, transform=sheet.inches, facecolor=fill)
    sheet.figure.add_artist(box)
