"""Axes with a row for each label. The label sits above its row, so that the chart stays narrow."""

from collections.abc import Sequence
from itertools import pairwise

from matplotlib.axes import Axes

from chaoslab_reports.render.charts.figure import INK, MARGIN, Sheet, leading, wrap

_LEFT, _MARK = 2 * MARGIN, 0.2


def labelled_rows(sheet: Sheet, labels: Sequence[tuple[str, str]]) -> tuple[Axes, list[float]]:
    """Takes each row's text and colour. Gives the axes, and the y at which to draw each row."""
    top, height, rows, edges = sheet.y, 0.0, [], [0.0]
    for text, colour in labels:
        lines = wrap(text, sheet.width - 2 * _LEFT - 0.1)
        sheet.write(lines, _LEFT + 0.05, top + height + 0.03, colour=colour)
        height += len(lines) * leading() + _MARK
        rows.append(height - _MARK * 0.45)
        edges.append(height)
    axes = sheet.axes(height, left=_LEFT)
    axes.set(ylim=(height, 0), yticks=[])
    axes.spines["left"].set_visible(False)
    for start, end in list(pairwise(edges))[::2]:
        axes.axhspan(start, end, color=INK, alpha=0.05, linewidth=0, zorder=0.1)
    sheet.y += 0.42
    return axes, rows
