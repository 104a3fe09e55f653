"""A metric with its intervals: a row for each strategy, and a panel for each scenario."""

import math
from collections.abc import Iterator, Mapping

from chaoslab_reports.analysis.ranking import Ranking
from chaoslab_reports.render.charts.canvas import MARGIN, Canvas, PageCanvas
from chaoslab_reports.render.charts.scales import Scale, scale_for
from chaoslab_reports.render.charts.styles import (
    ALARM,
    BODY,
    BOLD,
    FOOTNOTE,
    INK,
    MUTED,
    RULE,
    SMALL,
    Font,
    Style,
)
from chaoslab_reports.render.document import LOOKS
from chaoslab_reports.render.sentences.sweeps import band, heading, worded

_NAMES = 2.0  # the most width for strategies' names
_LEAST_PANEL, _GAP, _NEVER = 0.85, 0.2, 0.14
_LEAST_ROW, _MOST_ROW, _AXIS = 0.27, 0.85, 0.27
_WIDE = 2.5  # a panel with room for larger figures
_STRIPE = "#f3f4f6"
_BLEED = 0.07  # of a stripe, beyond its panel


def draw_intervals(
    canvas: PageCanvas, panels: Mapping[str, Ranking], styles: Mapping[str, Style], notes: str
) -> None:
    """Fills the page. All the panels are on one scale, and wrap if one row of them is too wide."""
    metric = next(iter(panels.values())).metric.name
    found = [each.readings[name].estimate for each in panels.values() for name in each.conclusive]
    scale = scale_for(metric, found)
    labels = {name: r.label for each in panels.values() for name, r in each.results.items()}
    left = MARGIN + 0.35 + min(_NAMES, max(map(BODY.measure, labels.values())))
    room = canvas.width - MARGIN - left
    tiers = math.ceil(len(panels) / max(1, int(room / _LEAST_PANEL)))
    across = math.ceil(len(panels) / tiers)
    groups = [[*panels.items()][at : at + across] for at in range(0, len(panels), across)]
    width, never = room / across, any(each.value == math.inf for each in found)
    names = [[n for n in styles if any(n in each.results for _, each in group)] for group in groups]
    heads = [
        max(len(BOLD.wrap(title, width - 0.1)) for title, _ in group) * BOLD.leading + 0.03
        for group in groups
    ]
    notes = " ".join([*_key(panels, scale), notes])
    fixed = sum(heads) * (len(panels) > 1) + _AXIS * len(groups) + BODY.leading + 0.08
    wrapped = max(len(BODY.wrap(label, _NAMES)) for label in labels.values()) * BODY.leading
    most = _MOST_ROW if canvas.page.is_filled else 0.38
    height = canvas.share_out(sum(map(len, names)), max(_LEAST_ROW, wrapped), most, fixed, notes)
    for group, rows, head in zip(groups, names, heads, strict=True):
        if len(panels) > 1:
            for index, (title, _) in enumerate(group):
                canvas.write(title, left + index * width, canvas.y, BOLD, width - 0.1)
            canvas.y += head
        top = canvas.y
        for index, name in enumerate(rows):
            if index % 2 == 0:
                canvas.box(MARGIN, left - MARGIN, height, _STRIPE)
                for column in range(len(group)):
                    x = left + column * width - _BLEED
                    canvas.box(x, width - _GAP + 2 * _BLEED, height, _STRIPE)
            middle, style = canvas.y + height / 2, styles[name]
            canvas.line([(MARGIN + 0.12, middle)], style.colour, marker=style.marker, markersize=6)
            lines = len(BODY.wrap(labels[name], _NAMES))
            canvas.write(
                labels[name], MARGIN + 0.25, middle - lines * BODY.leading / 2, BODY, _NAMES
            )
            canvas.y += height
        for index, (_, ranking) in enumerate(group):
            panel = _Panel(canvas, scale, left + index * width, width - _GAP, never)
            panel.rule(top, canvas.y)
            for row, name in enumerate(rows):
                panel.cell(ranking, name, styles[name], top + (row + 0.5) * height)
        canvas.y += _AXIS
    caption = heading(metric) + " (log scale)" * scale.is_log
    centred = max(MARGIN, left + (room - BODY.measure(caption)) / 2)
    canvas.paragraph(caption, Font(colour=MUTED), centred)
    canvas.footnote(notes)


class _Panel:
    """One scenario's column. "Never" stands apart, beyond the end of the scale."""

    def __init__(self, canvas: Canvas, scale: Scale, x: float, width: float, never: bool) -> None:
        self._canvas, self._scale, self._x, self._width = canvas, scale, x, width
        self._is_wide = width >= _WIDE
        self._length = width - never * (4 * _NEVER if self._is_wide else _NEVER)
        self._font = Font(10.5) if self._is_wide else SMALL

    def _at(self, value: float) -> float:
        if value == math.inf:
            return self._x + self._width
        return self._x + self._scale.position(value) * self._length

    def rule(self, top: float, bottom: float) -> None:
        """The grid and the axis, with as many labels as fit."""
        canvas, ticks = self._canvas, self._scale.ticks
        canvas.line([(self._x, bottom), (self._at(ticks[-1]), bottom)], MUTED, linewidth=0.8)
        taken: list[tuple[float, float]] = []
        marks = [ticks[0], ticks[-1], *ticks[1:-1] * (self._width >= _WIDE / 2)]
        if self._length < self._width:
            x = self._at(math.inf)
            canvas.line([(x, top), (x, bottom)], ALARM, linewidth=9, alpha=0.1)
            marks += [math.inf] * self._is_wide
        for tick in marks:
            x, label = self._at(tick), "never" if tick == math.inf else self._scale.label(tick)
            if (self._is_wide and tick < math.inf) or tick == ticks[0]:
                canvas.line([(x, top), (x, bottom)], RULE, linewidth=0.8)
            start = self._start(label, x, FOOTNOTE)
            end = start + FOOTNOTE.measure(label)
            if all(end + 0.04 < a or b + 0.04 < start for a, b in taken):
                taken.append((start, end))
                canvas.line([(x, bottom), (x, bottom + 0.04)], MUTED, linewidth=0.8)
                canvas.write(label, start, bottom + 0.04, FOOTNOTE)

    def cell(self, ranking: Ranking, name: str, style: Style, middle: float) -> None:
        """A value over its interval. What is not known gets a word, and no place on the scale."""
        canvas, reading = self._canvas, ranking.readings.get(name)
        if name not in ranking.results:
            canvas.write("not run", self._x + 0.04, middle - SMALL.leading / 2, FOOTNOTE)
            return
        harm = f" {LOOKS['bad'].mark}" * ranking.did_harm(name)
        if reading is None or reading.inconclusive:
            word = "inconclusive" if self._is_wide else "unclear"
            word = (word if reading else "no value") + harm
            canvas.write(word, self._x + 0.04, middle - SMALL.leading / 2, FOOTNOTE)
            return
        found, y, metric = reading.estimate, middle + 0.08, self._scale.metric
        x, top = self._at(found.value), self._scale.ticks[-1]
        if found.has_band:
            end = x if found.value == math.inf else self._at(min(found.high, top))
            canvas.line([(self._at(found.low), y), (end, y)], style.colour, linewidth=3, alpha=0.5)
            if found.value < math.inf and found.high > top:
                canvas.line([(end, y)], style.colour, marker="4", markersize=7)
        size = 7 if self._is_wide else 5
        canvas.line([(x, y)], style.colour, marker=style.marker, markersize=size)
        colour = ALARM if found.value == math.inf else INK
        font = self._font._replace(colour=colour, bold=name in ranking.behind)
        text, interval = worded(metric, found.value), band(metric, found)
        whole = f"{text} ({interval}){harm}"
        # A narrow panel writes only the interval of a zero, which its marker would hide.
        wanted = self._width >= _WIDE / 2 or (found.value == 0 and found.has_band)
        fits = wanted and font.measure(whole) <= self._width + 0.09
        text = whole if fits and interval != text else text + harm
        canvas.write(text, self._start(text, x, font), y - size / 144 - font.leading, font)

    def _start(self, text: str, centre: float, font: Font) -> float:
        """Where text starts, so as to be as near to centred as the panel allows."""
        length = font.measure(text)
        return max(self._x - 0.03, min(centre - length / 2, self._x + self._width + 0.06 - length))


def _key(panels: Mapping[str, Ranking], scale: Scale) -> Iterator[str]:
    every = panels.values()
    found = [each.readings[name].estimate for each in every for name in each.conclusive]
    worse = "lower" if next(iter(every)).metric.higher_is_better else "higher"
    there = " in that scenario" * (len(panels) > 1)
    if any(each.behind for each in every):
        ties = "; the rest cannot be told apart" * any(len(each.front) > 1 for each in every)
        yield f"Bold: significantly {worse} than another{there}{ties}."
    elif any(len(each.compared) > 1 for each in every):
        yield f"The figures {'in each scenario ' * bool(there)}cannot be told apart."
    if any(each.gap_within_intervals for each in every):
        yield "Each device's slowest time is tested, so intervals can meet."
    if any(each.did_harm(name) for each in every for name in each.results):
        other = "other " * bool(next(iter(every)).metric.harm)
        yield f"{LOOKS['bad'].mark}: did {other}harm."
    if any(e.has_band and e.value < math.inf and e.high > scale.ticks[-1] for e in found):
        yield "Arrow: the interval goes on."
    if any(each.value == math.inf for each in found):
        yield '"Never" is not by the end of the run.'
