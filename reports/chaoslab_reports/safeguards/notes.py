"""How to read the grid, and what it cannot say."""

from chaoslab_reports.safeguards.catalog import FAULT_KINDS
from chaoslab_reports.safeguards.differences import FEWEST, LEAST_S, LEAST_SHARE
from chaoslab_reports.safeguards.grid import SafeguardGrid
from chaoslab_reports.stats.confidence import bound
from chaoslab_reports.wording import counted, percent

LEFT_OUT = "A safeguard that made no difference on any transport has no row under that fault."


def legend(grid: SafeguardGrid) -> list[str]:
    answers = {e.answer for block in grid.blocks for row in block.effects.values() for e in row}
    rare = {
        "perhaps": "perhaps: too few were harmed without it to rule out chance.",
        "helps": "helps: there was harm with it too, but clearly less.",
        "harm anyway": "unclear: there was harm with every safeguard on, and not clearly less.",
        "inconclusive": "inconclusive: a run missed its fault, or ended too soon to tell.",
    }
    return [
        "ok: nobody was harmed. The time is the mean from tap to result, in the foreground, with "
        "its 95% interval.",
        f"needed: harm without it and none with it, in operations out of {grid.devices:,}. "
        "Duplicated: the job ran twice or more. Missed: its end was not shown in time. Wrong: the "
        "app said that it failed, and it did not. Refused: no job, and the app said so.",
        "+ and -: no harm, but a clear change without it in the time, requests (req) or traffic "
        "of an operation.",
        f"no difference: no harm, and no clear change of {LEAST_S:g} s or of "
        f"{percent(LEAST_SHARE)} of the load, at this sample size.",
        "does not apply: that transport's client never reads the switch.",
        *(text for answer, text in rare.items() if answer in answers),
    ]


def limits(grid: SafeguardGrid) -> list[str]:
    blind = f"With fewer than {FEWEST} devices, no change in time or load can show, however large."
    return [
        *([blind] if grid.devices < FEWEST else []),
        f"Each cell has {counted(grid.devices, 'operation')}, so one with no harm could hide a "
        f"rate of {bound(0, grid.devices)} (95% bound).",
        "Faults are forced and timed to bite: the counts say what happens if, and not how often.",
        "Safeguards go off one at a time, so two that cover for each other both look unneeded.",
        "The server tells a late subscriber the end and has no capacity limit, and only the end "
        "has to arrive. That asks little of resume, reconcile and backoff.",
    ]


def provenance(grid: SafeguardGrid) -> str:
    runs = counted(len(grid.runs), "run")
    return f"Measured by chaoslab in {runs} on the sim engine, seed {grid.seed}."


def command(grid: SafeguardGrid) -> str:
    """Repeats the runs that the grid has."""
    words = [f"chaoslab safeguards --devices {grid.devices} --seed {grid.seed}"]
    if len(grid.transports) < len(grid.full_grid):
        words += [f"--transport {name}" for name in grid.transports]
    kinds = dict.fromkeys(window.began.kind for run in grid.runs for window in run.fault_windows)
    if len(kinds) < FAULT_KINDS:
        words += [f"--fault {kind}" for kind in kinds]
    return " ".join(words)
