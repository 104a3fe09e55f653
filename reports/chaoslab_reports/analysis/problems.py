"""The runs that violated an expectation or were inconclusive, without a sweep's repeats."""

from collections import defaultdict
from dataclasses import dataclass

from chaoslab_reports.analysis.grid import Grid, run_name
from chaoslab_reports.analysis.sweeps.places import where
from chaoslab_reports.analysis.sweeps.sweep import Point, Sweep
from chaoslab_reports.checker.run import Run
from chaoslab_reports.checker.verdicts import Verdict
from chaoslab_reports.wording import counted


@dataclass(frozen=True)
class Problem:
    run: Run
    others: str = ""  # a sentence on the runs that this one stands for

    @property
    def name(self) -> str:
        return run_name(self.run)

    @property
    def lines(self) -> list[str]:
        return self.run.reasons + [self.others] * bool(self.others)


def problems(grid: Grid) -> list[Problem]:
    """Violations first."""
    runs = (run for cell in grid.plain_cells for run in cell.runs)
    found = [Problem(run) for run in runs if run.verdict in ("fail", "inconclusive")]
    found += [problem for sweep in grid.sweeps.values() for problem in _of_sweep(sweep)]
    return sorted(found, key=lambda problem: problem.run.verdict)


def _of_sweep(sweep: Sweep) -> list[Problem]:
    # By the expectations at fault too, so that a common violation does not hide a rare one.
    alike = defaultdict[tuple[str, Verdict, tuple[str, ...]], list[tuple[Point, Run]]](list)
    for point, row in sweep.points.items():
        for run in (run for cell in row.values() for run in cell.runs):
            if run.verdict in ("fail", "inconclusive"):
                unmet = tuple(c.expectation.metric for c in run.checks if c.result == run.verdict)
                alike[run.start.strategy, run.verdict, unmet].append((point, run))
    found = []
    for group in alike.values():
        place = where(sweep, {point for point, _ in group})
        others = f"the first of {counted(len(group), 'such run')}, {place}; junit.xml has each"
        found.append(Problem(group[0][1], others if len(group) > 1 else ""))
    return found
