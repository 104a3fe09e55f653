"""A sweep as a line for each strategy, in a panel for each value of a second key."""

import math

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from chaoslab_reports.analysis.sweeps.sweep import Axis, Reading, Sweep
from chaoslab_reports.render.charts.figure import (
    ALARM,
    MARGIN,
    MUTED,
    Sheet,
    leading,
    measure,
    wrap,
)
from chaoslab_reports.render.charts.scales import Ruler, key_positions
from chaoslab_reports.render.charts.styles import Pen

_LEFT, _EDGE = 0.8, 0.05
_NEVER = 1.15  # above the ruler, which ends at 1
_MANY_POINTS = 40

_Series = list[tuple[float, Reading | None]]


def draw_lines(sheet: Sheet, sweep: Sweep, along: int, ruler: Ruler, pens: dict[str, Pen]) -> None:
    readings, axis = sweep.readings[ruler.metric], sweep.axes[along]
    across = sweep.axes[1 - along] if len(sweep.axes) > 1 else None
    every = [each for row in readings.values() for each in row.values()]
    names = [name for name in sweep.strategies if any(name in row for row in readings.values())]
    positions, scale = key_positions(axis)
    _legend(sheet, {name: pens[name] for name in names})
    for panel in across.labels if across else [""]:
        if across:
            sheet.paragraph(f"{across.key} = {panel}", x=_LEFT, bold=True)
        axes = sheet.axes(1.3 if across else 2.3, _LEFT)
        _rule(axes, ruler, any(each.estimate.value == math.inf for each in every))
        pairs = ((label, panel) if along == 0 else (panel, label) for label in axis.labels)
        rows = [readings.get(pair[: len(sweep.axes)], {}) for pair in pairs]
        for index, name in enumerate(names):
            series = [(x, row.get(name)) for x, row in zip(positions, rows, strict=True)]
            # Side by side, so that strategies which tie do not hide each other.
            aside = (index - (len(names) - 1) / 2) * (0.03 if axis.amounts else 0.09)
            _draw(axes, series, ruler, pens[name], aside, joined=bool(axis.amounts))
        sheet.y += 0.12 + _ticks(axes, axis, positions, sheet.width - _LEFT - 2 * MARGIN)
    caption = axis.key + scale
    sheet.paragraph(caption, x=max(_LEFT, (sheet.width + 0.5 - measure(caption)) / 2), colour=MUTED)
    sheet.paragraph(_key(every, ruler), size=8.5, colour=MUTED)


def _draw(
    axes: Axes, series: _Series, ruler: Ruler, pen: Pen, aside: float, *, joined: bool
) -> None:
    moved = axes.transData + ScaledTranslation(aside, 0, axes.figure.dpi_scale_trans)
    size = 4.5 if len(series) <= _MANY_POINTS else 2.0
    present = [(x, each) for x, each in series if each]

    def height(each: Reading) -> float:
        return _NEVER if each.estimate.value == math.inf else ruler.position(each.estimate.value)

    def plot(points: list[tuple[float, float]], **style: object) -> None:
        if points:
            line = Line2D(*zip(*points, strict=True), linestyle="none", color=pen.colour)
            line.set(transform=moved, clip_on=False, **style)
            axes.add_line(line)

    banded = [(x, each.estimate) for x, each in present if each.estimate.has_band]
    if joined:
        # A line breaks at what is missing, inconclusive or "never", and is not led across it.
        sure = [(x, each if each and not each.inconclusive else None) for x, each in series]
        line = [(x, height(e) if e and height(e) <= 1 else math.nan) for x, e in sure]
        plot(line, linestyle=pen.line, linewidth=1.5)
        ends = [
            [ruler.position(end) for end in e.estimate[1:]]
            if e and e.estimate.high < math.inf  # open-ended bands would fill the panel
            else [math.nan] * 2
            for _, e in sure
        ]
        lows, highs = zip(*ends, strict=True)
        band = axes.fill_between([x for x, _ in sure], lows, highs, color=pen.colour, alpha=0.13)
        band.set(linewidth=0, transform=moved)
    bars = [
        (x, y)
        for x, found in banded
        if found.low < math.inf
        for y in (ruler.position(found.low), ruler.position(found.high), math.nan)
    ]
    plot(bars, linestyle="solid", linewidth=0.8 if joined else 2, alpha=0.45)
    beyond = [(x, 1.0) for x, e in banded if e.high > ruler.ticks[-1] and e.value < math.inf]
    plot(beyond, marker="2", markersize=size + 2)
    for hollow in (False, True):
        points = [(x, height(each)) for x, each in present if each.inconclusive == hollow]
        fill = "white" if hollow else pen.colour
        plot(points, marker=pen.marker, markersize=size, markerfacecolor=fill, zorder=3)
    wrong = [(x, height(each)) for x, each in present if each.went_wrong]
    plot(wrong, marker="o", markersize=size * 2.2, markerfacecolor="none", color=ALARM, mew=0.7)


def _rule(axes: Axes, ruler: Ruler, with_never: bool) -> None:
    ticks = {ruler.position(tick): ruler.label(tick) for tick in ruler.ticks}
    if with_never:
        ticks[_NEVER] = "never"
        axes.axhspan(_NEVER - 0.08, _NEVER + 0.08, color=ALARM, alpha=0.08, linewidth=0)
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set(xlim=(-_EDGE, 1 + _EDGE), ylim=(-0.05, _NEVER + 0.08 if with_never else 1.05))
    axes.grid(axis="y")


def _ticks(axes: Axes, axis: Axis, positions: list[float], width: float) -> float:
    """Labels as many values as fit. Gives the height that they take."""
    width /= 1 + 2 * _EDGE
    room = 1.2 if axis.amounts else max(0.6, width / len(positions) - 0.08)
    kept: dict[float, list[str]] = {}
    taken = -math.inf
    for at, label in zip(positions, axis.labels, strict=True):
        lines = wrap(label, room)
        half = max(map(measure, lines), default=0) / 2 + 0.03
        if at * width - half >= taken:
            kept[at], taken = lines, at * width + half
    axes.set_xticks(list(kept), ["\n".join(lines) for lines in kept.values()])
    return max(map(len, kept.values())) * leading()


def _legend(sheet: Sheet, pens: dict[str, Pen]) -> None:
    x, height = MARGIN, 0.0
    for name, pen in pens.items():
        lines = wrap(name, sheet.width - 2 * MARGIN - 0.45)
        width = 0.55 + max(map(measure, lines), default=0)
        if x > MARGIN and x + width > sheet.width - MARGIN:
            x, sheet.y = MARGIN, sheet.y + height
        sample = Line2D([x, x + 0.17, x + 0.34], [sheet.y + leading() / 2] * 3, color=pen.colour)
        sample.set(linestyle=pen.line, marker=pen.marker, markersize=4.5, markevery=[1])
        sample.set_transform(sheet.inches)
        sheet.figure.add_artist(sample)
        height = sheet.write(lines, x + 0.4, sheet.y)
        x += width
    sheet.y += height + 0.1


def _key(readings: list[Reading], ruler: Ruler) -> str:
    found = [each.estimate for each in readings]
    notes = {
        "The vertical scale is logarithmic.": ruler.is_log,
        "Red ring: the strategy went wrong there.": any(each.went_wrong for each in readings),
        "Hollow: inconclusive.": any(each.inconclusive for each in readings),
        "Arrow: the interval runs off the top, or has no upper end.": any(
            e.has_band and e.value < math.inf and e.high > ruler.ticks[-1] for e in found
        ),
        '"Never" is not by the end of the run.': any(e.value == math.inf for e in found),
    }
    return " ".join(note for note, applies in notes.items() if applies)
