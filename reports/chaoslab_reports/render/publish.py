"""Every file that is made from a set of runs."""

from collections.abc import Callable, Iterator, Sequence

from chaoslab_reports.analysis.baseline.comparison import Comparison
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import Event
from chaoslab_reports.render.files.junit import junit_xml
from chaoslab_reports.render.files.operations import operations_csv
from chaoslab_reports.render.files.results import results_json
from chaoslab_reports.render.files.summary import summary_md


def publish(
    runs: Sequence[Run],
    history_of: Callable[[Run], Sequence[Event]],
    *,
    unfinished: int = 0,
    comparison: Comparison | None = None,
    draw: bool = True,
) -> Iterator[tuple[str, bytes]]:
    """Each file's relative POSIX path and content.

    The data files come first, so that they are safe if drawing is interrupted. `unfinished`
    counts the planned runs that are not among `runs`. Without `draw` there is no page or chart.
    """
    grid = Grid(runs)
    yield "operations.csv", operations_csv(runs)
    yield "results.json", results_json(runs, comparison, unfinished)
    yield "summary.md", summary_md(grid, unfinished, comparison)
    yield "junit.xml", junit_xml(grid, unfinished, comparison)
    if not draw:
        return

    # Matplotlib is slow to import, and most commands and worker processes never draw.
    from chaoslab_reports.render.charts.gallery import Gallery
    from chaoslab_reports.render.page.render import report_html

    gallery = Gallery(grid, history_of, unfinished)
    for name, chart in gallery.charts.items():
        yield f"charts/{name}.png", chart.png
        yield f"charts/{name}.svg", chart.svg
    yield "report.html", report_html(grid, gallery, unfinished, comparison)
