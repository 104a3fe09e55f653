"""The notice chart: how long after a job's end, or an outage's, did the screen show it?"""

import math
from bisect import bisect_left

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, PercentFormatter

from chaoslab_reports.analysis.findings import delay_metric, gaps_that_matter
from chaoslab_reports.analysis.ranking import Ranking
from chaoslab_reports.analysis.stacks import ran_on
from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import PercentileOf
from chaoslab_reports.render.charts.canvas import MARGIN, Canvas, house_style
from chaoslab_reports.render.charts.styles import SMALL, Style
from chaoslab_reports.render.document import Chart
from chaoslab_reports.render.sentences import chart_titles
from chaoslab_reports.stats.confidence import percentile
from chaoslab_reports.wording import seconds

_SHORTEST_S = 0.01  # a logarithmic axis has no zero
_MOST_POINTS = 500
_NOTABLE_S = 1.0
# For each metric: what its times run from, and which results have one.
_MEASURED = {
    "notice_p99_s": ("the job ended, in the foreground", "the jobs that ended"),
    "recovery_s": ("the last fault ended", "the results that were waiting when the outage ended"),
}


@house_style()
def notice_chart(row: list[StrategyResult], styles: dict[str, Style]) -> Chart | None:
    """Under an outage it draws the time to recover. None if the strategies do not differ."""
    metric = delay_metric(row)
    after, of = _MEASURED[metric]
    every = {result: sorted(_sample(metric, result)) for result in row}
    samples = {result: times for result, times in every.items() if times}
    if not _differ(samples, metric):
        return None
    subtitle = f"Of {of}. A line that ends below 100% left results unshown."
    title = f"{row[0].title}: {chart_titles.notice(row, metric)}"
    canvas = Canvas(title, f"{subtitle} {ran_on([row[0].start])}")
    axes = canvas.axes(1.9)
    shown = (time for times in samples.values() for time in times if time < math.inf)
    times = [max(time, _SHORTEST_S) for time in shown]
    left = max(_SHORTEST_S, 10 ** math.floor(math.log10(min(times, default=1) * 0.99)))
    right = max(max(times, default=60) * 2, left * 30)
    _label(axes, left, right, after)
    canvas.y += 0.52
    for index, (result, own) in enumerate(samples.items()):
        style = styles[result.strategy]
        line = Line2D(*_curve(own, left, right), drawstyle="steps-post")
        line.set(color=style.colour, linestyle=style.line, marker=style.marker, linewidth=1.6)
        # Markers are staggered, so that lines which coincide can still be told apart.
        line.set(markersize=4.5, markevery=(0.2 * (index + 0.5) / len(samples), 0.2))
        axes.add_line(line)
        _legend_entry(canvas, style, result, own)
    return canvas.finish()


def _sample(metric: str, result: StrategyResult) -> list[float]:
    of = METRICS[metric].estimator
    return of.sample(result.tally.operations) if isinstance(of, PercentileOf) else []


def _differ(samples: dict[StrategyResult, list[float]], metric: str) -> bool:
    """Whether the strategies' times differ, or a lone one's are long enough to be of interest."""
    if len(samples) == 1:
        return next(iter(samples.values()))[-1] >= _NOTABLE_S
    unshown = {times[-1] == math.inf for result, times in samples.items() if not result.missed_few}
    return len(unshown) > 1 or bool(gaps_that_matter(Ranking(list(samples), metric)))


def _curve(notices: list[float], left: float, right: float) -> tuple[list[float], list[float]]:
    shown = bisect_left(notices, math.inf)
    ranks = sorted({math.ceil(shown * step / _MOST_POINTS) for step in range(_MOST_POINTS)} - {0})
    ranks += [shown] * bool(shown)
    points = [(max(notices[rank - 1], _SHORTEST_S), rank / len(notices)) for rank in ranks]
    # Markers fall only on points, so the flat stretches need some too.
    for step in range(41):
        time = left * (right / left) ** (step / 40)
        points.append((time, max((share for at, share in points if at <= time), default=0)))
    points.sort()
    return [time for time, _ in points], [share for _, share in points]


def _label(axes: Axes, left: float, right: float, after: str) -> None:
    axes.set(xscale="log", xlim=(left, right), ylim=(-0.04, 1.04), yticks=(0, 0.5, 1))
    axes.set(xlabel=f"Time since {after} (s, log scale)", ylabel="Results shown")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if right / left < 2000 else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()


def _legend_entry(canvas: Canvas, style: Style, result: StrategyResult, times: list[float]) -> None:
    canvas.legend_line(MARGIN, 0.4, style)
    figures = f"median {seconds(percentile(times, 50))}, p99 {seconds(percentile(times, 99))}"
    if never := times.count(math.inf):
        figures += f", {never:,} of {len(times):,} never shown"
    doubt = " (unclear)" if result.unclear else ""
    canvas.paragraph(f"{result.label}{doubt}: {figures}", SMALL, x=MARGIN + 0.48)
