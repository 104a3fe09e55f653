"""The requests chart: how hard did each strategy, or a real app, hit the gateway, and when?"""

import math

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from chaoslab_reports.analysis.proxy import ProxyFindings
from chaoslab_reports.analysis.results import StrategyResult
from chaoslab_reports.checker.run import Run
from chaoslab_reports.render.charts.canvas import INK, Canvas, fault_key, house_style, shade_faults
from chaoslab_reports.render.charts.styles import Style
from chaoslab_reports.render.document import Chart
from chaoslab_reports.wording import between, counted, listed, number

_MOST_BARS = 900


@house_style()
def requests_chart(row: list[StrategyResult], styles: dict[str, Style]) -> Chart | None:
    """Requests a second in one seed's runs: a mean over seeds would flatten the peaks."""
    seed = row[0].start.seed
    runs = [run for result in row for run in result.runs if run.start.seed == seed]
    if not any(run.requests_per_second for run in runs):
        return None
    duration = max(1, *(run.simulated_s for run in runs))
    step = math.ceil(duration / _MOST_BARS)
    unit, unit_s = _unit(duration)
    capacity = runs[0].start.capacity
    top = max(map(_peak, runs))
    if capacity and capacity <= 3 * top:
        top = max(top, capacity)
    canvas = Canvas(f"{row[0].scenario}: {title(runs)}", _key(runs, step, top))
    for run in runs:
        doubt = " (inconclusive)" if run.in_doubt else ""
        figures = f"peak {_peak(run):,} a second, {sum(run.requests_per_second.values()):,} in all"
        canvas.paragraph(f"{run.start.strategy}{doubt}: {figures}", x=0.7, size=8.5)
        axes = canvas.axes(0.5 if len(runs) > 2 else 1.1)
        canvas.y += 0.08
        _plot(axes, run, duration, step, styles[run.start.strategy].colour)
        shade_faults(axes, run.fault_windows, unit_s)
        if capacity:
            axes.axhline(capacity, color=INK, linestyle="dashed", linewidth=0.7)
        axes.set(xlim=(0, duration / unit_s), ylim=(0, top * 1.08), ylabel="req/s")
        axes.yaxis.set_major_locator(MaxNLocator(2, integer=True))
        if run is not runs[-1]:
            axes.set_xticks([])
    axes.set_xlabel(f"Time since the run began ({unit})")
    canvas.y += 0.34
    return canvas.finish()


@house_style()
def real_app_chart(found: ProxyFindings) -> Chart:
    """Requests a second from the app behind the proxy."""
    duration, windows = max(1.0, found.history.end), [fault.window for fault in found.faults]
    step, (unit, unit_s) = math.ceil(duration / _MOST_BARS), _unit(duration)
    during, outside = found.during_faults.per_minute, found.outside_faults.per_minute
    finding = f"The app peaked at {counted(found.peak_rps, 'request')} a second"
    if during is not None:
        rest = "" if outside is None else f", and {number(outside)} outside them"
        finding = f"The app sent {number(during)} requests a minute during faults{rest}"
    notes = ["All that the app sent, whether or not it crossed the link.", fault_key(windows)]
    notes += [f"Each bar is the busiest second of {step}."] * (step > 1)
    canvas = Canvas(finding, " ".join(filter(None, notes)))
    axes = canvas.axes(1.5)
    # Not solid, or a storm would hide the fault that caused it.
    _plot(axes, found.run, duration, step, "#0072b2b3")
    shade_faults(axes, windows, unit_s)
    axes.set(xlim=(0, duration / unit_s), ylim=(0, found.peak_rps * 1.15), ylabel="req/s")
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set_xlabel(f"Time since the proxy started ({unit})")
    canvas.y += 0.4
    return canvas.finish()


def _unit(duration: float) -> tuple[str, int]:
    return ("h", 3600) if duration > 10_800 else ("min", 60) if duration > 600 else ("s", 1)


def _plot(axes: Axes, run: Run, duration: float, step: int, colour: str) -> None:
    """Draws a bar for the busiest second of every `step`."""
    bars = [0] * (int(duration) // step + 1)
    for second, count in run.requests_per_second.items():
        index = min(second // step, len(bars) - 1)
        bars[index] = max(bars[index], count)
    edges = [index * step / _unit(duration)[1] for index in range(len(bars) + 1)]
    axes.fill_between(edges, [*bars, 0], step="post", color=colour, linewidth=0.4)


def title(runs: list[Run]) -> str:
    """Who peaked highest."""
    peaks = {run.start.strategy: _peak(run) for run in runs if not run.in_doubt}
    if not peaks:
        return "the runs are inconclusive, so their load supports no claim"
    high = max(peaks.values())
    busiest = [name for name in peaks if peaks[name] == high]
    found = f"{listed(busiest, 4)} {'tie, peaking' if len(busiest) > 1 else 'peaked'} at "
    found += f"{counted(high, 'request')} a second"
    # The quietest is not singled out: it may be quiet only because it gave up.
    if rest := sorted((peak, name) for name, peak in peaks.items() if peak < high):
        who = rest[0][1] if len(rest) == 1 else "the others"
        found += f", {who} at {between([f'{peak:,}' for peak, _ in rest])}"
    return found


def _peak(run: Run) -> int:
    return max(run.requests_per_second.values(), default=0)


def _key(runs: list[Run], step: int, top: int) -> str:
    start = runs[0].start
    notes = [
        f"Requests at the gateway from {counted(len(start.devices), 'device')}, seed {start.seed}."
    ]
    if step > 1:
        notes.append(f"Each bar is the busiest second of {step}.")
    windows = [window for run in runs for window in run.fault_windows]
    notes.append(fault_key(windows))
    if any(window.began.device is not None for window in windows):
        notes.append("A fault is drawn if it is on any device.")
    if start.capacity:
        look = "Dashed: capacity" if start.capacity <= top else "Capacity is off the scale"
        notes.append(f"{look}, {start.capacity:,} a second.")
    return " ".join(filter(None, notes))
