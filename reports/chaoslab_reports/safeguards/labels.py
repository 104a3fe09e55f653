"""What each cell says, in the terminal, the chart, the page and the Markdown alike."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from chaoslab_reports.analysis.tally import Tally
from chaoslab_reports.checker.run import Run
from chaoslab_reports.render.tiles import LOOKS
from chaoslab_reports.safeguards.catalog import SAFEGUARDS
from chaoslab_reports.safeguards.effect import Answer, Effect, is_sound
from chaoslab_reports.safeguards.grid import Block, SafeguardGrid
from chaoslab_reports.stats.confidence import ratio_reach
from chaoslab_reports.wording import listed

Tone = Literal["needed", "saves", "unclear", "held", "plain", "absent"]

# Fill and ink. Colour only repeats what the words say.
COLOURS: dict[Tone, tuple[str, str]] = {
    "needed": (LOOKS["bad"].fill, LOOKS["bad"].ink),
    "saves": (LOOKS["costly"].fill, LOOKS["costly"].ink),
    "unclear": ("#d9d2ec", "#2f2259"),
    "held": (LOOKS["good"].fill, LOOKS["good"].ink),
    "plain": ("#f3f5f7", "#56616b"),
    "absent": ("#ffffff", "#6b757e"),
}

_TONES: dict[Answer, Tone] = {
    "needed": "needed",
    "helps": "needed",
    "perhaps": "unclear",
    "harm anyway": "unclear",
    "inconclusive": "unclear",
    "saves": "saves",
    "costs": "plain",
    "same": "plain",
    "does not apply": "absent",
}


@dataclass(frozen=True)
class Label:
    tone: Tone
    text: str
    run: Run | None = None


Rows = dict[str, list[Label]]  # by heading, with a label for each transport


def summary_rows(grid: SafeguardGrid) -> Rows:
    return {name: [_summary(grid, name, each) for each in grid.transports] for name in SAFEGUARDS}


def block_rows(block: Block, *, every: bool = False) -> Rows:
    """Without `every`, a safeguard that made no difference on any transport is left out."""
    effects = block.effects if every else block.noteworthy
    return {
        "all on": [_all_on(run) for run in block.all_on],
        **{f"no {name}": [_without(effect) for effect in row] for name, row in effects.items()},
    }


def harms(run: Run) -> str:
    return ", ".join(f"{count:,} {harm}" for harm, count in Tally(run.operations).harms.items())


def _all_on(run: Run | None) -> Label:
    if run is None:
        return Label("unclear", "not run")
    if not is_sound(run):
        return Label("unclear", "inconclusive", run)
    if harms(run):
        return Label("unclear", f"went wrong: {harms(run)}", run)
    waits = [operation.wait_s for operation in run.operations]
    # Without its interval, a few unlucky devices on a lossy link would seem to rank the transports.
    reach = ratio_reach([(wait, 1) for wait in waits])
    margin = f"\N{PLUS-MINUS SIGN}{math.ceil(reach)}" if math.isfinite(reach) else ""
    return Label("held", f"ok, {fmean(waits):.0f}{margin} s", run)


def _without(effect: Effect) -> Label:
    answer, run = effect.answer, effect.run
    if effect.differences:
        text = ", ".join(map(str, effect.differences))
    elif answer in ("same", "does not apply"):
        text = "no difference" if run else answer
    elif run is None:
        text = "not run"
    elif answer == "inconclusive":
        text = answer
    elif answer == "harm anyway":
        text = f"unclear: {harms(run) or 'no harm'}"
    else:
        text = f"{answer}: {harms(run)}"
    return Label(_TONES[answer], text, run)


def _summary(grid: SafeguardGrid, safeguard: str, transport: str) -> Label:
    if not grid.applies(safeguard, transport):
        return Label("absent", "does not apply")
    if needed := grid.where(safeguard, transport, "needed"):
        return Label("needed", f"needed in {len(needed)} of {len(grid.blocks)}")
    if helped := grid.where(safeguard, transport, "helps"):
        return Label("needed", f"helps in {len(helped)} of {len(grid.blocks)}")
    unclear = grid.where(safeguard, transport, "perhaps", "harm anyway", "inconclusive")
    if len(unclear) == len(grid.blocks):
        return Label("unclear", "unclear")
    doubt = f"; {len(unclear)} unclear" if unclear else ""
    effects = [effect for _, effect in grid.across_faults(safeguard, transport)]
    changes = [difference for effect in effects for difference in effect.differences]
    saved = sorted({each.measure for each in changes if each.change > 0}, reverse=True)
    spent = sorted({each.measure for each in changes if each.change < 0}, reverse=True)
    words = [
        f"{verb} {listed(what)}" for verb, what in (("saves", saved), ("costs", spent)) if what
    ]
    return Label("saves" if saved else "plain", f"{', '.join(words) or 'no difference'}{doubt}")
