"""summary.md: the results, short enough for a pull request."""

from chaoslab_reports import findings
from chaoslab_reports.baseline.comparison import Comparison
from chaoslab_reports.escaping import markdown, markdown_block
from chaoslab_reports.grid import Grid, run_name
from chaoslab_reports.overview import COLUMNS, LEGEND, overview_row, timing_doubt, verdict_line
from chaoslab_reports.wording import interrupted


def summary_md(grid: Grid, unfinished: int, comparison: Comparison | None = None) -> bytes:
    blocks = ["## chaoslab results"]
    if unfinished:
        blocks.append(f"**{interrupted(unfinished)}**")
    blocks.append(verdict_line(grid.runs))
    if comparison:
        blocks.append(f"**{markdown(comparison.headline)}**")
    if grid.cells:
        blocks.append(f"Finding: {markdown(findings.headline(grid))}.")
    for verdict, heading in (("fail", "Violated"), ("inconclusive", "Inconclusive")):
        runs = [run for run in grid.runs if run.verdict == verdict]
        if runs:
            blocks.append(f"### {heading}")
        for run in runs:
            blocks.append(f"Run {markdown(run_name(run))}:")
            blocks.append("\n".join(f"- {markdown(reason)}" for reason in run.reasons))
            if run.replay:
                blocks.append(markdown_block(run.replay))
    if comparison and comparison.noteworthy:
        blocks.append("### Against the baseline")
        for pair in comparison.noteworthy:
            blocks.append(f"Runs of {markdown(pair.name)}, **{pair.standing}**:")
            blocks.append("\n".join(f"- {markdown(line)}" for line in pair.lines))
            if pair.replay:
                blocks.append(markdown_block(pair.replay))
    if grid.cells:
        blocks += [
            "### Scenario by strategy",
            _table(grid),
            f"{LEGEND} {findings.not_never(grid)} {timing_doubt(grid)}".strip(),
        ]
    return ("\n\n".join(blocks) + "\n").encode()


def _table(grid: Grid) -> str:
    rows = [
        ["Scenario", "Strategy", *COLUMNS],
        ["---", "---", "---", "--:", "--:", "--:", "---"],
        *(
            [markdown(text) for text in (cell.scenario, cell.strategy, *overview_row(cell, ", "))]
            for cell in grid.cells
        ),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
