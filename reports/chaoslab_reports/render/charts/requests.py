"""The requests chart: how hard did each strategy, or a real app, hit the gateway, and when?"""

import math
from collections.abc import Iterator
from itertools import groupby

from matplotlib.ticker import MaxNLocator

from chaoslab_reports.analysis.proxy import ProxyFindings
from chaoslab_reports.analysis.stacks import ran_on
from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.index import FaultWindow
from chaoslab_reports.history.spans import merge
from chaoslab_reports.render.charts.canvas import MARGIN, WIDTH, Canvas, house_style
from chaoslab_reports.render.charts.styles import INK, MUTED, SMALL, Font, Style
from chaoslab_reports.render.document import Chart
from chaoslab_reports.render.sentences import chart_titles
from chaoslab_reports.stats.comparison import Margin
from chaoslab_reports.wording import counted, listed

_MOST_BARS = 900
_DIFFERS = Margin(relative=0.25)
_LEFT, _RIGHT, _TICK = 0.7, WIDTH - 2 * MARGIN, 0.05
_RULE = 0.8  # points
_LABEL = Font(colour=MUTED)
_SHADE, _STROKE = "#e4e0ea", "#9c8fb3"  # of faults


@house_style()
def requests_chart(row: list[StrategyResult], styles: dict[str, Style]) -> Chart | None:
    """Requests a second in one seed's runs: a mean over seeds would flatten the peaks."""
    seed = row[0].start.seed
    named = {result.label: run for result in row for run in result.runs if run.start.seed == seed}
    runs = list(named.values())
    if not _worth_drawing(runs):
        return None
    time = _TimeAxis(max(run.simulated_s for run in runs))
    capacity = runs[0].start.capacity
    top = max(run.peak_rps for run in runs)
    if capacity and capacity <= 3 * top:
        top = max(top, capacity)
    canvas = Canvas(f"{row[0].title}: {chart_titles.requests(named)}", _key(runs, time, top))
    for label, run in named.items():
        doubt = " (inconclusive)" if run.in_doubt else ""
        total = sum(run.requests_per_second.values())
        figures = f"peak {run.peak_rps:,} a second, {total:,} in all"
        canvas.paragraph(f"{label}{doubt}: {figures}", SMALL, x=_LEFT)
        panel = _Panel(canvas, time, 0.5 if len(runs) > 2 else 1.1, top * 1.08)
        panel.plot(run, styles[run.start.strategy].colour, run.fault_windows)
        panel.label(2)
        if capacity and capacity <= top:
            panel.limit(capacity)
        canvas.y += 0.08 * (run is not runs[-1])
    time.label(canvas, "the run began")
    return canvas.finish()


def _worth_drawing(runs: list[Run]) -> bool:
    """Whether the strategies differ in load, or a lone one met a fault or a limit."""
    peaks, totals = [run.peak_rps for run in runs], [run.metrics["requests"] or 0 for run in runs]
    if len(runs) == 1:
        return bool(peaks[0] and (runs[0].fault_windows or runs[0].start.capacity))
    return any(_DIFFERS.separates(min(each), max(each)) for each in (peaks, totals))


@house_style()
def real_app_chart(found: ProxyFindings) -> Chart:
    """Requests a second from the app behind the proxy."""
    time, windows = _TimeAxis(found.history.end), [fault.window for fault in found.faults]
    about = "All that the app sent, whether or not it crossed the link."
    subtitle = " ".join(
        filter(None, [about, ran_on([found.run.start]), _fault_key(windows), time.key])
    )
    canvas = Canvas(chart_titles.real_app(found), subtitle)
    panel = _Panel(canvas, time, 1.5, found.run.peak_rps * 1.15)
    # Not solid, or a storm would hide the fault that caused it.
    panel.plot(found.run, "#0072b2b3", windows)
    panel.label(4)
    time.label(canvas, "the proxy started")
    return canvas.finish()


class _TimeAxis:
    """A run's length, in a unit that suits it and in no more bars than can be seen."""

    def __init__(self, duration: float) -> None:
        self._duration = max(1, duration)
        self._step = math.ceil(self._duration / _MOST_BARS)
        self._unit, self._unit_s = (
            ("h", 3600) if duration > 10_800 else ("min", 60) if duration > 600 else ("s", 1)
        )
        self.key = f"Each bar is the busiest second of {self._step}." if self._step > 1 else ""

    def x(self, second: float) -> float:
        return _LEFT + min(1, second / self._duration) * (_RIGHT - _LEFT)

    def steps(self, run: Run) -> Iterator[tuple[float, float, int]]:
        """Where each stretch of equal bars starts and ends, and its requests a second."""
        bars = [0] * (int(self._duration) // self._step + 1)
        for second, count in run.requests_per_second.items():
            index = min(second // self._step, len(bars) - 1)
            bars[index] = max(bars[index], count)
        end = 0
        for count, equal in groupby(bars):
            start, end = end, end + len(list(equal)) * self._step
            yield self.x(start), self.x(end), count

    def label(self, canvas: Canvas, since: str) -> None:
        """Draws the ticks and the caption, under the panel that ends at the canvas's `y`."""
        locator = MaxNLocator(9, steps=[1, 2, 2.5, 5, 10])
        for tick in _ticks(locator, self._duration / self._unit_s):
            x = self.x(tick * self._unit_s)
            canvas.line([(x, canvas.y), (x, canvas.y + _TICK)], MUTED, linewidth=_RULE)
            canvas.centre(f"{tick:g}", x, canvas.y + 0.19, _LABEL)
        caption = f"Time since {since} ({self._unit})"
        canvas.centre(caption, (_LEFT + _RIGHT) / 2, canvas.y + 0.37, _LABEL)
        canvas.y += 0.42


class _Panel:
    """One run's requests a second, from 0 to `most`. It hangs from the canvas's `y`.

    A report has dozens of these, and Matplotlib's axes would take a quarter of its time for them.
    """

    def __init__(self, canvas: Canvas, time: _TimeAxis, height: float, most: float) -> None:
        self._canvas, self._time, self._most = canvas, time, most or 1
        self._top, self._bottom = canvas.y, canvas.y + height
        canvas.y = self._bottom

    def _y(self, rate: float) -> float:
        return self._bottom - rate / self._most * (self._bottom - self._top)

    def plot(self, run: Run, colour: str, faults: list[FaultWindow]) -> None:
        canvas, time, top, bottom = self._canvas, self._time, self._top, self._bottom
        for span in merge((w.began.at, w.end) for w in faults if w.began.lasts):
            start, end = map(time.x, span)
            corners = [(start, top), (end, top), (end, bottom), (start, bottom)]
            canvas.area(corners, _SHADE, linewidth=0.5, zorder=0)
        moments = sorted({time.x(round(w.began.at, 1)) for w in faults if not w.began.lasts})
        if strokes := [(x, y) for x in moments for y in (top, bottom, math.nan)]:
            canvas.line(strokes, _STROKE, linewidth=1.2, zorder=0.2)
        outline = [(x, self._y(rate)) for *ends, rate in time.steps(run) for x in ends]
        canvas.area([(_LEFT, bottom), *outline, (_RIGHT, bottom)], colour, linewidth=0.4)

    def limit(self, rate: float) -> None:
        y = self._y(rate)
        self._canvas.line([(_LEFT, y), (_RIGHT, y)], INK, linestyle="dashed", linewidth=0.7)

    def label(self, most_steps: int) -> None:
        """Draws the two axes' lines, and the scale of requests."""
        canvas, top, bottom = self._canvas, self._top, self._bottom
        rules = [(_LEFT, top), (_LEFT, bottom), (_RIGHT, bottom)]
        left = right = _LEFT - 2 * _TICK
        for tick in _ticks(MaxNLocator(most_steps, integer=True), self._most):
            y, text = self._y(tick), f"{tick:.0f}"
            rules += [(math.nan, y), (_LEFT - _TICK, y), (_LEFT, y)]
            left = min(left, start := right - _LABEL.measure(text))
            canvas.write(text, start, y - _LABEL.leading / 2, _LABEL)
        canvas.line(rules, MUTED, linewidth=_RULE, solid_joinstyle="miter")
        canvas.upwards("req/s", left - 0.085, (top + bottom) / 2, _LABEL)


def _ticks(locator: MaxNLocator, most: float) -> list[float]:
    return [tick for tick in locator.tick_values(0, most) if 0 <= tick <= most * (1 + 1e-9)]


def _fault_key(windows: list[FaultWindow]) -> str:
    keys = []
    for lasts, look in ((True, "Shaded"), (False, "Purple line")):
        kinds = dict.fromkeys(w.began.kind for w in windows if w.began.lasts == lasts)
        if kinds:
            keys.append(f"{look}: {listed(kinds)}.")
    return " ".join(keys)


def _key(runs: list[Run], time: _TimeAxis, top: int) -> str:
    start, windows = runs[0].start, [window for run in runs for window in run.fault_windows]
    senders = f"{counted(len(start.devices), 'device')}, seed {start.seed}"
    notes = [f"Requests at the gateway from {senders}.", time.key, _fault_key(windows)]
    if any(window.began.device is not None for window in windows):
        notes.append("A fault is drawn if it is on any device.")
    if start.capacity:
        look = "Dashed: capacity" if start.capacity <= top else "Capacity is off the scale"
        notes.append(f"{look}, {start.capacity:,} a second.")
    return " ".join(filter(None, [*notes, ran_on([start])]))
