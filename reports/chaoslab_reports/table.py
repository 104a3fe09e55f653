"""The results in a terminal. Colour only repeats what the words say."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from chaoslab_reports.baseline.comparison import Comparison
from chaoslab_reports.escaping import printable
from chaoslab_reports.findings import headline, not_never
from chaoslab_reports.grid import Grid, run_name
from chaoslab_reports.overview import COLUMNS, LEGEND, overview_row, timing_doubt, verdict_line
from chaoslab_reports.run import Run

_STANDING_STYLES = {"held up": "green", "went wrong": "red", "unclear": "yellow"}
_VERDICT_STYLES = {"fail": "bold red", "inconclusive": "bold yellow", "pass": "", "none": "dim"}


def terminal_table(runs: Sequence[Run]) -> RenderableType:
    """Print it with `crop=False`, or Rich cuts a long replay command short."""
    verdicts = Text(verdict_line(runs), "bold")
    if not runs:
        return verdicts
    grid = Grid(runs)
    legend = Text(f"{LEGEND} {not_never(grid)} {timing_doubt(grid)}".strip(), "dim")
    finding = Text(f"{printable(headline(grid))}.", "bold")
    return Group(_table(grid), Text(), legend, Text(), finding, verdicts, *_problems(runs))


def terminal_comparison(comparison: Comparison) -> RenderableType:
    """Print it with `crop=False` too."""
    lines = [Text(), Text(printable(comparison.headline), "bold")]
    for pair in comparison.noteworthy:
        label, style = ("WORSE", "bold red") if pair.regressions else (pair.standing, "")
        lines.append(Text(f"{label}: {printable(pair.name)}", style))
        lines += [Text(f"  {printable(line)}") for line in pair.regressions]
        lines += [Text(f"  {printable(line)}", "dim") for line in pair.remarks]
        if pair.replay:
            lines.append(_command(pair.replay))
    return Group(*lines)


def _command(command: str) -> Text:
    return Text(f"  {printable(command)}", "bold", no_wrap=True, overflow="ignore")


def _table(grid: Grid) -> Table:
    # Strategies go under their scenario: side by side, eight of them would not fit in 80 columns.
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    table.add_column("Scenario\n  strategy", overflow="fold")
    table.add_column(COLUMNS[0], overflow="fold")
    for heading in COLUMNS[1:-1]:
        table.add_column(heading.replace(" ", "\n", 1), justify="right", no_wrap=True)
    table.add_column(f" {COLUMNS[-1]}", overflow="fold", max_width=15)
    for scenario, row in grid.rows.items():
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


def _problems(runs: Sequence[Run]) -> Iterator[RenderableType]:
    for run in runs:
        if run.verdict in ("fail", "inconclusive"):
            yield Text()
            yield Text(f"{run.verdict.upper()} {run_name(run)}", _VERDICT_STYLES[run.verdict])
            yield from (Text(f"  {printable(reason)}") for reason in run.reasons)
            if run.replay:
                yield _command(run.replay)
