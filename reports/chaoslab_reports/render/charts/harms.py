"""How often were results missed or jobs duplicated, and how sure is that?"""

from collections import Counter

from matplotlib.ticker import PercentFormatter

from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.analysis.tally import Tally
from chaoslab_reports.render.charts.figure import INK, MUTED, Sheet
from chaoslab_reports.render.charts.rows import labelled_rows
from chaoslab_reports.render.charts.styles import Pen
from chaoslab_reports.render.document import Chart
from chaoslab_reports.stats.confidence import bound, interval
from chaoslab_reports.wording import counted, listed

_MOST_ROWS = 30
_NO_STRATEGY = Pen(MUTED, "solid", "|")
_PHRASES = {
    "missed": "results were missed",
    "duplicated": "jobs ran twice",
    "wrong": "the screen was wrong",
    "lost": "operations were lost",
    "refused": "operations were refused",
    "overdue": "jobs were overdue",
    "failed": "faults made jobs fail",
    "garbled": "messages were garbled",
    "uncompensated": "compensations were missed",
}


def harms_chart(grid: Grid, pens: dict[str, Pen]) -> Chart | None:
    cells = [cell for cell in grid.plain_cells if cell.standing != "unclear"]
    if not cells:
        return None
    rows = [
        (_name(cell), _over(cell, tally) + harm, count, tally.size, pens[cell.strategy])
        for cell in cells
        for tally in [_sample(cell)]
        for harm, count in tally.harms.items()
    ]
    kinds = Counter(harm for cell in cells for harm in cell.tally.harms)
    rows.sort(key=lambda row: -row[2] / row[3])
    subtitle = "A case is one strategy in one scenario. Bars are 95% intervals."
    if any(_sample(cell).size < cell.tally.size for cell in cells):
        subtitle += " Exposed operations are those that a fault reached."
    if len(rows) > _MOST_ROWS:
        subtitle += f" Only the {_MOST_ROWS} highest rates of {len(rows)} are drawn."
    if len(cells) < len(grid.plain_cells):
        subtitle += f" Left out: {counted(len(grid.plain_cells) - len(cells), 'unclear case')}."
    if grid.sweeps:
        subtitle += " Sweeps have charts of their own."
    clean = Counter(
        (c.least_sample, _over(c, _sample(c))) for c in cells if c.standing == "held up"
    )
    rows[_MOST_ROWS:] = [
        (f"{counted(count, 'case')} that held up", f"{over}harmed", 0, size, _NO_STRATEGY)
        for (size, over), count in sorted(clean.items())
    ]
    sheet = Sheet(_title(kinds, len(cells)), subtitle)
    labels = [
        (f"{who}: {count:,} of {size:,} {harm} ({bound(count, size)})", INK if count else MUTED)
        for who, harm, count, size, _ in rows
    ]
    axes, heights = labelled_rows(sheet, labels)
    for y, (_, _, count, size, pen) in zip(heights, rows, strict=True):
        axes.plot(interval(count, size), (y, y), color=pen.colour, linewidth=2.5, alpha=0.55)
        axes.plot(count / size, y, marker=pen.marker, color=pen.colour, clip_on=False)
    axes.set(xlim=(0, min(1, axes.get_xlim()[1])), xlabel="Share of operations (%)")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return sheet.finish()


def _sample(cell: Cell) -> Tally:
    """Operations that no fault reached would water the rate down, unless they share the harm."""
    exposed = cell.tally.exposed
    return exposed if exposed and exposed.harmed == cell.tally.harmed else cell.tally


def _over(cell: Cell, sample: Tally) -> str:
    return "exposed " * (sample.size < cell.tally.size)


def _name(cell: Cell) -> str:
    undecided = cell.tally.undecided
    return f"{cell.strategy} in {cell.scenario}" + f", with {undecided:,} undecided" * bool(
        undecided
    )


def _title(kinds: Counter[str], cases: int) -> str:
    if not kinds:
        return f"No result was missed and no job ran twice in {counted(cases, 'case')}"
    whole = counted(cases, "case")
    found = (f"{_PHRASES[harm]} in {count} of {whole}" for harm, count in kinds.most_common())
    return listed(found).capitalize()
