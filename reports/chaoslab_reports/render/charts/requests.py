"""The requests chart: how hard did each strategy, or a real app, hit the gateway, and when?"""

import math

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from chaoslab_reports.analysis.proxy import ProxyFindings
from chaoslab_reports.analysis.stacks import ran_on
from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.index import FaultWindow
from chaoslab_reports.render.charts.canvas import Canvas, fault_key, house_style, shade_faults
from chaoslab_reports.render.charts.styles import INK, SMALL, Style
from chaoslab_reports.render.document import Chart
from chaoslab_reports.render.sentences import chart_titles
from chaoslab_reports.stats.comparison import Margin
from chaoslab_reports.wording import counted

_MOST_BARS = 900
_DIFFERS = Margin(relative=0.25)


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
        canvas.paragraph(f"{label}{doubt}: {figures}", SMALL, x=0.7)
        axes = canvas.axes(0.5 if len(runs) > 2 else 1.1)
        canvas.y += 0.08
        time.plot(axes, run, styles[run.start.strategy].colour, run.fault_windows)
        if capacity:
            axes.axhline(capacity, color=INK, linestyle="dashed", linewidth=0.7)
        axes.set_ylim(0, top * 1.08)
        axes.yaxis.set_major_locator(MaxNLocator(2, integer=True))
        if run is not runs[-1]:
            axes.set_xticks([])
    axes.set_xlabel(f"Time since the run began ({time.unit})")
    canvas.y += 0.34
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
        filter(None, [about, ran_on([found.run.start]), fault_key(windows), time.key])
    )
    canvas = Canvas(chart_titles.real_app(found), subtitle)
    axes = canvas.axes(1.5)
    # Not solid, or a storm would hide the fault that caused it.
    time.plot(axes, found.run, "#0072b2b3", windows)
    axes.set_ylim(0, found.run.peak_rps * 1.15)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set_xlabel(f"Time since the proxy started ({time.unit})")
    canvas.y += 0.4
    return canvas.finish()


class _TimeAxis:
    """A run's length, in a unit that suits it and in no more bars than can be seen."""

    def __init__(self, duration: float) -> None:
        self._duration = max(1, duration)
        self._step = math.ceil(self._duration / _MOST_BARS)
        self.unit, self._unit_s = (
            ("h", 3600) if duration > 10_800 else ("min", 60) if duration > 600 else ("s", 1)
        )
        self.key = f"Each bar is the busiest second of {self._step}." if self._step > 1 else ""

    def plot(self, axes: Axes, run: Run, colour: str, faults: list[FaultWindow]) -> None:
        bars = [0] * (int(self._duration) // self._step + 1)
        for second, count in run.requests_per_second.items():
            index = min(second // self._step, len(bars) - 1)
            bars[index] = max(bars[index], count)
        edges = [index * self._step / self._unit_s for index in range(len(bars) + 1)]
        axes.fill_between(edges, [*bars, 0], step="post", color=colour, linewidth=0.4)
        shade_faults(axes, faults, self._unit_s)
        axes.set(xlim=(0, self._duration / self._unit_s), ylabel="req/s")


def _key(runs: list[Run], time: _TimeAxis, top: int) -> str:
    start, windows = runs[0].start, [window for run in runs for window in run.fault_windows]
    senders = f"{counted(len(start.devices), 'device')}, seed {start.seed}"
    notes = [f"Requests at the gateway from {senders}.", time.key, fault_key(windows)]
    if any(window.began.device is not None for window in windows):
        notes.append("A fault is drawn if it is on any device.")
    if start.capacity:
        look = "Dashed: capacity" if start.capacity <= top else "Capacity is off the scale"
        notes.append(f"{look}, {start.capacity:,} a second.")
    return " ".join(filter(None, [*notes, ran_on([start])]))
