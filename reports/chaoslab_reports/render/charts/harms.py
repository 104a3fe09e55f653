"""The harms chart: how often was each harm done, and how sure is that?"""

from collections import Counter

from matplotlib.ticker import PercentFormatter

from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.stacks import ran_on
from chaoslab_reports.analysis.strategy_result import StrategyResult, Tally
from chaoslab_reports.render.charts.canvas import Canvas, house_style
from chaoslab_reports.render.charts.styles import INK, MUTED, Style
from chaoslab_reports.render.document import Chart
from chaoslab_reports.render.sentences import chart_titles
from chaoslab_reports.render.sentences.findings import harm_counts
from chaoslab_reports.stats.confidence import bound, interval
from chaoslab_reports.wording import counted

_MOST_ROWS = 30
_HELD_UP = Style(MUTED, "solid", "|")


@house_style()
def harms_chart(matrix: ResultMatrix, styles: dict[str, Style]) -> Chart | None:
    results = [result for result in matrix.plain_results if not result.unclear]
    if not any(result.went_wrong for result in results):
        return None
    rows = []  # each a label, a count, what that is out of, and a style
    for result in results:
        name = f"{result.label} in {matrix.labelled(result.scenario, [result])}"
        tally = _sample(result)
        if result.tally.undecided:
            name += f", with {result.tally.undecided:,} undecided"
        for harm, count in harm_counts(tally).items():
            label = f"{name}: {count:,} of {tally.size:,} {_over(result)}{harm}"
            rows.append((label, count, tally.size, styles[result.strategy]))
    rows.sort(key=lambda row: -row[1] / row[2])
    subtitle = "A case is one strategy in one scenario. Bars are 95% intervals."
    if any(map(_over, results)):
        subtitle += " Exposed operations are those that a fault reached."
    if len(rows) > _MOST_ROWS:
        subtitle += f" Only the {_MOST_ROWS} highest rates of {len(rows)} are drawn."
    if left_out := len(matrix.plain_results) - len(results):
        subtitle += f" Left out: {counted(left_out, 'unclear case')}."
    if matrix.sweeps:
        subtitle += " Sweeps have charts of their own."
    subtitle += f" {ran_on([result.start for result in results])}"
    clean = Counter((result.least_sample, _over(result)) for result in results if result.held_up)
    rows[_MOST_ROWS:] = [
        (f"{counted(count, 'case')} that held up: 0 of {size:,} {over}harmed", 0, size, _HELD_UP)
        for (size, over), count in sorted(clean.items())
    ]
    canvas = Canvas(chart_titles.harms(results), subtitle)
    labels = [(f"{label} ({bound(n, size)})", INK if n else MUTED) for label, n, size, _ in rows]
    axes, heights = canvas.labelled_rows(labels)
    for y, (_, count, size, style) in zip(heights, rows, strict=True):
        axes.plot(interval(count, size), (y, y), color=style.colour, linewidth=2.5, alpha=0.55)
        axes.plot(count / size, y, marker=style.marker, color=style.colour, clip_on=False)
    axes.set(xlim=(0, min(1, axes.get_xlim()[1])), xlabel="Share of operations (%)")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return canvas.finish()


def _sample(result: StrategyResult) -> Tally:
    """The operations to take a rate of. Unharmed ones that no fault reached would water it down."""
    exposed = result.tally.partly_exposed
    return exposed if exposed and exposed.harmed == result.tally.harmed else result.tally


def _over(result: StrategyResult) -> str:
    return "exposed " * (_sample(result).size < result.tally.size)
