"""Fills the grid's page, which shares its style with the page of a run."""

from chaoslab_reports import wording
from chaoslab_reports.render.document import Chart
from chaoslab_reports.render.page.render import environment
from chaoslab_reports.safeguards import costs, findings, labels, notes
from chaoslab_reports.safeguards.catalog import SAFEGUARDS
from chaoslab_reports.safeguards.grid import SafeguardGrid


def report_html(grid: SafeguardGrid, cost_chart: Chart) -> bytes:
    page = environment("chaoslab_reports.safeguards").get_template("safeguards.html")
    return page.render(
        grid=grid,
        prices=costs.Costs(grid),
        cost_chart=cost_chart,
        safeguards=SAFEGUARDS,
        costs=costs,
        findings=findings,
        labels=labels,
        notes=notes,
        wording=wording,
    ).encode()
