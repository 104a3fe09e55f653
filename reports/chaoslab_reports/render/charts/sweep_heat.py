"""A sweep of two keys as a heat map for each strategy, with every value and interval written."""

import math
from typing import NamedTuple

from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_hex
from matplotlib.font_manager import FontProperties

from chaoslab_reports.analysis.sweeps.quantities import band, worded
from chaoslab_reports.analysis.sweeps.sweep import Reading, Sweep
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.render.charts.figure import (
    ALARM,
    INK,
    MARGIN,
    MUTED,
    Sheet,
    leading,
    measure,
    wrap,
)
from chaoslab_reports.render.charts.scales import Ruler
from chaoslab_reports.render.tiles import LOOKS
from chaoslab_reports.wording import NOT_APPLICABLE

_ROW, _LABEL, _VALUE_SIZE, _BAND_SIZE = 0.36, 1.2, 8.5, 7.0
_FEW_COLUMNS = 6


class _Text(NamedTuple):
    text: str
    x: float  # of its centre
    baseline: float
    size: float
    ink: str


class _Texts(Artist):
    """Thousands of short lines. As Text artists, laying them out would take most of a minute."""

    def __init__(self, texts: list[_Text]) -> None:
        super().__init__()
        self.set_zorder(3)
        self._texts = texts
        self._fonts = {size: FontProperties(size=size) for size in (_VALUE_SIZE, _BAND_SIZE)}

    def draw(self, renderer: RendererBase) -> None:
        starts = [(t.x - measure(t.text, t.size) / 2, t.baseline) for t in self._texts]
        height, context = renderer.get_canvas_width_height()[1], renderer.new_gc()
        for text, (x, y) in zip(self._texts, self.get_transform().transform(starts), strict=True):
            context.set_foreground(text.ink)
            y = height - y if renderer.flipy() else y
            renderer.draw_text(context, x, y, text.text, self._fonts[text.size], 0)
        context.restore()


def heat_width(sweep: Sweep, metric: str) -> float:
    columns = len(sweep.axes[_across(sweep)].labels)
    return max(5.2, 2 * MARGIN + _label_width(sweep) + columns * _least_column(sweep, metric))


def draw_heat(sheet: Sheet, sweep: Sweep, ruler: Ruler) -> None:
    readings, across = sweep.readings[ruler.metric], _across(sweep)
    columns, rows = sweep.axes[across], sweep.axes[1 - across]
    left = MARGIN + _label_width(sweep)
    width = (sheet.width - MARGIN - left) / len(columns.labels)
    texts: list[_Text] = []
    boxes, fills = [], []
    for name in sweep.strategies:
        sheet.paragraph(name, size=10, bold=True)
        sheet.paragraph(f"Across: {columns.key}. Down: {rows.key}.", size=8.5, colour=MUTED)
        heads = [wrap(label, width - 0.04, _VALUE_SIZE) for label in columns.labels]
        for index, lines in enumerate(heads):
            texts += _centred(lines, left + (index + 0.5) * width, sheet.y)
        sheet.y += max(map(len, heads)) * leading(_VALUE_SIZE) + 0.03
        for row in rows.labels:
            lines = wrap(row, _LABEL, _VALUE_SIZE)
            texts += _centred(lines, (MARGIN + left) / 2, sheet.y + 0.09)
            top, sheet.y = sheet.y, sheet.y + _ROW + (len(lines) - 1) * leading(_VALUE_SIZE)
            for index, column in enumerate(columns.labels):
                reading = readings.get((row, column) if across else (column, row), {}).get(name)
                x, (fill, ink) = left + index * width, _colours(reading, ruler)
                boxes.append([(x, top), (x + width, top), (x + width, sheet.y), (x, sheet.y)])
                fills.append(fill)
                value, interval = _words(reading, ruler.metric)
                texts.append(_Text(value, x + width / 2, top + 0.16, _VALUE_SIZE, ink))
                texts.append(_Text(interval, x + width / 2, top + 0.29, _BAND_SIZE, ink))
        sheet.y += 0.14
    written = _Texts([text for text in texts if text.text])
    for artist in (PolyCollection(boxes, facecolors=fills, edgecolors="white"), written):
        artist.set_transform(sheet.inches)
        sheet.figure.add_artist(artist)
    sheet.paragraph(_key(sweep, ruler), size=8.5, colour=MUTED)


def _across(sweep: Sweep) -> int:
    """The first key, unless that would make the map needlessly wide."""
    first, second = (len(axis.labels) for axis in sweep.axes)
    return int(first > max(second, _FEW_COLUMNS))


def _label_width(sweep: Sweep) -> float:
    labels = sweep.axes[1 - _across(sweep)].labels
    return min(_LABEL, max(measure(label, _VALUE_SIZE) for label in labels)) + 0.15


def _least_column(sweep: Sweep, metric: str) -> float:
    words = (
        _words(each, metric) for row in sweep.readings[metric].values() for each in row.values()
    )
    return 0.1 + max(max(measure(a, _VALUE_SIZE), measure(b, _BAND_SIZE), 0.4) for a, b in words)


def _centred(lines: list[str], x: float, top: float) -> list[_Text]:
    step = leading(_VALUE_SIZE)
    return [
        _Text(line, x, top + (n + 0.78) * step, _VALUE_SIZE, INK) for n, line in enumerate(lines)
    ]


def _words(reading: Reading | None, metric: str) -> tuple[str, str]:
    if reading is None:
        return NOT_APPLICABLE, ""
    marks = f"{LOOKS['bad'].mark} " * reading.went_wrong + "? " * reading.inconclusive
    interval = band(metric, reading.estimate) if reading.estimate.has_band else ""
    return marks + worded(metric, reading.estimate.value), interval


def _colours(reading: Reading | None, ruler: Ruler) -> tuple[str, str]:
    if reading is None:
        return "white", MUTED
    if reading.inconclusive:
        return LOOKS["unclear"].fill, LOOKS["unclear"].ink
    if reading.estimate.value == math.inf:
        return ALARM, "white"
    depth = ruler.position(reading.estimate.value)
    depth = 1 - depth if METRICS[ruler.metric].higher_is_better else depth
    return to_hex(colormaps["Blues"](0.06 + 0.9 * depth)), "white" if depth > 0.62 else "black"


def _key(sweep: Sweep, ruler: Ruler) -> str:
    readings = [each for row in sweep.readings[ruler.metric].values() for each in row.values()]
    darker = "lower" if METRICS[ruler.metric].higher_is_better else "higher"
    notes = {
        f"Darker is {darker}, on one {'log ' * ruler.is_log}scale for all strategies.": True,
        "Under each value is its interval.": any(each.estimate.has_band for each in readings),
        f"{LOOKS['bad'].mark}: the strategy went wrong there.": any(e.went_wrong for e in readings),
        f"{NOT_APPLICABLE}: no value.": len(readings) < len(sweep.points) * len(sweep.strategies),
        "? on grey: inconclusive.": any(each.inconclusive for each in readings),
        '"Never" is not by the end of the run.': any(
            e.estimate.value == math.inf for e in readings
        ),
    }
    return " ".join(note for note, applies in notes.items() if applies)
