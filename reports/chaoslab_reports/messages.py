"""How the messages of two-way runs fared."""

from chaoslab_reports.cell import Cell
from chaoslab_reports.grid import Grid
from chaoslab_reports.wording import seconds

COLUMNS = (
    *("Messages", "Lost", "Repeated", "Out of order"),
    *("Send p50", "Send p99", "Receive p50", "Receive p99"),
)
LEGEND = (
    "Send runs from the person's message to the server's store, and receive from the job's event "
    'to the screen. "Never" means that the percentile falls on a message that had not arrived.'
)

_COUNTS = ("messages", "messages_lost", "messages_repeated", "messages_reordered")


def two_way_rows(grid: Grid) -> dict[str, list[Cell]]:
    return two_way(grid.plain)


def two_way(rows: dict[str, list[Cell]]) -> dict[str, list[Cell]]:
    return {name: row for name, row in rows.items() if row[0].runs[0].start.two_way}


def figures(cell: Cell) -> tuple[str, ...]:
    times = (cell.tally.time(kind, rank) for kind in ("send", "receive") for rank in (50, 99))
    return (*(f"{sum(cell.per_seed(metric)):,.0f}" for metric in _COUNTS), *map(seconds, times))
