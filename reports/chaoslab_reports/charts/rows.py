"""Axes with a row for each label. The label sits above its row, so that the chart stays narrow."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from chaoslab_reports.charts.sheet import MARGIN, Sheet, leading, wrap

_LEFT, _MARK = 2 * MARGIN, 0.2


def labelled_rows(sheet: Sheet, labels: Sequence[tuple[str, str]]) -> tuple[Axes, list[float]]:
    """Takes each row's text and colour. Gives the axes, and the y at which to draw each row."""
    top, height, rows = sheet.y, 0.04, []
    for text, colour in labels:
        lines = wrap(text, sheet.width - 2 * _LEFT - 0.1)
        sheet.write(lines, _LEFT + 0.05, top + height, colour=colour)
        height += len(lines) * leading() + _MARK
        rows.append(height - _MARK * 0.62)
    axes = sheet.axes(height, left=_LEFT)
    axes.set(ylim=(height, 0), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", linewidth=0.5)
    sheet.y += 0.42
    return axes, rows
