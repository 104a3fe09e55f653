"""The harms chart: how often were results missed or jobs duplicated, and how sure is that?"""

from collections import Counter

from matplotlib.ticker import PercentFormatter

from chaoslab_reports.analysis.matrix import ResultMatrix
from chaoslab_reports.analysis.results import StrategyResult
from chaoslab_reports.analysis.tally import Tally
from chaoslab_reports.render.charts.canvas import INK, MUTED, Canvas, house_style, labelled_rows
from chaoslab_reports.render.charts.styles import Style
from chaoslab_reports.render.document import Chart
from chaoslab_reports.stats.confidence import bound, interval
from chaoslab_reports.wording import counted, listed

_MOST_ROWS = 30
_NO_STRATEGY = Style(MUTED, "solid", "|")
_PHRASES = {
    "missed": "results were missed",
    "duplicated": "jobs ran twice",
    "wrong": "the screen was wrong",
    "lost": "operations were lost",
    "refused": "operations were refused",
    "overdue": "jobs were overdue",
    "failed": "faults made jobs fail",
    "garbled": "messages were garbled",
    "uncompensated": "compensations were missed",
}


@house_style()
def harms_chart(matrix: ResultMatrix, styles: dict[str, Style]) -> Chart | None:
    results = [result for result in matrix.plain_results if not result.unclear]
    if not results:
        return None
    rows = [
        (_name(result), _over(result, tally) + harm, count, tally.size, styles[result.strategy])
        for result in results
        for tally in [_sample(result)]
        for harm, count in tally.harms.items()
    ]
    kinds = Counter(harm for result in results for harm in result.tally.harms)
    rows.sort(key=lambda row: -row[2] / row[3])
    subtitle = "A case is one strategy in one scenario. Bars are 95% intervals."
    if any(_sample(result).size < result.tally.size for result in results):
        subtitle += " Exposed operations are those that a fault reached."
    if len(rows) > _MOST_ROWS:
        subtitle += f" Only the {_MOST_ROWS} highest rates of {len(rows)} are drawn."
    if len(results) < len(matrix.plain_results):
        subtitle += (
            f" Left out: {counted(len(matrix.plain_results) - len(results), 'unclear case')}."
        )
    if matrix.sweeps:
        subtitle += " Sweeps have charts of their own."
    clean = Counter((c.least_sample, _over(c, _sample(c))) for c in results if c.held_up)
    rows[_MOST_ROWS:] = [
        (f"{counted(count, 'case')} that held up", f"{over}harmed", 0, size, _NO_STRATEGY)
        for (size, over), count in sorted(clean.items())
    ]
    canvas = Canvas(title(kinds, len(results)), subtitle)
    labels = [
        (f"{who}: {count:,} of {size:,} {harm} ({bound(count, size)})", INK if count else MUTED)
        for who, harm, count, size, _ in rows
    ]
    axes, heights = labelled_rows(canvas, labels)
    for y, (_, _, count, size, style) in zip(heights, rows, strict=True):
        axes.plot(interval(count, size), (y, y), color=style.colour, linewidth=2.5, alpha=0.55)
        axes.plot(count / size, y, marker=style.marker, color=style.colour, clip_on=False)
    axes.set(xlim=(0, min(1, axes.get_xlim()[1])), xlabel="Share of operations (%)")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return canvas.finish()


def _sample(result: StrategyResult) -> Tally:
    """The operations to take a rate of. Unharmed ones that no fault reached would water it down."""
    exposed = result.tally.exposed
    return exposed if exposed and exposed.harmed == result.tally.harmed else result.tally


def _over(result: StrategyResult, sample: Tally) -> str:
    return "exposed " * (sample.size < result.tally.size)


def _name(result: StrategyResult) -> str:
    undecided = result.tally.undecided
    return f"{result.strategy} in {result.scenario}" + f", with {undecided:,} undecided" * bool(
        undecided
    )


def title(kinds: Counter[str], cases: int) -> str:
    """In how many cases each harm was done."""
    if not kinds:
        return f"No result was missed and no job ran twice in {counted(cases, 'case')}"
    whole = counted(cases, "case")
    found = (f"{_PHRASES[harm]} in {count} of {whole}" for harm, count in kinds.most_common())
    return listed(found).capitalize()
