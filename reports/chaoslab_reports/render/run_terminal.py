"""The results in a terminal. Colour only repeats what the words say."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from chaoslab_reports.analysis.baseline.comparison import Comparison
from chaoslab_reports.analysis.findings import headline, not_never
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.analysis.overall import overall
from chaoslab_reports.analysis.problems import problems
from chaoslab_reports.analysis.sweeps import digest
from chaoslab_reports.analysis.sweeps.finding import finding
from chaoslab_reports.analysis.sweeps.sweep import Sweep
from chaoslab_reports.checker.run import Run
from chaoslab_reports.render.escaping import printable
from chaoslab_reports.render.overview import (
    COLUMNS,
    legend,
    overview_row,
    standing_label,
    timing_doubt,
    verdict_label,
)
from chaoslab_reports.render.side_tables import SIDE_TABLES, Rows, SideTable, row_label

_STANDING_STYLES = {"held up": "green", "went wrong": "red", "unclear": "yellow"}
_VERDICT_STYLES = {"fail": "bold red", "inconclusive": "bold yellow", "pass": "", "none": "dim"}
_OVERALL_STYLES = _VERDICT_STYLES | {"pass": "bold green", "none": "bold"}


def terminal_table(
    runs: Sequence[Run], comparison: Comparison | None = None, unfinished: int = 0
) -> RenderableType:
    """Print it with `crop=False`, or Rich cuts a long replay command short."""
    found = overall(runs, comparison, unfinished)
    verdict = _line(found.line, _OVERALL_STYLES[found.verdict])
    if not runs:
        return verdict
    grid = Grid(runs)
    key = Text(f"{legend(grid)} {not_never(grid)} {timing_doubt(grid)}".strip(), "dim")
    blocks: list[RenderableType] = [_table(grid)] if grid.plain else []
    blocks += [_side(side, rows) for side in SIDE_TABLES if (rows := side.rows(grid.plain))]
    blocks += [*map(_sweep, grid.sweeps.values()), key]
    spaced = (part for block in blocks for part in (block, Text()))
    return Group(
        verdict,
        *map(_line, found.notes),
        Text(),
        *spaced,
        Text(f"{printable(headline(grid))}.", "bold"),
        *_problems(grid),
        *([_comparison(comparison)] if comparison else []),
        Text(),
        verdict,  # again, since a long table scrolls the first out of sight
    )


def _comparison(comparison: Comparison) -> RenderableType:
    lines = [Text(), Text(printable(comparison.headline), "bold")]
    for pair in comparison.noteworthy:
        label, style = ("WORSE", "bold red") if pair.regressions else (pair.standing, "")
        lines.append(Text(f"{label}: {printable(pair.name)}", style))
        lines += [Text(f"  {printable(line)}") for line in pair.regressions]
        lines += [Text(f"  {printable(line)}", "dim") for line in pair.remarks]
        if pair.replay:
            lines.append(_command(pair.replay))
    return Group(*lines)


def _line(text: str, style: str = "") -> Text:
    """Left to the terminal to wrap, so that it can be copied or searched for whole."""
    return Text(printable(text), style, no_wrap=True, overflow="ignore")


def _command(command: str) -> Text:
    return _line(f"  {command}", "bold")


def _table(grid: Grid) -> Table:
    # Strategies go under their scenario: side by side, eight of them would not fit in 80 columns.
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    table.add_column("Scenario\n  strategy", overflow="fold")
    table.add_column(COLUMNS[0], overflow="fold")
    for heading in COLUMNS[1:-1]:
        table.add_column(heading.replace(" ", "\n", 1), justify="right", no_wrap=True)
    table.add_column(f" {COLUMNS[-1]}", overflow="fold", max_width=15)
    for scenario, row in grid.plain.items():
        table.add_row(Text(printable(scenario), "bold"))
        for cell in row:
            operations, *figures, verdict = overview_row(cell, "\n    ")
            table.add_row(
                Text(f"  {printable(cell.strategy)}"),
                Text(operations, _STANDING_STYLES[cell.standing]),
                *map(Text, figures),
                Padding.indent(Text(verdict, _VERDICT_STYLES[cell.verdict]), 1),
            )
    return table


def _side(side: SideTable, rows: Rows, subject: str = "") -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    table.add_column(f"{subject or side.subject}\n  strategy", overflow="fold")
    kept = [heading for heading in side.columns if not heading.endswith("p50")]
    for heading in kept:
        table.add_column("\n".join(heading.rsplit(" ", 1)), justify="right", no_wrap=True)
    for scenario, row in rows.items():
        table.add_row(Text(printable(scenario), "bold"))
        for cell in row:
            figures = (Text(printable(side.columns[heading](cell))) for heading in kept)
            table.add_row(Text(f"  {printable(row_label(cell))}"), *figures)
    return table


def _sweep(sweep: Sweep) -> RenderableType:
    standings = Table.grid(padding=(0, 2))
    for _ in range(3):
        standings.add_column(overflow="fold")
    for cell in sweep.cells:
        standings.add_row(
            Text(printable(cell.strategy)),
            Text(standing_label(cell, "\n    "), _STANDING_STYLES[cell.standing]),
            Text(f"verdict: {verdict_label(cell)}", _VERDICT_STYLES[cell.verdict]),
        )
    lines: list[RenderableType] = [standings]
    for metric in sweep.readings:
        spans = "; ".join(f"{name} {span}" for name, span in digest.ranges(sweep, metric).items())
        lines.append(Text(f"{printable(finding(sweep, metric))}."))
        lines.append(Padding.indent(Text(printable(spans), "dim"), 2))
    if unmeasured := digest.unmeasured(sweep):
        lines.append(Text(unmeasured))
    for side in SIDE_TABLES:
        if rows := side.brief_rows(sweep):
            lines += [Text(), _side(side, rows, "Point")]
    title = Text.assemble((printable(sweep.name), "bold"), f": {printable(digest.extent(sweep))}")
    return Group(title, Padding.indent(Group(*lines), 2))


def _problems(grid: Grid) -> Iterator[RenderableType]:
    for problem in problems(grid):
        run = problem.run
        yield Text()
        yield Text(f"{run.verdict.upper()} {problem.name}", _VERDICT_STYLES[run.verdict])
        yield from (_line(f"  {line}") for line in problem.lines)
        if run.replay:
            yield _command(run.replay)
