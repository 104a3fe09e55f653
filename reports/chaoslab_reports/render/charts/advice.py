"""The charts of `advise`: one bar for each choice, on the page or on a slide."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from chaoslab_reports.render.charts.canvas import MARGIN, Canvas, PageCanvas, house_style
from chaoslab_reports.render.charts.presentation import PAGES
from chaoslab_reports.render.charts.styles import ALARM, BODY, FOOTNOTE, INK
from chaoslab_reports.render.document import Chart

_CHOSEN, _OTHER = "#0072b2", "#aab3bb"
_AXIS = 0.5  # inches, for the scale and its label


class Bar(NamedTuple):
    """A figure, which is infinite for "never", with its words and any confidence interval."""

    label: str
    value: float
    text: str
    interval: tuple[float, float] | None = None
    chosen: bool = False
    bad: bool = False


class BarChart(NamedTuple):
    """All that a chart says. The first title that fits on one line is used."""

    titles: Sequence[str]
    subtitle: str
    axis: str
    bars: Sequence[Bar]
    notes: str
    limit: float | None = None  # marked on each row, which the notes explain


@house_style()
def for_page(chart: BarChart) -> Chart:
    canvas = Canvas(chart.titles[0], chart.subtitle)
    axes, rows = canvas.labelled_rows([(bar.label, INK) for bar in chart.bars])
    _draw(axes, chart, rows, thickness=0.11, width=canvas.width - 4 * MARGIN)
    canvas.paragraph(chart.notes, FOOTNOTE)
    return canvas.finish()


@house_style()
def for_slide(chart: BarChart) -> bytes:
    """A PNG of 16:9."""
    page, count = PAGES["slide"][len(chart.bars) > 12], len(chart.bars)
    canvas = PageCanvas(page.first_to_fit(chart.titles), chart.subtitle, page)
    row = canvas.share_out(count, 0.15, 0.5, _AXIS, chart.notes)
    left = max(BODY.measure(bar.label) for bar in chart.bars) + 2 * MARGIN
    axes = canvas.axes(row * count, left=left)
    axes.set_yticks(range(count), [bar.label for bar in chart.bars], color=INK)
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(count - 0.5, -0.5)
    _draw(axes, chart, range(count), thickness=0.6, width=page.width - left - 2 * MARGIN)
    canvas.footnote(chart.notes)
    return canvas.export("png")


def _draw(
    axes: Axes, chart: BarChart, rows: Sequence[float], thickness: float, width: float
) -> None:
    ends = [bar.interval[1] if bar.interval else bar.value for bar in chart.bars]
    most = max(each for each in (*ends, chart.limit or 0, 0) if each < math.inf) or 1.0
    for_text = max(BODY.measure(bar.text) for bar in chart.bars) + 0.15
    per_inch = most / (width - for_text)
    for bar, row, end in zip(chart.bars, rows, ends, strict=True):
        text_at = end if end < math.inf else 0
        if chart.limit and 0 < chart.limit - text_at < per_inch * (BODY.measure(bar.text) + 0.1):
            text_at = chart.limit
        colour = _CHOSEN if bar.chosen else ALARM if bar.bad else _OTHER
        if bar.value < math.inf:
            axes.barh(row, bar.value, thickness, color=colour)
        if chart.limit:  # a mark on each row, since one line would strike through the labels
            reach = (row - 0.7 * thickness, row + 0.7 * thickness)
            axes.plot((chart.limit,) * 2, reach, color=INK, linewidth=1.5)
        if bar.interval:
            axes.plot(bar.interval, (row, row), color=INK, linewidth=1)
        axes.annotate(
            bar.text,
            (text_at, row),
            (4, 0),
            textcoords="offset points",
            va="center",
            color=INK if colour == _OTHER else colour,
            weight="bold" if bar.chosen else "normal",
        )
    axes.set_xlim(0, per_inch * width)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel(chart.axis)
