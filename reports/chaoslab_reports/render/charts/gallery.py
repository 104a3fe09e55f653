"""All the charts of a report, each under a file name of its own."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count

from slugify import slugify

from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.analysis.story import Story, tell
from chaoslab_reports.analysis.sweeps.sweep import Sweep
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import Event
from chaoslab_reports.render.charts.figure import house_style
from chaoslab_reports.render.charts.harms import harms_chart
from chaoslab_reports.render.charts.notice import notice_chart
from chaoslab_reports.render.charts.outcomes import outcomes_chart
from chaoslab_reports.render.charts.requests import requests_chart
from chaoslab_reports.render.charts.styles import pens_for
from chaoslab_reports.render.charts.sweep import sweep_chart
from chaoslab_reports.render.charts.timeline import timeline_chart
from chaoslab_reports.render.document import Chart


class Gallery:
    """A chart that would have nothing to show is left out."""

    def __init__(
        self, grid: Grid, history_of: Callable[[Run], Sequence[Event]], unfinished: int
    ) -> None:
        rows = ([cell.strategy for cell in row] for row in grid.rows.values())
        # The first colours are the easiest to tell apart, so they go to those drawn most often.
        by_use = Counter(cell.strategy for cell in grid.cells).most_common()
        self.pens = pens_for([name for name, _ in by_use], rows)
        self.example = _example(grid, history_of)
        self.charts: dict[str, Chart] = {}
        self.of_sweep: dict[str, list[Chart]] = {}
        with house_style():
            self._add("outcomes", outcomes_chart(grid, unfinished) if grid.cells else None)
            self._add("harms", harms_chart(grid, self.pens))
            for slug, row in zip(_slugs(list(grid.plain)), grid.plain.values(), strict=True):
                self._add(f"notice-{slug}", notice_chart(row, self.pens))
                self._add(f"requests-{slug}", requests_chart(row, self.pens))
            self._add_sweeps(list(grid.sweeps.values()))
            if self.example:
                run, story = self.example
                self._add("timeline", timeline_chart(run, story, self.pens[run.start.strategy]))

    def of_kind(self, kind: str) -> list[Chart]:
        return [chart for name, chart in self.charts.items() if name.split("-")[0] == kind]

    def _add_sweeps(self, sweeps: list[Sweep]) -> None:
        for slug, sweep in zip(_slugs([each.stem for each in sweeps]), sweeps, strict=True):
            charts = {metric: sweep_chart(sweep, metric, self.pens) for metric in sweep.readings}
            self.of_sweep[sweep.name] = list(charts.values())
            for metric, chart in charts.items():
                self._add(f"sweep-{slug}-{metric.replace('_', '-')}", chart)

    def _add(self, name: str, chart: Chart | None) -> None:
        if chart:
            self.charts[name] = chart


def _example(grid: Grid, history_of: Callable[[Run], Sequence[Event]]) -> tuple[Run, Story] | None:
    """The first operation that went wrong, from a run that failed if there is one."""
    for run in sorted(grid.runs, key=lambda run: run.verdict != "fail"):
        for operation in run.operations:
            if operation.went_wrong and (run.proves_harm or not run.in_doubt):
                return run, tell(history_of(run), operation.id)
    return None


def _slugs(names: list[str]) -> list[str]:
    slugs: list[str] = []
    for name in names:
        stem = slugify(name, max_length=60) or "scenario"
        numbered = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        slugs.append(next(slug for slug in numbered if slug not in slugs))
    return slugs
