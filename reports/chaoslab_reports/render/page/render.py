"""Fills the page's template."""

import base64
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from chaoslab_reports import wording
from chaoslab_reports.analysis import findings
from chaoslab_reports.analysis.baseline.comparison import Comparison
from chaoslab_reports.analysis.costs import costs
from chaoslab_reports.analysis.grid import Grid, run_name
from chaoslab_reports.analysis.overall import overall
from chaoslab_reports.analysis.problems import problems
from chaoslab_reports.analysis.sweeps import digest, quantities
from chaoslab_reports.render import overview
from chaoslab_reports.render.charts.gallery import Gallery
from chaoslab_reports.render.escaping import printable
from chaoslab_reports.render.page import setting, tables
from chaoslab_reports.render.side_tables import SIDE_TABLES
from chaoslab_reports.render.tiles import LOOKS, glossary, tile


def report_html(
    grid: Grid, gallery: Gallery, unfinished: int, comparison: Comparison | None = None
) -> bytes:
    page = (
        environment()
        .get_template("report.html")
        .render(
            grid=grid,
            gallery=gallery,
            overall=overall(grid.runs, comparison, unfinished),
            unfinished=unfinished,
            comparison=comparison,
            looks=LOOKS,
            glossary=glossary(grid),
            problems=problems(grid),
            digest=digest,
            quantities=quantities,
            side_tables=SIDE_TABLES,
            costs=costs,
            findings=findings,
            overview=overview,
            setting=setting,
            tables=tables,
            wording=wording,
            run_name=run_name,
            tile=tile,
        )
    )
    return page.encode()


def environment(*packages: str) -> Environment:
    """With the templates of `packages` too."""
    made = Environment(
        loader=ChoiceLoader(
            [PackageLoader(name) for name in (*packages, "chaoslab_reports.render.page")]
        ),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_text,
    )
    made.filters["base64"] = lambda content: Markup(base64.b64encode(content).decode())
    return made


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value
