"""The outcomes chart: who did harm in each scenario, and how soon did the rest show results?

It opens the page, so it is narrow enough for a phone, and it must tell the story alone.
"""

import math
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

from chaoslab_reports.analysis import findings as analysis
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.stacks import ran_on
from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.render.charts.canvas import MARGIN, Canvas, house_style
from chaoslab_reports.render.charts.styles import ALARM, MUTED, Font, Style
from chaoslab_reports.render.document import LOOKS, Chart, Tone
from chaoslab_reports.render.sentences import findings
from chaoslab_reports.render.sentences.verdict import interrupted
from chaoslab_reports.wording import counted, percent, seconds

_TITLE = "Harm, and time until 99% of results are on screen"
_WIDTH, _MOST_NAMES, _GAP, _PAD, _BAR = 5.0, 1.9, 0.035, 0.05, 0.06
_MOST_ROWS, _MOST_COLUMNS = 12, 4
_TEXT, _NOTE = Font(8.5, most_lines=4), Font(7.5, MUTED)
_KEY: dict[Tone, str] = {
    "good": "best, or a tie",
    "costly": "significantly worse",
    "bad": "harm",
    "unclear": "unclear",
}


class _Cell(NamedTuple):
    """One strategy in one scenario. One that did no clear harm has a time, which is its bar."""

    tone: Tone
    lines: list[str]
    time: float | None = None


@house_style()
def outcomes_chart(matrix: ResultMatrix, styles: dict[str, Style], unfinished: int) -> Chart | None:
    """Strategies go across if several met every scenario. Otherwise each result has a row."""
    results = [each for each in matrix.plain_results if each.tally.size]
    if not results:
        return None
    cells = {
        each: cell for row in matrix.plain.values() for each, cell in _cells(matrix, row).items()
    }
    columns = matrix.compared[:_MOST_COLUMNS] if len(matrix.plain) > 1 else []
    made_on = {name: matrix.made_on(row) for name, row in matrix.plain.items()}
    usual = mode(made_on.values())
    titles = {
        name: row[0].title if made_on[name] == usual else matrix.labelled(name, row)
        for name, row in matrix.plain.items()
    }
    rows: list[tuple[str, list[StrategyResult]]]
    if len(columns) > 1:
        rows = [
            (
                titles[row[0].scenario],
                [each for name in columns for each in row if each.strategy == name],
            )
            for row in matrix.plain.values()
        ]
    else:
        several = len(matrix.plain) > 1
        rows = [(each.label + f" in {titles[each.scenario]}" * several, [each]) for each in results]
    telling = sorted(rows, key=lambda row: not any(cells[each].tone == "bad" for each in row[1]))
    left_out = len(rows) - len(rows := [row for row in rows if row in telling[:_MOST_ROWS]])

    canvas = Canvas(_TITLE, "", _WIDTH)
    canvas.y -= 0.1
    if unfinished:
        canvas.paragraph(interrupted(unfinished), Font(8.5, ALARM, bold=True))
    widest = max(_TEXT.measure(title) for title, _ in rows) + 2 * _PAD
    across = len(rows[0][1])
    left = MARGIN + min(widest, _MOST_NAMES if across < _MOST_COLUMNS else 1.1)
    width = (_WIDTH - MARGIN - left + _GAP) / across
    lefts = [left + index * width for index in range(across)]
    if len(columns) > 1:
        named = [(matrix.labels[name], styles[name]) for name in columns]
        _headings(canvas, dict(zip(lefts, named, strict=True)), width - _GAP)
    drawn = [cells[each] for _, row in rows for each in row]
    longest = max((cell.time for cell in drawn if cell.time is not None), default=0) or 1
    for title, row in rows:
        placed = {x: cells[each] for x, each in zip(lefts, row, strict=True)}
        _row(canvas, title, placed, width - _GAP, longest)
    _key(canvas, drawn)
    shown = [each for _, row in rows for each in row]
    notes = [
        "Times run from the job's end.",
        "*: from the outage's end." * any("*" in cell.lines[0] for cell in drawn),
        f"{counted(left_out, 'more row')} in the report's table." * bool(left_out),
        findings.who_is_who(matrix),
        ran_on([each.start for each in shown]),
        findings.FORCED,
        findings.provenance(matrix),
    ]
    canvas.paragraph(" ".join(filter(None, notes)), _NOTE)
    return canvas.finish()


def _cells(matrix: ResultMatrix, row: Sequence[StrategyResult]) -> dict[StrategyResult, _Cell]:
    metric = analysis.delay_metric(row)
    gap = analysis.difference(row, metric)

    def cell(result: StrategyResult) -> _Cell:
        if result.did_harm:
            counts = findings.harm_counts(result.tally) | {"undecided": result.tally.undecided}
            shares = [(name, count) for name, count in counts.items() if count]
            return _Cell("bad", [f"{percent(n / result.tally.size)} {name}" for name, n in shares])
        if result.unclear:
            return _Cell("unclear", ["inconclusive" if result.inconclusive else "undecided"])
        time = next(iter(result.figures(metric)), None)
        lines = [seconds(time) + "*" * (metric == "recovery_s")]
        if collapsed := matrix.progress_collapsed(result):
            lines.append("little progress" if result.tally.progress_seen else "no progress")
        slower = collapsed or (gap is not None and result in gap.behind)
        return _Cell("costly" if slower else "good", lines, None if time == math.inf else time)

    return {result: cell(result) for result in row}


def _headings(canvas: Canvas, strategies: dict[float, tuple[str, Style]], width: float) -> None:
    font = _TEXT._replace(bold=True)
    heights = [canvas.write(text, x, canvas.y, font, width) for x, (text, _) in strategies.items()]
    canvas.y += max(heights) + 0.01
    for x, (_, style) in strategies.items():
        canvas.box(x, width, _GAP, style.colour)
    canvas.y += 2 * _GAP


def _row(
    canvas: Canvas, title: str, cells: dict[float, _Cell], width: float, longest: float
) -> None:
    """Draws cells, each at its x, after a title."""
    top, room = canvas.y, width - 2 * _PAD
    heights = [canvas.write(title, MARGIN, top + _PAD / 2, _TEXT, min(cells) - MARGIN - _PAD)]
    bars = {x: room * (cell.time or 0) / longest for x, cell in cells.items()}
    bars = {x: length for x, length in bars.items() if length >= _GAP}
    for x, cell in cells.items():
        font, y = _TEXT._replace(colour=LOOKS[cell.tone].ink), top + _PAD / 2
        for line in cell.lines:
            y += canvas.write(line, x + _PAD, y, font, room + _PAD / 2)
        heights.append(y - top + _BAR * (x in bars))
    height = max(heights) + _PAD
    for x, cell in cells.items():
        canvas.y = top
        canvas.box(x, width, height, LOOKS[cell.tone].fill)
        if x in bars:
            canvas.y = top + height - _PAD - _BAR
            canvas.box(x + _PAD, bars[x], _BAR, LOOKS[cell.tone].ink)
    canvas.y = top + height + _GAP


def _key(canvas: Canvas, cells: Sequence[_Cell]) -> None:
    x, canvas.y = MARGIN, canvas.y + 0.04
    for tone, text in _KEY.items():
        if any(cell.tone == tone for cell in cells):
            font = _NOTE._replace(colour=LOOKS[tone].ink)
            width = font.measure(text) + 2 * _PAD
            canvas.box(x, width, font.leading + 0.03, LOOKS[tone].fill)
            canvas.write(text, x + _PAD, canvas.y + 0.01, font)
            x += width + _GAP
    canvas.y += _NOTE.leading + 0.07
