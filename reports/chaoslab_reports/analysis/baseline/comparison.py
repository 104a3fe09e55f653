"""Every strategy in every scenario, against its runs in a baseline."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from chaoslab_reports.analysis.baseline.matching import (
    cell_of,
    inconclusive_remark,
    match_runs,
    setup_remark,
)
from chaoslab_reports.analysis.baseline.thresholds import change_in, compared_metrics, groups_of
from chaoslab_reports.checker.run import Run
from chaoslab_reports.stats.comparison import can_be_significant
from chaoslab_reports.wording import listed

FALSE_ALARMS = 0.01  # the most for a whole command, however many comparisons it makes

PairResult = Literal["worse", "no worse", "too small to tell", "not compared"]


@dataclass(frozen=True)
class RunPair:
    """How the runs of one strategy in one scenario stand against the baseline's."""

    scenario: str
    strategy: str
    standing: PairResult
    regressions: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    replay: str = ""

    @property
    def name(self) -> str:
        return f"{self.scenario} / {self.strategy}"

    @property
    def lines(self) -> list[str]:
        return self.regressions + self.remarks


@dataclass(frozen=True)
class BaselineComparison:
    """A command's runs against a baseline. Its fields, and a pair's, are keys in results.json."""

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
        return sorted((p for p in self.pairs if p.lines), key=lambda p: p.standing != "worse")

    @property
    def headline(self) -> str:
        order: tuple[PairResult, ...] = ("worse", "no worse", "too small to tell", "not compared")
        counts = (f"{len(self.having(each)):,} {each}" for each in order if self.having(each))
        return f"Against the baseline {self.folder}: {listed(counts)}."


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
        RunPair(*cell, "not compared", remarks=["only the baseline has it"])
        for cell in earlier
        if cell not in cells
    ]
    return BaselineComparison(folder, pairs)


def _pair(runs: list[Run], baseline: Sequence[Run], share: float, folder: str) -> RunPair:
    cell = cell_of(runs[0].start)
    remarks = inconclusive_remark("these runs", runs)
    usable = [run for run in runs if not run.in_doubt]
    if not usable:
        return RunPair(*cell, "not compared", remarks=remarks)
    match = match_runs([run.start for run in usable], baseline)
    remarks += match.remarks
    if not match.earlier:
        return RunPair(*cell, "not compared", remarks=remarks)
    old, new = match.earlier[0].start, usable[0].start
    groups = groups_of([run for run in usable if run.start.seed in match.seeds], match.earlier)
    sizes = [(len(group.now), len(group.baseline)) for group in groups]
    if left_out := sum(now for now, then in sizes if not then):
        remarks.append(
            f"left out: {left_out:,} of {sum(now for now, _ in sizes):,} devices, as none in the "
            "baseline is of their kind and met their faults; use as many devices as it did"
        )
    remarks += setup_remark(old, new)
    metrics = compared_metrics(old, new)
    limit = share / len(metrics)
    changes = [change for metric in metrics if (change := change_in(metric, groups, limit))]
    regressions = [change.words for change in changes if change.comparison.significant]
    noise = (change.words for change in changes if not change.comparison.significant)
    remarks += [f"not shown to be more than noise: {words}" for words in noise]
    if regressions:
        seeds = ["--seeds", str(len(runs))] if len(runs) > 1 else []
        replay = f"{runs[0].replay} {shlex.join([*seeds, '--baseline', folder])}"
        return RunPair(*cell, "worse", regressions, remarks, replay)
    if not can_be_significant(sizes, limit):
        remarks.append("with so few devices no change could count; raise --devices or --seeds")
        return RunPair(*cell, "too small to tell", remarks=remarks)
    return RunPair(*cell, "no worse", remarks=remarks)
