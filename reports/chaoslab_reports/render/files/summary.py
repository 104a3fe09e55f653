"""summary.md: the results, short enough for a pull request."""

from collections.abc import Iterable, Sequence

from chaoslab_reports.analysis import findings
from chaoslab_reports.analysis.baseline.comparison import Comparison
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.analysis.overall import overall
from chaoslab_reports.analysis.problems import problems
from chaoslab_reports.analysis.sweeps import digest
from chaoslab_reports.analysis.sweeps.finding import finding
from chaoslab_reports.analysis.sweeps.quantities import heading
from chaoslab_reports.analysis.sweeps.sweep import Sweep
from chaoslab_reports.render.escaping import markdown, markdown_block
from chaoslab_reports.render.overview import (
    COLUMNS,
    legend,
    overview_row,
    standing_label,
    timing_doubt,
    verdict_label,
)
from chaoslab_reports.render.side_tables import SIDE_TABLES, Rows, SideTable, row_label


def summary_md(grid: Grid, unfinished: int, comparison: Comparison | None = None) -> bytes:
    found = overall(grid.runs, comparison, unfinished)
    blocks = [f"## {found.label}: chaoslab results", f"**{markdown(found.reason)}**"]
    blocks += map(markdown, found.notes)
    if grid.cells:
        blocks.append(f"Finding: {markdown(findings.headline(grid))}.")
    for verdict, title in (("fail", "Violated"), ("inconclusive", "Inconclusive")):
        alike = [problem for problem in problems(grid) if problem.run.verdict == verdict]
        if alike:
            blocks.append(f"### {title}")
        for problem in alike:
            blocks.append(f"Run {markdown(problem.name)}:")
            blocks.append("\n".join(f"- {markdown(line)}" for line in problem.lines))
            if problem.run.replay:
                blocks.append(markdown_block(problem.run.replay))
    if comparison and comparison.noteworthy:
        blocks.append("### Against the baseline")
        for pair in comparison.noteworthy:
            blocks.append(f"Runs of {markdown(pair.name)}, **{pair.standing}**:")
            blocks.append("\n".join(f"- {markdown(line)}" for line in pair.lines))
            if pair.replay:
                blocks.append(markdown_block(pair.replay))
    if grid.plain:
        blocks += ["### Scenario by strategy", _overview(grid)]
    for side in SIDE_TABLES:
        if rows := side.rows(grid.plain):
            blocks += [f"### {side.name}", *_side(side, rows, "Scenario")]
    for sweep in grid.sweeps.values():
        blocks += _sweep(sweep)
        for side in SIDE_TABLES:
            if rows := side.brief_rows(sweep):
                blocks += _side(side, rows, "Point")
    if grid.cells:
        blocks.append(f"{legend(grid)} {findings.not_never(grid)} {timing_doubt(grid)}".strip())
    return ("\n\n".join(blocks) + "\n").encode()


def _overview(grid: Grid) -> str:
    rows = ((cell.scenario, cell.strategy, *overview_row(cell, ", ")) for cell in grid.plain_cells)
    return _table(("Scenario", "Strategy", *COLUMNS), rows, COLUMNS[1:-1])


def _side(side: SideTable, rows: Rows, subject: str) -> list[str]:
    lines = (
        (name, row_label(cell), *side.figures(cell).values())
        for name, row in rows.items()
        for cell in row
    )
    return [_table((subject, "Strategy", *side.columns), lines, list(side.columns)), side.legend]


def _sweep(sweep: Sweep) -> list[str]:
    said = [*digest.standings(sweep), *(f"{finding(sweep, metric)}." for metric in sweep.readings)]
    names = [heading(metric) for metric in sweep.readings]
    ranges = [digest.ranges(sweep, metric) for metric in sweep.readings]
    rows = (
        (c.strategy, standing_label(c, ", "), *(r[c.strategy] for r in ranges), verdict_label(c))
        for c in sweep.cells
    )
    replay = sweep.cells[0].runs[0].replay
    return [
        f"### Sweep: {markdown(sweep.name)}",
        markdown(f"{digest.extent(sweep)}. {digest.unmeasured(sweep)}".strip()),
        "\n".join(f"- {markdown(sentence)}" for sentence in said),
        _table(("Strategy", "Operations", *names, "Verdict"), rows, names),
        "Figures are the least and the greatest over the points. report.html has the charts, and "
        f"each point with its intervals and command{', such as:' if replay else '.'}",
        *([markdown_block(replay)] if replay else []),
    ]


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[str]) -> str:
    lines = [
        headings,
        ["--:" if name in right else "---" for name in headings],
        *([markdown(text) for text in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
