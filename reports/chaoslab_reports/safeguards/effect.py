"""One cell of the grid: what came of switching one safeguard off."""

from dataclasses import dataclass
from typing import Literal

from chaoslab_reports.analysis.tally import Tally
from chaoslab_reports.checker.run import Run
from chaoslab_reports.safeguards.differences import Difference, differences
from chaoslab_reports.stats.comparison import compare_counts

Answer = Literal[
    "needed",
    "helps",
    "perhaps",
    "harm anyway",
    "inconclusive",
    "saves",
    "costs",
    "same",
    "does not apply",
]


@dataclass(frozen=True)
class Effect:
    answer: Answer
    run: Run | None = None  # without the safeguard
    differences: tuple[Difference, ...] = ()


def effect_of(all_on: Run | None, without: Run | None) -> Effect:
    """None is a run that did not finish."""
    if all_on is None or without is None or not is_sound(all_on):
        return Effect("inconclusive", without)
    on, off = Tally(all_on.operations), Tally(without.operations)
    # Harm counts even from a run that is inconclusive alone, as when the app gives up before any
    # job runs: its twin has shown that this plan meets the fault and makes jobs.
    worse = compare_counts((off.harmed, off.size), (on.harmed, on.size)).result == "worse"
    if on.harmed:
        return Effect("helps" if worse else "harm anyway", without)
    if off.harmed:
        # Bad luck on a lossy link can make any client late, but cannot make it charge twice.
        luck = set(off.harms) <= {"missed", "lost"} and not worse
        return Effect("perhaps" if luck else "needed", without)
    if not is_sound(without):
        return Effect("inconclusive", without)
    found = tuple(differences(all_on, without))
    if any(difference.change > 0 for difference in found):
        return Effect("saves", without, found)
    return Effect("costs" if found else "same", without, found)


def is_sound(run: Run) -> bool:
    """Whether it can vouch for what did not happen in it."""
    return run.verdict != "inconclusive" and not run.metrics["undecided"]
