"""The figures of `run`'s report, each under a file name of its own."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import count

from slugify import slugify

from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.timeline import OperationTimeline, timeline_of
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import Event
from chaoslab_reports.render.charts.harms import harms_chart
from chaoslab_reports.render.charts.notice import notice_chart
from chaoslab_reports.render.charts.outcomes import outcomes_chart
from chaoslab_reports.render.charts.requests import requests_chart
from chaoslab_reports.render.charts.styles import strategy_styles
from chaoslab_reports.render.charts.sweep import sweep_chart
from chaoslab_reports.render.charts.timeline import timeline_chart
from chaoslab_reports.render.document import Chart, Figure


class RunFigures:
    """Names the figures, and gives each strategy one style in all of them. It draws nothing."""

    def __init__(
        self, matrix: ResultMatrix, history_of: Callable[[Run], Iterable[Event]], unfinished: int
    ) -> None:
        self.styles = styles = strategy_styles(matrix.starts)
        self.all = list[Figure]()
        self.outcomes = self._add("outcomes", partial(outcomes_chart, matrix, styles, unfinished))
        self.harms = self._add("harms", partial(harms_chart, matrix, styles))
        self.notice, self.requests = list[Figure](), list[Figure]()
        for slug, row in zip(_slugs(matrix.plain), matrix.plain.values(), strict=True):
            self.notice.append(self._add(f"notice-{slug}", partial(notice_chart, row, styles)))
            self.requests.append(
                self._add(f"requests-{slug}", partial(requests_chart, row, styles))
            )
        self.sweeps: dict[str, list[Figure]] = {name: [] for name in matrix.sweeps}
        sweeps = matrix.sweeps.values()
        for slug, sweep in zip(_slugs(each.stem for each in sweeps), sweeps, strict=True):
            for metric in filter(sweep.varies, sweep.readings):
                name = f"sweep-{slug}-{metric.replace('_', '-')}"
                figure = self._add(name, partial(sweep_chart, sweep, metric, styles))
                self.sweeps[sweep.name].append(figure)
        # The first operation that went wrong: from a run that failed, or else did clear harm.
        self.example: tuple[Run, OperationTimeline, Figure] | None = None
        results = sorted(matrix.results, key=lambda result: not result.did_harm)
        runs = sorted((r for each in results for r in each.runs), key=lambda r: r.verdict != "fail")
        proven = (run for run in runs if run.proves_harm or not run.in_doubt)
        if wrong := next(((r, o) for r in proven for o in r.operations if o.went_wrong), None):
            run, timeline = wrong[0], timeline_of(history_of(wrong[0]), wrong[1].id)
            draw = partial(timeline_chart, timeline)
            self.example = run, timeline, self._add("timeline", draw)

    def _add(self, name: str, draw: Callable[[], Chart | None]) -> Figure:
        self.all.append(Figure(name, draw))
        return self.all[-1]


def _slugs(names: Iterable[str]) -> list[str]:
    slugs: list[str] = []
    for name in names:
        stem = slugify(name, max_length=60) or "scenario"
        numbered = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        slugs.append(next(slug for slug in numbered if slug not in slugs))
    return slugs
