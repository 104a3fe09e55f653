"""A sweep's charts: how does a metric change over its points? As lines, or as heat maps."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from chaoslab_reports.analysis.stacks import ran_on
from chaoslab_reports.analysis.sweeps import PointLabels, PointReading, ResultAxis, SweepResults
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import OverSeeds, PercentileOf
from chaoslab_reports.render.charts.canvas import (
    MARGIN,
    Canvas,
    DoesNotFit,
    PageCanvas,
    house_style,
)
from chaoslab_reports.render.charts.scales import Scale, key_positions, scale_for
from chaoslab_reports.render.charts.styles import (
    ALARM,
    BODY,
    BOLD,
    FOOTNOTE,
    MUTED,
    SMALL,
    Font,
    Style,
)
from chaoslab_reports.render.document import LOOKS, Chart
from chaoslab_reports.render.sentences.sweeps import band, finding, heading, worded
from chaoslab_reports.stats.confidence import P99_BOUNDED_FROM
from chaoslab_reports.wording import NOT_APPLICABLE, capital, count_range

_MOST_PANELS, _PAGE_PANELS = 4, 6  # one above the other in a report; side by side on a page
_LEAST_PANEL = 1.7
_MOST_COLUMNS = 20
_WIDTH, _LEFT, _EDGE = 5.2, 0.8, 0.05
_NEVER, _UNKNOWN = 1.15, -0.18  # above and below the scale, which is from 0 to 1
_MANY_POINTS = 40
_Series = list[tuple[float, PointReading | None]]
_ROW, _LABEL, _BAND = 0.36, 1.2, Font(7.0)
_FEW_COLUMNS = 6
_NEVER_MEANS = '"Never" is not by the end of the run.'


@house_style()
def sweep_chart(sweep: SweepResults, metric: str, styles: dict[str, Style]) -> Chart:
    scale = scale_for(metric, [each.estimate for each in sweep.all_readings(metric)])
    along = _axis_of_lines(sweep)
    if along is not None:
        return _lines(sweep, scale, along, styles)
    canvas = _heat_maps(sweep, scale, lambda width: _canvas(sweep, metric, width))
    canvas.paragraph(_heat_key(sweep, scale), FOOTNOTE)
    return canvas.finish()


def _axis_of_lines(sweep: SweepResults) -> int | None:
    """The axis that lines run along, or None for a heat map."""
    if len(sweep.axes) == 1:
        return 0
    if not all(axis.amounts for axis in sweep.axes):
        return None
    first, second = (len(axis.labels) for axis in sweep.axes)
    if second <= _MOST_PANELS:
        return 0
    return 1 if first <= _MOST_PANELS and second > _MOST_COLUMNS else None


def method(metric: str, seed_counts: Sequence[int]) -> str:
    """Where the intervals come from, given each result's number of seeds."""
    seeds, one_seed = count_range(seed_counts), max(seed_counts) == 1
    if isinstance(METRICS[metric].estimator, OverSeeds):
        if one_seed:
            return "One seed gives no interval for this metric: use --seeds."
        return f"Means of {seeds} seeds, with 95% intervals over the seeds."
    pooled = "" if one_seed else f", {seeds} seeds pooled"
    if isinstance(METRICS[metric].estimator, PercentileOf):
        return f"95% intervals by order statistics{pooled}."
    return f"95% intervals {'by Wilson' if METRICS[metric].is_share else 'over devices'}{pooled}."


def _canvas(sweep: SweepResults, metric: str, width: float = _WIDTH) -> Canvas:
    """A canvas with the title, and under it the size of the sample and the method."""
    results = [result for row in sweep.points.values() for result in row.values()]
    sizes = [sum(len(run.operations) for run in result.runs) for result in results]
    notes = [
        f"{sweep.name}, {count_range(sizes)} operation{'s' * (max(sizes) != 1)} a point.",
        method(metric, [len(result.runs) for result in results]),
    ]
    of, found = METRICS[metric].estimator, [each.estimate for each in sweep.all_readings(metric)]
    is_p99 = isinstance(of, PercentileOf) and of.rank == 99
    if is_p99 and any(each.value < each.high == math.inf for each in found):
        notes.append(f"An upper bound takes about {P99_BOUNDED_FROM} devices.")
    if model := METRICS[metric].model:
        notes.append(model)
    notes.append(ran_on([result.start for result in results]))
    return Canvas(finding(sweep, metric), " ".join(notes), width)


def _lines(sweep: SweepResults, scale: Scale, along: int, styles: Mapping[str, Style]) -> Chart:
    """A line for each strategy, in a panel for each value of a second key."""
    lines, canvas = _Lines(sweep, scale, along, styles), _canvas(sweep, scale.metric)
    _legend(canvas, lines.styles, sweep.labels)
    for panel, title in lines.panels.items():
        if title:
            canvas.paragraph(title, BOLD, _LEFT)
        below = lines.draw(canvas.axes(1.3 if title else 2.3, _LEFT), panel, _WIDTH - _LEFT - 0.3)
        canvas.y += 0.12 + below
    lines.caption(canvas)
    canvas.paragraph(lines.key(), FOOTNOTE)
    return canvas.finish()


def draw_sweep(
    canvas: PageCanvas, sweep: SweepResults, metric: str, styles: Mapping[str, Style], notes: str
) -> None:
    """Fills a page. Panels stand side by side, and heat maps are only for what they cannot hold."""
    scale = scale_for(metric, [each.estimate for each in sweep.all_readings(metric)])
    axes = sweep.axes
    # Lines run along the key that has amounts, or else along the one with more values.
    few = [i for i in range(len(axes)) if len(axes) == 1 or len(axes[1 - i].labels) <= _PAGE_PANELS]
    if not few:
        _heat_maps(sweep, scale, lambda width: canvas if width <= canvas.width else _no_room())
        canvas.footnote(f"{_heat_key(sweep, scale)} {notes}")
        return
    along = max(few, key=lambda i: (bool(axes[i].amounts), len(axes[i].labels)))
    lines = _Lines(sweep, scale, along, styles)
    _legend(canvas, lines.styles, sweep.labels)
    left = MARGIN + 0.15 + max(map(BODY.measure, lines.levels.values()))
    canvas.paragraph(heading(metric), Font(colour=MUTED))
    room = canvas.width - left - MARGIN
    tiers = math.ceil(len(lines.panels) / int(room / _LEAST_PANEL))
    across = math.ceil(len(lines.panels) / tiers)
    step, notes = room / across, f"{lines.key()} {notes}".strip()
    width = step - 0.2
    head = max(len(BOLD.wrap(title, width)) for title in lines.panels.values()) * BOLD.leading
    below = 0.12 + _tick_labels(axes[along], lines.positions, width)[1]
    fixed = tiers * (head + 0.04 + below) + BODY.leading + 0.08
    height = canvas.share_out(tiers, 1.3, 4 if canvas.page.is_filled else 2.4, fixed, notes)
    first = canvas.y
    for index, (panel, title) in enumerate(lines.panels.items()):
        tier, column = divmod(index, across)
        x, canvas.y = left + column * step, first + tier * (head + 0.04 + height + below)
        canvas.write(title, x, canvas.y, BOLD, width)
        canvas.y += head + 0.04
        lines.draw(drawn := canvas.axes(height, x, width), panel, width)
        drawn.tick_params(labelleft=not column)
    canvas.y += below
    lines.caption(canvas)
    canvas.footnote(notes)


def _no_room() -> NoReturn:
    raise DoesNotFit


class _Lines:
    """The panels of a chart of lines, wherever they are put."""

    def __init__(
        self, sweep: SweepResults, scale: Scale, along: int, styles: Mapping[str, Style]
    ) -> None:
        self._sweep, self._scale, self._along, self._axis = sweep, scale, along, sweep.axes[along]
        self.positions, self._note = key_positions(self._axis)
        self.styles = {name: styles[name] for name in sweep.strategies}
        self.panels = {"": ""}  # the title for each value of the other key
        if len(sweep.axes) > 1:
            other = sweep.axes[1 - along]
            self.panels = {label: capital(f"{other.words}: {label}") for label in other.labels}
        self.levels = {scale.position(tick): scale.label(tick) for tick in scale.ticks}
        if any(each.estimate.value == math.inf for each in sweep.all_readings(scale.metric)):
            self.levels[_NEVER] = "never"
        if any(self._unknown(point, name) for point in sweep.points for name in self.styles):
            self.levels[_UNKNOWN] = "unknown"

    def _unknown(self, point: PointLabels, name: str) -> bool:
        """Whether a strategy ran there and gave no value, or a zero that cannot be trusted."""
        found = self._sweep.readings[self._scale.metric].get(point, {}).get(name)
        if found is None:
            return name in self._sweep.points.get(point, {})
        return found.inconclusive and found.estimate.value == 0

    def draw(self, axes: Axes, panel: str, width: float) -> float:
        """Draws one panel, and gives the height that the labels under it take."""
        axis, readings = self._axis, self._sweep.readings[self._scale.metric]
        _rule(axes, self.levels)
        pairs = ((label, panel) if self._along == 0 else (panel, label) for label in axis.labels)
        points = [pair[: len(self._sweep.axes)] for pair in pairs]
        # Side by side, so that strategies which tie do not hide each other.
        apart = min(0.03 if axis.amounts else 0.12, 0.6 * width / len(points) / len(self.styles))
        for index, (name, style) in enumerate(self.styles.items()):
            series, unknown = _Series(), []
            for x, point in zip(self.positions, points, strict=True):
                unknown += [x] * (missing := self._unknown(point, name))
                series.append((x, None if missing else readings.get(point, {}).get(name)))
            aside = (index - (len(self.styles) - 1) / 2) * apart
            _draw_series(
                axes, series, unknown, self._scale, style, aside, joined=bool(axis.amounts)
            )
        labels, height = _tick_labels(axis, self.positions, width)
        axes.set_xticks(list(labels), list(labels.values()))
        return height

    def caption(self, canvas: Canvas) -> None:
        caption = capital(self._axis.words + self._note)
        centred = (canvas.width + 0.5 - BODY.measure(caption)) / 2
        canvas.paragraph(caption, Font(colour=MUTED), max(_LEFT, centred))

    def key(self) -> str:
        unknown = ' "Unknown" is inconclusive, or has no value.' * (_UNKNOWN in self.levels)
        found = _lines_key(self._sweep.all_readings(self._scale.metric), self._scale)
        return (found + unknown).strip()


def _draw_series(
    axes: Axes,
    series: _Series,
    unknown: list[float],
    scale: Scale,
    style: Style,
    aside: float,
    *,
    joined: bool,
) -> None:
    moved = axes.transData + ScaledTranslation(aside, 0, axes.figure.dpi_scale_trans)
    size = 4.5 if len(series) <= _MANY_POINTS else 2.0
    present = [(x, each) for x, each in series if each]

    def height(each: PointReading) -> float:
        return _NEVER if each.estimate.value == math.inf else scale.position(each.estimate.value)

    def plot(points: list[tuple[float, float]], **settings: object) -> None:
        if points:
            line = Line2D(*zip(*points, strict=True), linestyle="none", color=style.colour)
            line.set(transform=moved, clip_on=False, **settings)
            axes.add_line(line)

    banded = [(x, each.estimate) for x, each in present if each.estimate.has_band]
    if joined:
        # A line breaks at what is missing, inconclusive or "never", and is not led across it.
        sure = [(x, each if each and not each.inconclusive else None) for x, each in series]
        line = [(x, height(e) if e and height(e) <= 1 else math.nan) for x, e in sure]
        plot(line, linestyle=style.line, linewidth=1.5)
        ends = [
            [scale.position(end) for end in e.estimate[1:]]
            if e and e.estimate.high < math.inf  # open-ended bands would fill the panel
            else [math.nan] * 2
            for _, e in sure
        ]
        lows, highs = zip(*ends, strict=True)
        band = axes.fill_between([x for x, _ in sure], lows, highs, color=style.colour, alpha=0.13)
        band.set(linewidth=0, transform=moved)
    bars = [
        (x, y)
        for x, found in banded
        if found.low < math.inf
        for y in (scale.position(found.low), scale.position(found.high), math.nan)
    ]
    plot(bars, linestyle="solid", linewidth=0.8 if joined else 2, alpha=0.45)
    beyond = [(x, 1.0) for x, e in banded if e.high > scale.ticks[-1] and e.value < math.inf]
    plot(beyond, marker="2", markersize=size + 2)
    for hollow in (False, True):
        points = [(x, height(each)) for x, each in present if each.inconclusive == hollow]
        fill = "white" if hollow else style.colour
        plot(points, marker=style.marker, markersize=size, markerfacecolor=fill, zorder=3)
    plot([(x, _UNKNOWN) for x in unknown], marker=style.marker, markersize=size, mfc="white")
    wrong = [(x, height(each)) for x, each in present if each.went_wrong]
    plot(wrong, marker="o", markersize=size * 2.2, markerfacecolor="none", color=ALARM, mew=0.7)


def _rule(axes: Axes, levels: dict[float, str]) -> None:
    for level, colour in ((_NEVER, ALARM), (_UNKNOWN, MUTED)):
        if level in levels:
            axes.axhspan(level - 0.08, level + 0.08, color=colour, alpha=0.08, linewidth=0)
    axes.set_yticks(list(levels), list(levels.values()))
    low = _UNKNOWN - 0.08 if _UNKNOWN in levels else -0.05
    axes.set(xlim=(-_EDGE, 1 + _EDGE), ylim=(low, _NEVER + 0.08 if _NEVER in levels else 1.05))
    axes.grid(axis="y")


def _tick_labels(
    axis: ResultAxis, positions: list[float], width: float
) -> tuple[dict[float, str], float]:
    """The labels of as many values as fit, by position, and the height that they take."""
    width /= 1 + 2 * _EDGE
    room = 1.2 if axis.amounts else max(0.6, width / len(positions) - 0.08)
    kept: dict[float, list[str]] = {}
    taken = -math.inf
    for at, label in zip(positions, axis.labels, strict=True):
        lines = BODY.wrap(label, room)
        half = max(map(BODY.measure, lines), default=0) / 2 + 0.03
        if at * width - half >= taken:
            kept[at], taken = lines, at * width + half
    labels = {at: "\n".join(lines) for at, lines in kept.items()}
    return labels, max(map(len, kept.values())) * BODY.leading


def _legend(canvas: Canvas, styles: dict[str, Style], labels: Mapping[str, str]) -> None:
    x, height, room = MARGIN, 0.0, canvas.width - 2 * MARGIN - 0.45
    for name, style in styles.items():
        width = 0.55 + max(map(BODY.measure, BODY.wrap(labels[name], room)), default=0)
        if x > MARGIN and x + width > canvas.width - MARGIN:
            x, canvas.y = MARGIN, canvas.y + height
        canvas.legend_line(x, 0.34, style)
        height = canvas.write(labels[name], x + 0.4, canvas.y, width=room)
        x += width
    canvas.y += height + 0.1


def _lines_key(readings: list[PointReading], scale: Scale) -> str:
    found = [each.estimate for each in readings]
    notes = {
        "The vertical scale is logarithmic.": scale.is_log,
        "Red ring: the strategy went wrong there.": any(each.went_wrong for each in readings),
        "Hollow: inconclusive.": any(each.inconclusive for each in readings),
        "Arrow: the interval runs off the top, or has no upper end.": any(
            e.has_band and e.value < math.inf and e.high > scale.ticks[-1] for e in found
        ),
        _NEVER_MEANS: any(e.value == math.inf for e in found),
    }
    return " ".join(note for note, applies in notes.items() if applies)


def _label(canvas: Canvas, text: str, centre: float, top: float, width: float) -> int:
    """Writes wrapped and centred text, and gives its number of lines."""
    lines = SMALL.wrap(text, width)
    for index, line in enumerate(lines):
        canvas.centre(line, centre, SMALL.baseline(top, index), SMALL)
    return len(lines)


def _heat_maps(sweep: SweepResults, scale: Scale, canvas_for: Callable[[float], Canvas]) -> Canvas:
    """A heat map for each strategy, with every value and interval, on a canvas wide enough."""
    metric, (columns, rows) = scale.metric, sweep.axes
    # The first key goes across, unless that would make the maps needlessly wide.
    if turned := len(columns.labels) > max(len(rows.labels), _FEW_COLUMNS):
        columns, rows = rows, columns
    left = MARGIN + min(_LABEL, max(map(SMALL.measure, rows.labels))) + 0.15
    words = (_words(reading, metric) for reading in sweep.all_readings(metric))
    least = 0.1 + max(max(SMALL.measure(a), _BAND.measure(b), 0.4) for a, b in words)
    canvas = canvas_for(max(_WIDTH, left + len(columns.labels) * least + MARGIN))
    width = (canvas.width - MARGIN - left) / len(columns.labels)
    lefts = {label: left + index * width for index, label in enumerate(columns.labels)}
    boxes, fills = [], []
    for name in sweep.strategies:
        canvas.paragraph(sweep.labels[name], Font(10, bold=True))
        canvas.paragraph(f"Across: {columns.words}. Down: {rows.words}.", FOOTNOTE)
        heads = [_label(canvas, c, x + width / 2, canvas.y, width - 0.04) for c, x in lefts.items()]
        canvas.y += max(heads) * SMALL.leading + 0.03
        for row in rows.labels:
            lines = _label(canvas, row, (MARGIN + left) / 2, canvas.y + 0.09, _LABEL)
            top, canvas.y = canvas.y, canvas.y + _ROW + (lines - 1) * SMALL.leading
            for column, x in lefts.items():
                point = (row, column) if turned else (column, row)
                reading = sweep.readings[metric].get(point, {}).get(name)
                (fill, ink), (value, interval) = _colours(reading, scale), _words(reading, metric)
                boxes.append([(x, top), (x + width, top), (x + width, canvas.y), (x, canvas.y)])
                fills.append(fill)
                canvas.centre(value, x + width / 2, top + 0.16, Font(SMALL.size, ink))
                canvas.centre(interval, x + width / 2, top + 0.29, Font(_BAND.size, ink))
        canvas.y += 0.14
    cells = PolyCollection(boxes, facecolors=fills, edgecolors="white", transform=canvas.inches)
    canvas.figure.add_artist(cells)
    return canvas


def _words(reading: PointReading | None, metric: str) -> tuple[str, str]:
    if reading is None:
        return NOT_APPLICABLE, ""
    marks = f"{LOOKS['bad'].mark} " * reading.went_wrong + "? " * reading.inconclusive
    interval = band(metric, reading.estimate) if reading.estimate.has_band else ""
    return marks + worded(metric, reading.estimate.value), interval


def _colours(reading: PointReading | None, scale: Scale) -> tuple[str, str]:
    if reading is None:
        return "white", MUTED
    if reading.inconclusive:
        return LOOKS["unclear"].fill, LOOKS["unclear"].ink
    if reading.estimate.value == math.inf:
        return ALARM, "white"
    depth = scale.position(reading.estimate.value)
    depth = 1 - depth if METRICS[scale.metric].higher_is_better else depth
    return to_hex(colormaps["Blues"](0.06 + 0.9 * depth)), "white" if depth > 0.62 else "black"


def _heat_key(sweep: SweepResults, scale: Scale) -> str:
    readings = sweep.all_readings(scale.metric)
    darker = "lower" if METRICS[scale.metric].higher_is_better else "higher"
    notes = {
        f"Darker is {darker}, on one {'log ' * scale.is_log}scale for all strategies.": True,
        "Under each value is its interval.": any(each.estimate.has_band for each in readings),
        f"{LOOKS['bad'].mark}: the strategy went wrong there.": any(e.went_wrong for e in readings),
        f"{NOT_APPLICABLE}: no value.": len(readings) < len(sweep.points) * len(sweep.strategies),
        "? on grey: inconclusive.": any(each.inconclusive for each in readings),
        _NEVER_MEANS: any(each.estimate.value == math.inf for each in readings),
    }
    return " ".join(note for note, applies in notes.items() if applies)
