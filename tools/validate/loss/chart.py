"""The times of the exchanges under loss, in the model and on the kernel."""

from matplotlib.ticker import FuncFormatter, PercentFormatter

from chaoslab_reports.render.charts.canvas import Canvas, house_style
from chaoslab_reports.render.charts.styles import BOLD, styles_for
from chaoslab_reports.render.document import Chart

from .cases import CASES
from .comparison import Findings
from .rows import EXCHANGES, RTT_S


def chart(findings: Findings) -> Chart:
    shown = [each for each in findings.rows if each.row.case in EXCHANGES and not each.row.bare]
    styles = styles_for(list(dict.fromkeys(each.row.conditions for each in shown)))
    agreeing = sum(each.agrees for each in shown)
    with house_style():
        canvas = Canvas(
            f"The model agrees with Linux on {agreeing} of {len(shown)} curves under packet loss",
            f"Pale lines are Linux; thin ones the model. {RTT_S * 1000:.0f} ms round trip.",
            width=6.4,
        )
        for case in EXCHANGES:
            canvas.paragraph(CASES[case][1], BOLD)
            axes = canvas.axes(1.5)
            for each in (each for each in shown if each.row.case == case):
                colour, end = styles[each.row.conditions].colour, each.row.patience
                axes.step(*_curve(each.kernel, end), where="post", c=colour, lw=4, alpha=0.3)
                label = each.row.conditions.replace("%", "% loss")
                axes.step(*_curve(each.model, end), where="post", c=colour, lw=1, label=label)
                axes.set(xscale="log", xlim=(RTT_S / 3, end), ylim=(0, 1.03))
            axes.set(xlabel="seconds", ylabel="trials ended")
            axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:g}"))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.grid()
            axes.legend(loc="lower right", frameon=False)
            canvas.y += 0.5
        return canvas.finish()


def _curve(ranked: list[float], end: float) -> tuple[list[float], list[float]]:
    ended = [seconds for seconds in ranked if seconds <= end]
    shares = [count / len(ranked) for count in range(len(ended) + 1)]
    return [RTT_S / 100, *ended, end], [*shares, shares[-1]]
