"""What a cell says in the scenario-by-strategy grid, on the page and in the picture alike."""

from dataclasses import dataclass
from typing import Literal

from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.analysis.sweeps.sweep import SweptCell
from chaoslab_reports.wording import counted, number, percent, requests, seconds

Tone = Literal["good", "costly", "bad", "unclear"]

GLOSSARY = (
    "Missed: the job ended, but the screen did not say so in time. Duplicated: the job ran more "
    "than once. Notice p99: from a job's end to the screen, for 99% of results. Recovery: the same "
    "from the last fault's end. Requests are per operation, and requests/min per waiting device "
    "during a fault."
)
_RARER_HARMS = {
    "overdue": "Overdue: the job was still not over, long after it was due.",
    "failed": "Failed: a fault made the job fail.",
    "garbled": "Garbled: a message was lost, repeated or out of order.",
    "uncompensated": "Uncompensated: a step was left in effect, or undone, against the job's end.",
}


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


def glossary(grid: Grid) -> str:
    seen = {harm for cell in grid.cells for harm in cell.tally.harms}
    return " ".join([GLOSSARY, *(text for harm, text in _RARER_HARMS.items() if harm in seen)])


def tile(grid: Grid, cell: Cell) -> Tile:
    first, *notes = cell.findings()
    if cell.standing == "unclear":
        return Tile("unclear", "inconclusive" if cell.inconclusive else "unclear", [first, *notes])
    if isinstance(cell, SweptCell):
        return _swept_tile(grid, cell)
    rate = f"{cell.spread('storm_rate', number)} requests/min"
    prices = [f"storm: {rate}"] if cell.stormed else []
    if cell.standing == "went wrong":
        if cell.kinds_differ:
            notes += [f"{kind}: {t.harmed:,} of {t.size:,}" for kind, t in cell.by_kind.items()]
        if grid.within_chance_of(cell):
            notes.append("within chance of none")
        notes += _step_notes(cell)
        return Tile("bad", first, notes + prices + ["as expected: a control"] * _as_planned(cell))
    if grid.progress_collapsed(cell):
        prices.append(f"{percent(cell.tally.progress_seen)} of progress seen")
    notes += [f"notice p99 {seconds(cell.tally.notice(99))}", *_delays_by_kind(cell)]
    for way in ("send", "receive"):
        if (delay := cell.tally.time(way, 99)) is not None:
            notes.append(f"{way} p99 {seconds(delay)}")
    notes += _step_notes(cell)
    if cell.was_cut_off and cell.per_seed("recovery_s"):
        notes.append(f"recovery {cell.spread('recovery_s', seconds)}")
    if not (cell.waited_cut_off and cell.per_seed("storm_rate")):
        notes.append(requests(cell.requests_per_operation))
    elif not cell.stormed:
        notes.append(rate)
    return Tile("costly" if prices else "good", first, prices + notes)


def _swept_tile(grid: Grid, cell: SweptCell) -> Tile:
    first, *notes = cell.findings()
    if cell.standing == "went wrong":
        wrong = (point for point in cell.points if point.standing == "went wrong")
        planned = cell.verdict == "pass" and all(map(_as_planned, wrong))
        return Tile("bad", first, notes + ["as expected: a control"] * planned)
    counts = {
        "storm": sum(point.stormed for point in cell.points),
        "progress collapsed": sum(map(grid.progress_collapsed, cell.points)),
    }
    prices = [f"{name} at {counted(count, 'point')}" for name, count in counts.items() if count]
    repeats = sum(any(point.per_seed("steps_repeated")) for point in cell.points)
    notes = [f"steps repeated at {counted(repeats, 'point')}"] if repeats else []
    return Tile("costly" if prices else "good", first, prices + notes)


def _step_notes(cell: Cell) -> list[str]:
    repeated = int(sum(cell.per_seed("steps_repeated")))
    notes = [f"{counted(repeated, 'step')} repeated"] if repeated else []
    if cell.per_seed("takeover_s"):
        notes.append(f"takeover {cell.spread('takeover_s', seconds)}")
    return notes


def _delays_by_kind(cell: Cell) -> list[str]:
    """Only for a wide gap, since a p99 rests on few results."""
    times = {kind: tally.notice(99) or 0 for kind, tally in cell.by_kind.items()}
    if max(times.values()) < max(3 * min(times.values()), min(times.values()) + 1):
        return []
    return [f"{kind}: {seconds(time)}" for kind, time in times.items()]


def _as_planned(cell: Cell) -> bool:
    return cell.is_control and cell.verdict == "pass"
