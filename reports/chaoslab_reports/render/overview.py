"""The few figures on each cell that the terminal and summary.md both give."""

from chaoslab_reports.analysis.cell import Cell
from chaoslab_reports.analysis.grid import Grid
from chaoslab_reports.analysis.sweeps.sweep import SweptCell
from chaoslab_reports.wording import counted, listed, number, percent, seconds

COLUMNS = ("Operations", "Notice p99", "Progress seen", "Requests per op", "Verdict")

_MARKS = {"held up": "ok", "went wrong": "BAD", "unclear": "?"}


def legend(grid: Grid) -> str:
    terms = ["every result was shown", "no job ran twice", "no message was garbled"]
    terms += ["no compensation was missed"] * grid.compensates
    terms += ["no fault failed a job"] * any(run.start.jobs_succeed for run in grid.runs)
    return (
        f"ok: {listed(terms)}. BAD: not so. ?: too unclear to say. Notice runs from a job's end "
        "to the screen. The verdict says only whether the scenario's expectations held, so a "
        "control passes by going wrong."
    )


def overview_row(cell: Cell, separator: str) -> tuple[str, ...]:
    return (
        standing_label(cell, separator),
        seconds(cell.tally.notice(99)),
        percent(cell.tally.progress_seen),
        number(cell.requests_per_operation),
        verdict_label(cell),
    )


def standing_label(cell: Cell, separator: str) -> str:
    return f"{_MARKS[cell.standing]:<3} {separator.join(cell.findings('/'))}"


def verdict_label(cell: Cell) -> str:
    if cell.verdict == "pass":
        return "pass (control)" if cell.is_control else "pass"
    if cell.verdict == "none":
        return "none"
    label = "FAIL" if cell.verdict == "fail" else "inconclusive"
    count = sum(run.verdict == cell.verdict for run in cell.runs)
    whole = counted(len(cell.runs), "run" if isinstance(cell, SweptCell) else "seed")
    return label if len(cell.runs) == 1 else f"{label} in {count:,} of {whole}"


def timing_doubt(grid: Grid) -> str:
    most = max((run.start.end_precision_s for run in grid.runs), default=0.0)
    if not most:
        return ""
    return f"The target's jobs were polled, so times to notice may be {most:.2f} s too short."


def provenance(grid: Grid) -> str:
    seeds = sorted({run.start.seed for run in grid.runs})
    which = f"seed {seeds[0]}" if len(seeds) == 1 else f"{len(seeds)} seeds, pooled"
    return f"Measured by chaoslab on the {listed(grid.engines)} engine, {which}." if seeds else ""
