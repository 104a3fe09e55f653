"""The picture that `chaoslab chart` makes: one metric, on a slide or a page."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from chaoslab_reports.analysis.ranking import Ranking
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.stacks import ran_on
from chaoslab_reports.analysis.strategy_result import StrategyResult
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import PercentileOf
from chaoslab_reports.render.charts.canvas import DoesNotFit, Page, PageCanvas, house_style
from chaoslab_reports.render.charts.intervals import draw_intervals
from chaoslab_reports.render.charts.styles import Style
from chaoslab_reports.render.charts.sweep import draw_sweep, method
from chaoslab_reports.render.sentences import chart_titles
from chaoslab_reports.render.sentences.sweeps import finding, heading
from chaoslab_reports.wording import count_range, counted, listed

# Each size's pages, of which the first that has room is used. A slide is drawn small and shown at
# 13.33 inches, which makes text of 9 points 15, or 12 on the second. A document's page is the
# text block of Letter paper.
PAGES = {
    "slide": (Page(8, 4.5, 240, is_filled=True), Page(10, 5.625, 192, is_filled=True)),
    "doc": (Page(6.5, 9, 300, is_filled=False),),
}


class Picture(NamedTuple):
    """A chart's file, and the title that it got."""

    title: str
    content: bytes


class NoValue(Exception):
    """No run has a value for the metric."""


@house_style()
def presentation_chart(
    matrix: ResultMatrix,
    metric: str,
    styles: Mapping[str, Style],
    *,
    size: str,
    file_format: str,
    title: str | None = None,
    unfinished: int = 0,
) -> Picture:
    """A sweep by itself is drawn along its keys. Otherwise each scenario or point has a panel."""
    results = [result for row in matrix.unfolded.values() for result in row]
    sweep = next(iter(matrix.sweeps.values()), None) if len(matrix.rows) == 1 else None
    panels: dict[str, Ranking] = {}
    if sweep:
        if metric not in sweep.readings:
            raise NoValue
        keys = listed(axis.words for axis in sweep.axes)
        claims, topic, where = [finding(sweep, metric)], f"{heading(metric)} by {keys}", sweep.name
    else:
        rows = matrix.unfolded.items()
        panels = {matrix.labelled(name, row): Ranking(row, metric) for name, row in rows}
        if not any(each.readings for each in panels.values()):
            raise NoValue
        where = next(iter(panels)) if len(panels) == 1 else counted(len(panels), "scenario")
        claims, topic = chart_titles.rankings([*panels.values()]), f"{heading(metric)} in {where}"
    titles = [title] if title else [*map(chart_titles.brief, [*claims, topic, heading(metric)])]
    notes = " ".join(filter(None, _notes(results, metric, unfinished)))
    styles = {name: style for name, style in styles.items() if name in matrix.strategies}
    chosen = PAGES[size][0].first_to_fit(titles)
    if claims and not title and chosen != titles[0]:  # what the title had no room for
        where += claims[0].removeprefix(heading(metric))
    subtitle = f"{'Scenario ' * (len(panels) < 2)}{where}. {ran_on(matrix.starts)}"
    for page in PAGES[size]:
        canvas = PageCanvas(chosen, subtitle, page)
        try:
            if sweep:
                draw_sweep(canvas, sweep, metric, styles, notes)
            else:
                draw_intervals(canvas, panels, styles, notes)
            return Picture(chosen, canvas.export(file_format))
        except DoesNotFit:
            continue
    raise DoesNotFit


def _notes(results: Sequence[StrategyResult], metric: str, unfinished: int) -> Iterator[str]:
    """The sample, the method, and what the figures leave out."""
    record = METRICS[metric]
    sizes = [sum(len(run.operations) for run in result.runs) for result in results]
    yield f"{count_range(sizes)} operation{'s' * (max(sizes) != 1)} each."
    yield method(metric, [len(result.runs) for result in results])
    if record.model:
        yield record.model
    if record.unit.kind == "seconds":
        unshown, whole = Counter[str](), Counter[str]()
        for result in results:
            operations = [each for run in result.runs for each in run.operations]
            unshown[result.label] += sum(each.wait_s == math.inf for each in operations)
            whole[result.label] += len(operations)
        if counts := [f"{name} {n:,} of {whole[name]:,}" for name, n in unshown.most_common() if n]:
            yield f"A finite time says nothing of results never shown: {listed(counts, 5)}."
        if isinstance(record.estimator, PercentileOf) and any(r.was_cut_off for r in results):
            yield "Times include outages." * (metric != "recovery_s")
    if unfinished:
        yield f"{counted(unfinished, 'planned run')} did not finish."
