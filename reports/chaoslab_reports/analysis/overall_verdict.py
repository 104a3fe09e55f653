"""The one verdict on all the runs of a command. Its exit status and every output come from here."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chaoslab_reports.analysis.baseline import BaselineComparison
from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.sweeps import PointLabels, Region, SweepResults
from chaoslab_reports.checker.run import Run
from chaoslab_reports.checker.verdicts import Verdict

EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "none": 0, "fail": 1, "inconclusive": 3}


@dataclass(frozen=True)
class OverallVerdict:
    """The verdict, and what it was decided from."""

    verdict: Verdict
    runs: Counter[Verdict]
    harm_allowed: int  # runs in which harm was expected, accepted or only being compared
    unfinished: int  # planned runs
    comparison: BaselineComparison | None
    limitations: list[str]  # what the verdict leaves out, as the checker says it

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]


@dataclass(frozen=True)
class Problem:
    """A run that violated an expectation or was inconclusive."""

    run: Run
    alike: int = 1  # how many of its sweep's runs it stands for
    region: Region | None = None  # where those lie


def overall(
    runs: Sequence[Run], comparison: BaselineComparison | None = None, unfinished: int = 0
) -> OverallVerdict:
    """Decides the verdict. `unfinished` counts the planned runs that are not among `runs`."""
    counts = Counter[Verdict](run.verdict for run in runs)
    verdict: Verdict
    if counts["fail"] or (comparison and comparison.having("worse")):
        verdict = "fail"
    elif counts["inconclusive"] or (comparison and comparison.is_empty) or unfinished or not runs:
        verdict = "inconclusive"
    elif counts["pass"] or (comparison and comparison.having("no worse")):
        verdict = "pass"
    else:
        verdict = "none"
    allowed = sum(run.proves_harm and run.verdict in ("pass", "none") for run in runs)
    limitations = dict.fromkeys(each for run in runs for each in run.limitations)
    return OverallVerdict(verdict, counts, allowed, unfinished, comparison, list(limitations))


def problems(matrix: ResultMatrix) -> list[Problem]:
    """The runs at fault, violations first, without a sweep's repeats."""
    runs = (run for result in matrix.plain_results for run in result.runs)
    found = [Problem(run) for run in runs if run.verdict in ("fail", "inconclusive")]
    found += [problem for sweep in matrix.sweeps.values() for problem in _of_sweep(sweep)]
    return sorted(found, key=lambda problem: problem.run.verdict)


def _of_sweep(sweep: SweepResults) -> Iterator[Problem]:
    # By the expectations at fault too, so that a common violation does not hide a rare one.
    alike = defaultdict[object, list[tuple[PointLabels, Run]]](list)
    for point, row in sweep.points.items():
        for run in (run for result in row.values() for run in result.runs):
            if run.verdict in ("fail", "inconclusive"):
                unmet = tuple(c.expectation.metric for c in run.checks if c.result == run.verdict)
                alike[run.start.strategy, run.verdict, unmet].append((point, run))
    for group in alike.values():
        yield Problem(group[0][1], len(group), sweep.region({point for point, _ in group}))
