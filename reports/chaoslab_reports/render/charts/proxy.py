"""The chart of a real app's requests: how hard did it try, and when?"""

import math

from matplotlib.ticker import MaxNLocator

from chaoslab_reports.analysis.proxy import ProxyFindings
from chaoslab_reports.render.charts.canvas import Canvas, fault_key, house_style, shade_faults
from chaoslab_reports.render.document import Chart
from chaoslab_reports.wording import counted, number

_MOST_BARS = 300
_BLUE = "#0072b2"


def requests_chart(found: ProxyFindings) -> Chart:
    duration = max(1.0, found.history.end)
    step = math.ceil(duration / _MOST_BARS)
    bars = [0] * (int(duration) // step + 1)
    for second, count in found.run.requests_per_second.items():
        index = min(second // step, len(bars) - 1)
        bars[index] = max(bars[index], count)
    windows = [fault.window for fault in found.faults]
    notes = ["All that the app sent, whether or not it crossed the link.", fault_key(windows)]
    if step > 1:
        notes.append(f"Each bar is the busiest second of {step}.")
    unit, unit_s = ("min", 60) if duration > 600 else ("s", 1)
    with house_style():
        canvas = Canvas(_finding(found), " ".join(filter(None, notes)))
        axes = canvas.axes(1.5)
        edges = [index * step / unit_s for index in range(len(bars) + 1)]
        # Not solid, or a storm would hide the fault that caused it.
        axes.fill_between(edges, [*bars, 0], step="post", color=_BLUE, alpha=0.7, linewidth=0.4)
        shade_faults(axes, windows, unit_s)
        axes.set(xlim=(0, duration / unit_s), ylim=(0, max(1, *bars) * 1.15), ylabel="req/s")
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.set_xlabel(f"Time since the proxy started ({unit})")
        canvas.y += 0.4
        return canvas.finish()


def _finding(found: ProxyFindings) -> str:
    during, outside = found.during_faults.per_minute, found.outside_faults.per_minute
    if during is None:
        return f"The app peaked at {counted(found.peak_rps, 'request')} a second"
    rest = "" if outside is None else f", and {number(outside)} outside them"
    return f"The app sent {number(during)} requests a minute during faults{rest}"
