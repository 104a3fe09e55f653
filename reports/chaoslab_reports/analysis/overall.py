"""The one verdict on all the runs of a command. Its exit status and every output come from here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from chaoslab_reports.analysis.baseline.comparison import Comparison
from chaoslab_reports.checker.run import Run
from chaoslab_reports.checker.verdicts import Verdict
from chaoslab_reports.wording import counted, interrupted, listed

_EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "none": 0, "fail": 1, "inconclusive": 3}
_LABELS: dict[Verdict, str] = {
    "pass": "PASS",
    "none": "NO VERDICT",
    "fail": "FAIL",
    "inconclusive": "INCONCLUSIVE",
}


@dataclass(frozen=True)
class Overall:
    verdict: Verdict
    reason: str  # whole sentences
    limitations: list[str]  # what the verdict leaves out

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS[self.verdict]

    @property
    def label(self) -> str:
        return _LABELS[self.verdict]

    @property
    def line(self) -> str:
        return f"{self.label}: {self.reason}"

    @property
    def notes(self) -> list[str]:
        return [f"Note: {limitation}." for limitation in self.limitations]


def overall(
    runs: Sequence[Run], comparison: Comparison | None = None, unfinished: int = 0
) -> Overall:
    """`unfinished` counts the planned runs that are not among `runs`."""
    verdicts = {run.verdict for run in runs}
    said = [_of_runs(runs), *[interrupted(unfinished)] * bool(unfinished)]
    worse = comparison and comparison.having("worse")
    uncompared = comparison and comparison.is_empty
    verdict: Verdict
    if "fail" in verdicts or worse:
        verdict = "fail"
    elif "inconclusive" in verdicts or uncompared or unfinished or not runs:
        verdict = "inconclusive"
    elif "pass" in verdicts or (comparison and comparison.having("no worse")):
        verdict = "pass"
    else:
        verdict = "none"
    if comparison:
        said.append(comparison.headline)
    # What decided comes first, and runs that met their expectations decide no failure.
    if verdict in ("fail", "inconclusive") and verdict not in verdicts:
        said = said[:0:-1] if runs else said
    if harmed := sum(run.proves_harm and run.verdict in ("pass", "none") for run in runs):
        said.append(
            f"Operations came to harm in {counted(harmed, 'run')} where that was expected, "
            "accepted or only being compared."
        )
    limitations = dict.fromkeys(each for run in runs for each in run.limitations)
    return Overall(verdict, " ".join(said), list(limitations))


def _of_runs(runs: Sequence[Run]) -> str:
    if not runs:
        return "No run finished."
    counts = Counter[str](run.verdict for run in runs)
    phrases = {
        "fail": "violated an expectation",
        "inconclusive": f"{'was' if counts['inconclusive'] == 1 else 'were'} inconclusive",
        "pass": f"met {'its' if counts['pass'] == 1 else 'their'} expectations",
        "none": "had no expectations",
    }
    if len(counts) == 1:
        who = "The run" if len(runs) == 1 else f"All {len(runs):,} runs"
        return f"{who} {phrases[runs[0].verdict]}."
    parts = (f"{counts[name]:,} {phrase}" for name, phrase in phrases.items() if counts[name])
    return f"Of {counted(len(runs), 'run')}, {listed(parts)}."
