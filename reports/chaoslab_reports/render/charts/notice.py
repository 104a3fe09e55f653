"""How long after a job's end did the screen show it?"""

import math
from bisect import bisect_left

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.render.charts.figure import MARGIN, Sheet, leading
from chaoslab_reports.render.charts.styles import Pen
from chaoslab_reports.render.document import Chart
from chaoslab_reports.stats.comparison import Margin
from chaoslab_reports.wording import between, listed, seconds

_SHORTEST_S = 0.01  # a logarithmic axis has no zero
_MOST_POINTS = 500
_TIE = Margin(relative=0.1, at_least=0.05, at_most=1.0)


def notice_chart(row: list[Cell], pens: dict[str, Pen]) -> Chart | None:
    cells = [cell for cell in row if cell.tally.notices]
    if not cells:
        return None
    subtitle = "Of the jobs that ended. What a line lacks of 100% was never shown."
    if any(cell.was_cut_off for cell in cells):
        subtitle += " The wait includes the time for which the server was out of reach."
    sheet = Sheet(f"{row[0].scenario}: {notice_finding(cells)}", subtitle)
    axes = sheet.axes(1.9)
    times = [max(t, _SHORTEST_S) for cell in cells for t in cell.tally.notices if t < math.inf]
    left = max(_SHORTEST_S, 10 ** math.floor(math.log10(min(times, default=1) * 0.99)))
    right = max(max(times, default=60) * 2, left * 30)
    _label(axes, left, right)
    sheet.y += 0.52
    for index, cell in enumerate(cells):
        pen = pens[cell.strategy]
        line = Line2D(*_curve(cell.tally.notices, left, right), drawstyle="steps-post")
        line.set(color=pen.colour, linestyle=pen.line, marker=pen.marker, linewidth=1.6)
        # Markers are staggered, so that lines which coincide can still be told apart.
        line.set(markersize=4.5, markevery=(0.2 * (index + 0.5) / len(cells), 0.2))
        axes.add_line(line)
        _legend_entry(sheet, line, cell)
    return sheet.finish()


def notice_finding(cells: list[Cell]) -> str:
    clear = [cell for cell in cells if cell.standing != "unclear"]
    if not clear:
        return "the runs are too unclear to compare the time to notice"
    p99 = {cell.strategy: cell.tally.notice(99) or 0 for cell in clear}
    timely = {name: time for name, time in p99.items() if time < math.inf}
    parts = []
    if timely:
        best = min(timely.values())
        tied = [name for name, time in timely.items() if not _TIE.separates(time, best)]
        within = f"99% of results within {seconds(max(timely[name] for name in tied))}"
        parts.append(f"{listed(tied, 4)} {'tie, with' if len(tied) > 1 else 'showed'} {within}")
        if slower := sorted(time for name, time in timely.items() if name not in tied):
            who = [name for name in timely if name not in tied]
            parts.append(f"{listed(who, 3)} took {between([seconds(time) for time in slower])}")
    silent = [cell for cell in clear if _never(cell)]
    if len(silent) > 2:
        parts.append(f"{listed((cell.strategy for cell in silent), 4)} left results unshown")
    else:
        parts += [
            f"{cell.strategy} left {_never(cell):,} of {len(cell.tally.notices):,} unshown"
            for cell in silent
        ]
    return "; ".join(parts)


def _never(cell: Cell) -> int:
    return len(cell.tally.notices) - bisect_left(cell.tally.notices, math.inf)


def _curve(notices: list[float], left: float, right: float) -> tuple[list[float], list[float]]:
    shown = bisect_left(notices, math.inf)
    ranks = sorted({math.ceil(shown * step / _MOST_POINTS) for step in range(_MOST_POINTS)} - {0})
    ranks += [shown] * bool(shown)
    points = [(max(notices[rank - 1], _SHORTEST_S), rank / len(notices)) for rank in ranks]
    # Markers fall only on points, so the flat stretches need some too.
    for step in range(41):
        time = left * (right / left) ** (step / 40)
        points.append((time, max((share for at, share in points if at <= time), default=0)))
    points.sort()
    return [time for time, _ in points], [share for _, share in points]


def _label(axes: Axes, left: float, right: float) -> None:
    axes.set(xscale="log", xlim=(left, right), ylim=(-0.04, 1.04), yticks=(0, 0.5, 1))
    axes.set(xlabel="Foreground time since the job ended (s, log scale)", ylabel="Results shown")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if right / left < 2000 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda time, _: f"{time:g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()


def _legend_entry(sheet: Sheet, line: Line2D, cell: Cell) -> None:
    sample = Line2D([MARGIN, MARGIN + 0.2, MARGIN + 0.4], [sheet.y + leading() / 2] * 3)
    sample.set(color=line.get_color(), linestyle=line.get_linestyle(), marker=line.get_marker())
    sample.set(markersize=4.5, markevery=[1], transform=sheet.inches)
    sheet.figure.add_artist(sample)
    tally = cell.tally
    figures = f"median {seconds(tally.notice(50))}, p99 {seconds(tally.notice(99))}"
    figures += f", {_never(cell):,} of {len(tally.notices):,} never shown"
    doubt = " (unclear)" if cell.standing == "unclear" else ""
    sheet.paragraph(f"{cell.strategy}{doubt}: {figures}", x=MARGIN + 0.48, size=8.5)
