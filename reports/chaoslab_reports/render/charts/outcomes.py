"""The outcomes chart: which strategy held up in which scenario? It must tell the story alone."""

from chaoslab_reports.analysis.matrix import ResultMatrix
from chaoslab_reports.analysis.results import StrategyResult
from chaoslab_reports.render.charts.canvas import (
    INK,
    MARGIN,
    MUTED,
    Canvas,
    house_style,
    leading,
    measure,
    wrap,
)
from chaoslab_reports.render.document import LOOKS, Chart
from chaoslab_reports.render.sentences import findings
from chaoslab_reports.render.sentences.scorecard import Scorecard, glossary, tile_lines, tone
from chaoslab_reports.render.sentences.verdict import interrupted

_LABEL, _COLUMN, _GAP, _PAD = 2.3, 2.0, 0.06, 0.08

_Line = tuple[str, float, bool]  # text, size and whether it is bold


@house_style()
def outcomes_chart(matrix: ResultMatrix, unfinished: int) -> Chart:
    card = Scorecard(matrix)
    column = max(_COLUMN, 5.0 / card.columns)
    width = 2 * MARGIN + _LABEL + column * card.columns
    question = "Did each job run once, and did the person see how it ended?"
    subtitle = f"{question} {findings.held_up_means(matrix)}"
    title = findings.headline(matrix)
    canvas = Canvas(title, subtitle, width, size=15)
    if unfinished:
        canvas.paragraph(interrupted(unfinished), size=10, bold=True, colour=LOOKS["bad"].fill)
    _headings(canvas, matrix, card, column)
    for scenario in matrix.rows:
        _row(canvas, matrix, card, scenario, column)
    canvas.y += 0.08
    _key(canvas, matrix)
    notes = (
        glossary(matrix),
        findings.not_never(matrix),
        findings.FORCED,
        findings.provenance(matrix),
    )
    canvas.paragraph(" ".join(filter(None, notes)), colour=MUTED, size=8.5)
    return canvas.finish()


def _headings(canvas: Canvas, matrix: ResultMatrix, card: Scorecard, column: float) -> None:
    headings = [
        _lines(name, column, 11, True) + _lines(matrix.description(name), column, 8, most=4)
        for name in card.shared
    ]
    if 0 < len(headings) < card.columns:
        headings.append(_lines("also compared", column, 11))
    heights = [
        _write(canvas, lines, MARGIN + _LABEL + index * column + _PAD, canvas.y, INK)
        for index, lines in enumerate(headings)
    ]
    canvas.y += max(heights, default=0) + _GAP


def _row(
    canvas: Canvas, matrix: ResultMatrix, card: Scorecard, scenario: str, column: float
) -> None:
    description = matrix.rows[scenario][0].start.description
    label = _lines(scenario, _LABEL, 11, True) + _lines(description, _LABEL, 8.5, most=4)
    least = _write(canvas, label, MARGIN, canvas.y + _PAD, INK) + 2 * _PAD
    for at in range(0, len(card.rows[scenario]), card.columns):
        results = card.rows[scenario][at : at + card.columns]
        texts = [_tile(matrix, card, result, column) if result else [] for result in results]
        height = max(least, *(sum(leading(line[1]) for line in text) + 2 * _PAD for text in texts))
        for index, (result, text) in enumerate(zip(results, texts, strict=True)):
            x = MARGIN + _LABEL + index * column
            if result:
                look = LOOKS[tone(matrix, result)]
                canvas.box(x, column - _GAP, height, look.fill)
                _write(canvas, text, x + _PAD, canvas.y + _PAD, look.ink)
            else:
                canvas.write(["not run"], x + _PAD, canvas.y + _PAD, colour=MUTED)
        canvas.y += height + _GAP
        least = 0


def _tile(
    matrix: ResultMatrix, card: Scorecard, result: StrategyResult, column: float
) -> list[_Line]:
    first, *notes = tile_lines(matrix, result)
    name = [] if result.strategy in card.shared else _lines(result.strategy, column, 10.5, True)
    if name:
        name += _lines(result.start.strategy_description, column, 8, most=2)
    headline = _lines(f"{LOOKS[tone(matrix, result)].mark} {first}", column, 9.5, True)
    return name + headline + [line for note in notes for line in _lines(note, column, 9.5)]


def _key(canvas: Canvas, matrix: ResultMatrix) -> None:
    x = MARGIN
    tones = {tone(matrix, result) for result in matrix.results}
    for look in (look for name, look in LOOKS.items() if name in tones):
        text = f"{look.mark} {look.meaning}"
        canvas.box(x, measure(text) + 2 * _PAD, 0.25, look.fill)
        canvas.write([text], x + _PAD, canvas.y + 0.04, colour=look.ink)
        x += measure(text) + 2 * _PAD + _GAP
    canvas.y += 0.33


def _lines(text: str, width: float, size: float, bold: bool = False, most: int = 99) -> list[_Line]:
    lines = wrap(text, width - _GAP - 2 * _PAD, size, bold)
    if len(lines) > most:
        lines[most - 1 :] = [f"{lines[most - 1]}\N{HORIZONTAL ELLIPSIS}"]
    return [(line, size, bold) for line in lines]


def _write(canvas: Canvas, lines: list[_Line], x: float, top: float, colour: str) -> float:
    y = top
    for text, size, bold in lines:
        y += canvas.write([text], x, y, size=size, bold=bold, colour=colour)
    return y - top
