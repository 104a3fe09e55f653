"""Every file that is made from the grid."""

from collections.abc import Iterator

from chaoslab_reports.render.files.operations import operations_csv
from chaoslab_reports.render.files.results import results_json
from chaoslab_reports.safeguards.catalog import FRAGMENT
from chaoslab_reports.safeguards.fragment import fragment_md
from chaoslab_reports.safeguards.grid import SafeguardGrid


def publish(grid: SafeguardGrid) -> Iterator[tuple[str, bytes]]:
    """Each file's relative POSIX path and content, with the data first as in any report."""
    yield "operations.csv", operations_csv(grid.runs)
    yield "results.json", results_json(grid.runs)
    fragment = fragment_md(grid)
    yield FRAGMENT, fragment
    yield "summary.md", b"## Which safeguard does each transport need?\n\n" + fragment

    # Matplotlib is slow to import, and most commands and worker processes never draw.
    from chaoslab_reports.render.charts.figure import house_style
    from chaoslab_reports.safeguards.cost_chart import cost_chart
    from chaoslab_reports.safeguards.grid_chart import grid_chart
    from chaoslab_reports.safeguards.page import report_html

    with house_style():
        charts = {"safeguards": grid_chart(grid), "safeguard-costs": cost_chart(grid)}
    for name, chart in charts.items():
        yield f"charts/{name}.png", chart.png
        yield f"charts/{name}.svg", chart.svg
    yield "report.html", report_html(grid, charts["safeguard-costs"])
