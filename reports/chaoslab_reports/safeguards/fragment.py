"""The findings and tables in Markdown. It has no title, so that another page can include it."""

from collections.abc import Iterable, Sequence

from chaoslab_reports.render.escaping import markdown, markdown_block
from chaoslab_reports.safeguards import findings, notes
from chaoslab_reports.safeguards.costs import HEADINGS, Costs
from chaoslab_reports.safeguards.grid import SafeguardGrid
from chaoslab_reports.safeguards.labels import Label, block_rows, summary_rows
from chaoslab_reports.wording import interrupted


def fragment_md(grid: SafeguardGrid) -> bytes:
    costs = Costs(grid)
    summary = [[name, *map(_cell, labels)] for name, labels in summary_rows(grid).items()]
    faults = [
        [markdown(block.name) if heading == "all on" else "", heading, *map(_cell, labels)]
        for block in grid.blocks
        for heading, labels in block_rows(block).items()
    ]
    blocks = [
        *([f"**{interrupted(grid.unfinished)}**"] if grid.unfinished else []),
        f"**{findings.headline(grid)}.**",
        _table(["Safeguard", *grid.transports], summary),
        _list(f"**{about}.** {markdown(text)}" for about, text in findings.findings(grid).items()),
        " ".join(notes.limits(grid)),
        "<details>\n<summary>Fault by fault</summary>",
        _table(["Fault", "Safeguards", *grid.transports], faults),
        _list([*notes.legend(grid), notes.LEFT_OUT]),
        _table(
            ["Fault", "What happens"],
            [[markdown(block.name), markdown(block.description)] for block in grid.blocks],
        ),
        "</details>",
        f"**{findings.cost_headline(costs)}.**",
        _table(["Transport", *HEADINGS.values()], [[k, *v] for k, v in costs.rows().items()]),
        costs.caption,
        notes.provenance(grid),
        markdown_block(notes.command(grid)),
    ]
    return ("\n\n".join(blocks) + "\n").encode()


def _cell(label: Label) -> str:
    return f"**{label.text}**" if label.tone == "needed" else label.text


def _list(items: Iterable[str]) -> str:
    # A leading "+" would begin a list within the list.
    return "\n".join("- " + ("\\" if item.startswith("+") else "") + item for item in items)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
