"""What a cell says in the scenario-by-strategy grid, on the page and in the picture alike."""

from dataclasses import dataclass
from typing import Literal

from chaoslab_reports.cell import Cell
from chaoslab_reports.grid import Grid
from chaoslab_reports.wording import number, percent, seconds

Tone = Literal["good", "costly", "bad", "unclear"]


@dataclass(frozen=True)
class Look:
    mark: str
    meaning: str
    fill: str
    ink: str


# Blue against orange-red, and far apart in lightness, so that they differ for every reader.
LOOKS: dict[Tone, Look] = {
    "good": Look("\N{CHECK MARK}", "held up", "#dcecf7", "#0b3d5c"),
    "costly": Look("\N{CHECK MARK}", "held up, at a cost", "#fcefc0", "#574200"),
    "bad": Look("\N{BALLOT X}", "went wrong", "#b23c0b", "#ffffff"),
    "unclear": Look("?", "unclear", "#e6e6e6", "#3d3d3d"),
}


@dataclass(frozen=True)
class Tile:
    tone: Tone
    headline: str
    notes: list[str]


def tile(grid: Grid, cell: Cell) -> Tile:
    first, *notes = cell.findings()
    if cell.standing == "unclear":
        return Tile("unclear", "inconclusive" if cell.inconclusive else "unclear", [first, *notes])
    prices = []
    if cell.stormed:
        prices.append(f"storm: {cell.spread('storm_rate', number)} requests a minute per device")
    if cell.standing == "went wrong":
        if cell.kinds_differ:
            notes += [f"{kind}: {t.harmed:,} of {t.size:,}" for kind, t in cell.by_kind.items()]
        return Tile("bad", first, notes + prices + ["as expected: a control"] * _as_planned(cell))
    if grid.progress_collapsed(cell):
        prices.append(f"{percent(cell.tally.progress_seen)} of progress seen")
    if cell.was_cut_off and cell.per_seed("recovery_s"):
        notes.append(f"recovery {cell.spread('recovery_s', seconds)}")
    else:
        notes.append(f"notice p99 {seconds(cell.tally.notice(99))}")
    return Tile("costly" if prices else "good", first, prices + notes)


def _as_planned(cell: Cell) -> bool:
    return cell.is_control and cell.verdict == "pass"
