"""The grid in a terminal, with the answer last, where the eye lands."""

from collections.abc import Iterable

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from chaoslab_reports.render.escaping import printable
from chaoslab_reports.safeguards import findings, notes
from chaoslab_reports.safeguards.catalog import SAFEGUARDS
from chaoslab_reports.safeguards.costs import HEADINGS, Costs
from chaoslab_reports.safeguards.grid import Block, SafeguardGrid
from chaoslab_reports.safeguards.labels import Rows, Tone, block_rows, summary_rows
from chaoslab_reports.wording import interrupted

_STYLES: dict[Tone, str] = {
    "needed": "bold red",
    "saves": "yellow",
    "unclear": "magenta",
    "held": "green",
    "plain": "dim",
    "absent": "dim",
}


def terminal_report(grid: SafeguardGrid) -> RenderableType:
    costs = Costs(grid)
    prices = _table("Transport", (f"{heading}  " for heading in HEADINGS.values()))
    for transport, row in costs.rows().items():
        prices.add_row(transport, *row)
    closing = [
        Text(f"{findings.headline(grid)}.", "bold"),
        Text(printable(f"With every safeguard on, {findings.findings(grid)['all on']}")),
        *([Text(interrupted(grid.unfinished), "bold red")] if grid.unfinished else []),
    ]
    parts = [
        *(_fault(grid, block) for block in grid.blocks),
        Text("\n".join([*notes.legend(grid), notes.LEFT_OUT]), "dim"),
        Group(prices, Text(costs.caption, "dim")),
        _answers(grid, "Safeguard", summary_rows(grid)),
        Text(" ".join(notes.limits(grid)), "dim"),
        Group(*closing),
    ]
    return Group(*(line for part in parts for line in (Text(), part)))


def _fault(grid: SafeguardGrid, block: Block) -> RenderableType:
    title = Text.assemble((printable(block.name), "bold"), f": {printable(block.description)}")
    # "No" moves into the heading, which keeps five transports within 80 columns.
    rows = {heading.removeprefix("no "): row for heading, row in block_rows(block).items()}
    rows = {"(all on)": rows.pop("all on"), **rows}
    return Group(title, _answers(grid, "Without", rows))


def _answers(grid: SafeguardGrid, corner: str, rows: Rows) -> Table:
    table = _table(corner, grid.transports)
    # Equal columns, so that each transport stays in one place from table to table.
    table.expand = True
    table.columns[0].width = max(map(len, SAFEGUARDS))
    for column in table.columns[1:]:
        column.ratio = 1
    for heading, labels in rows.items():
        table.add_row(heading, *(Text(label.text, _STYLES[label.tone]) for label in labels))
    return table


def _table(corner: str, headings: Iterable[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for heading in (corner, *headings):
        table.add_column(Text(heading), overflow="fold")
    return table
