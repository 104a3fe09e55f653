"""Each run's median time to notice, on both engines."""

import math
from collections.abc import Sequence

from chaoslab_reports.render.charts.canvas import Canvas, house_style
from chaoslab_reports.render.charts.styles import INK, RULE
from tools.validate.engines.comparison import NOTICE_SHARE, Comparison, notice

_LIVE = "#d55e00"
_LEAST_S = 0.02  # where the logarithmic axis begins


def draw(comparisons: Sequence[Comparison], notice_s: float) -> bytes:
    rows = [
        (f"{each.pair.scenario.name}, {each.pair.sim.start.strategy}", sim, live)
        for each in comparisons
        if (sim := notice(each.pair.sim)) is not None
        and (live := notice(each.pair.live)) is not None
        and math.inf not in (sim, live)
    ]
    reaches = [max(NOTICE_SHARE * sim, notice_s) for _, sim, _ in rows]
    close = sum(abs(live - sim) <= at for (_, sim, live), at in zip(rows, reaches, strict=True))
    with house_style():
        canvas = Canvas(
            f"The median time to notice is within the bound in {close} of {len(rows)} runs",
            f"Ring: sim. Dot: live. Grey: {NOTICE_SHARE:.0%} or {notice_s * 1000:.0f} ms around "
            'sim. Runs whose median is "never" are in the table only.',
            width=6.6,
        )
        axes = canvas.axes(0.19 * len(rows), left=2.2)
        for y, ((_, sim, live), reach) in enumerate(zip(rows, reaches, strict=True)):
            axes.plot([max(_LEAST_S, sim - reach), sim + reach], [y, y], color=RULE, linewidth=9)
            axes.plot(sim, y, "o", color=INK, markerfacecolor="none", markersize=7)
            axes.plot(live, y, "o", color=_LIVE, markersize=3.5)
        axes.set_xscale("log")
        axes.set_xlim(left=_LEAST_S)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.set_yticks(range(len(rows)), [name for name, _, _ in rows])
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.set_xlabel("Median time to notice (s)")
        axes.grid(axis="x")
        canvas.y += 0.45
        return canvas.finish().png
