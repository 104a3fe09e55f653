"""Every strategy in every scenario, against its runs in a baseline."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from chaoslab_reports.analysis.baseline.matching import (
    Remark,
    cell_of,
    inconclusive_remark,
    match_runs,
    setup_remark,
)
from chaoslab_reports.analysis.baseline.thresholds import (
    Change,
    change_in,
    compared_metrics,
    groups_of,
)
from chaoslab_reports.checker.run import Run
from chaoslab_reports.stats.comparison import can_be_significant

FALSE_ALARMS = 0.01  # the most for a whole command, however many comparisons it makes

PairResult = Literal["worse", "no worse", "too small to tell", "not compared"]


@dataclass(frozen=True)
class RunPair:
    """How the runs of one strategy in one scenario stand against the baseline's."""

    scenario: str
    strategy: str
    standing: PairResult
    remarks: Sequence[Remark | Change]  # a change here is not significant
    regressions: Sequence[Change] = ()
    replay: str = ""

    @property
    def name(self) -> str:
        return f"{self.scenario} / {self.strategy}"


@dataclass(frozen=True)
class BaselineComparison:
    """A command's runs against a baseline."""

    folder: str  # the baseline, as a command line names it
    pairs: list[RunPair]

    def having(self, *standings: PairResult) -> list[RunPair]:
        return [pair for pair in self.pairs if pair.standing in standings]

    @property
    def is_empty(self) -> bool:
        """Whether nothing could be compared."""
        return self.pairs == self.having("not compared")

    @property
    def noteworthy(self) -> list[RunPair]:
        """The pairs of which there is something to say, regressions first."""
        return sorted(
            (p for p in self.pairs if p.regressions or p.remarks),
            key=lambda p: p.standing != "worse",
        )


def compare(runs: Sequence[Run], baseline: Sequence[Run], folder: str) -> BaselineComparison:
    """`folder` is how a replay command names the baseline."""
    cells = defaultdict[tuple[str, str], list[Run]](list)
    for run in runs:
        cells[cell_of(run.start)].append(run)
    earlier = dict.fromkeys(cell_of(run.start) for run in baseline)
    # Bonferroni's share for each pair. It holds however much the tests depend on each other.
    share = FALSE_ALARMS / max(1, len(cells.keys() & earlier.keys()))
    pairs = [_pair(cell, baseline, share, folder) for cell in cells.values()]
    pairs += [
        RunPair(*cell, "not compared", [Remark("only in baseline")])
        for cell in earlier
        if cell not in cells
    ]
    return BaselineComparison(folder, pairs)


def _pair(runs: list[Run], baseline: Sequence[Run], share: float, folder: str) -> RunPair:
    cell = cell_of(runs[0].start)
    remarks: list[Remark | Change] = [*inconclusive_remark("is inconclusive", runs)]
    usable = [run for run in runs if not run.in_doubt]
    if not usable:
        return RunPair(*cell, "not compared", remarks)
    match = match_runs([run.start for run in usable], baseline)
    remarks += match.remarks
    if not match.earlier:
        return RunPair(*cell, "not compared", remarks)
    old, new = match.earlier[0].start, usable[0].start
    groups = groups_of([run for run in usable if run.start.seed in match.seeds], match.earlier)
    sizes = [(len(group.now), len(group.baseline)) for group in groups]
    if left_out := sum(now for now, then in sizes if not then):
        remarks.append(Remark("unmatched devices", (left_out, sum(now for now, _ in sizes))))
    remarks += setup_remark(old, new)
    metrics = compared_metrics(old, new)
    limit = share / len(metrics)
    changes = [change for metric in metrics if (change := change_in(metric, groups, limit))]
    regressions = [change for change in changes if change.comparison.significant]
    remarks += [change for change in changes if not change.comparison.significant]
    if regressions:
        seeds = ["--seeds", str(len(runs))] if len(runs) > 1 else []
        replay = f"{runs[0].replay} {shlex.join([*seeds, '--baseline', folder])}"
        return RunPair(*cell, "worse", remarks, regressions, replay)
    if not can_be_significant(sizes, limit):
        remarks.append(Remark("too small"))
        return RunPair(*cell, "too small to tell", remarks)
    return RunPair(*cell, "no worse", remarks)
