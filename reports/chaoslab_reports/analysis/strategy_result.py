"""How one strategy stood up to one scenario, over all its seeds."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Literal

from chaoslab_reports.analysis.sweep_keys import scenario_words
from chaoslab_reports.checker.metrics import HARM_OF, HARMS, METRICS
from chaoslab_reports.checker.metrics.operations import count_exposed
from chaoslab_reports.checker.metrics.record import MeanOf, PercentileOf, ShareOf
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.run import Run
from chaoslab_reports.checker.verdicts import Verdict, speaks_of
from chaoslab_reports.estimates import estimate
from chaoslab_reports.history.events import DeviceKind, Expectation
from chaoslab_reports.stats.comparison import ALPHA, compare_counts
from chaoslab_reports.stats.confidence import Estimate, percentile, ratio

Standing = Literal["held up", "went wrong", "unclear"]

_WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass", "none")


class Tally:
    """Counts of what came of operations, pooled so that no figure is an average of others."""

    def __init__(self, operations: Iterable[Operation]) -> None:
        self.operations = pooled = list(operations)
        self.size = len(pooled)
        self.outcomes = Counter[str](operation.outcome for operation in pooled)
        self.undecided = sum(operation.is_open for operation in pooled)
        self.awaiting = sum(o.awaits_messages and not o.is_open for o in pooled)
        # An operation can be both missed and duplicated, and then counts once here.
        self.harmed = sum(bool(operation.harms) for operation in pooled)
        made = sum(operation.progress_made for operation in pooled)
        self.progress_seen = sum(o.progress_seen for o in pooled) / made if made else None

    @cached_property
    def exposed(self) -> "Tally | None":
        """The operations on which a fault had its effect. None if that was not recorded."""
        if count_exposed(self.operations) is None:
            return None
        return Tally(operation for operation in self.operations if operation.exposed)

    @property
    def partly_exposed(self) -> "Tally | None":
        """The exposed operations, if they are not all the operations."""
        return self.exposed if self.exposed and self.exposed.size < self.size else None

    def notice(self, rank: int) -> float | None:
        """A percentile of the time from a job's end to the screen."""
        return percentile([o.notice_s for o in self.operations if o.notice_s is not None], rank)

    @property
    def slowest_awaited_recovery(self) -> bool:
        """Whether the slowest result that did come had been waiting when the last fault ended."""
        came = (o for o in self.operations if o.notice_s is not None and o.notice_s < math.inf)
        slowest = max(came, key=lambda operation: operation.notice_s or 0, default=None)
        return slowest is not None and slowest.recovery_s is not None

    def having(self, harms: Collection[str]) -> int:
        """How many operations came to any of those harms."""
        return sum(any(harm in harms for harm in each.harms) for each in self.operations)

    def count(self, outcome: str) -> int:
        """Operations with one harm or part of "missed", or that were "shown".

        "other" is wrong, lost or refused.
        """
        if outcome in ("late", "never_shown"):
            return sum(getattr(operation, outcome) for operation in self.operations)
        names = ("wrong", "lost", "refused") if outcome == "other" else (outcome,)
        return sum({**self.outcomes, **self.harms}.get(name, 0) for name in names)

    @cached_property
    def harms(self) -> dict[str, int]:
        """Operations by what went wrong with them, the commonest first."""
        counts = Counter(dict.fromkeys(HARMS, 0))  # which settles the order of ties
        counts.update(harm for operation in self.operations for harm in operation.harms)
        return {name: count for name, count in counts.most_common() if count}


class StrategyResult:
    """The runs of one strategy in one scenario, pooled.

    The standing says whether anyone was harmed, and the verdict whether that was expected.
    """

    def __init__(self, scenario: str, strategy: str, runs: list[Run], label: str = "") -> None:
        self.scenario, self.strategy, self.runs = scenario, strategy, runs
        self.label = label or strategy  # for sentences and charts
        self.start = runs[0].start
        self.verdict = min((run.verdict for run in runs), key=_WORST_FIRST.index)
        self.inconclusive = sum(run.verdict == "inconclusive" for run in runs)
        usable = [run for run in runs if run.proves_harm or run.verdict != "inconclusive"]
        # Harm is claimed only where it is proven, and its absence only if every run is conclusive.
        self.went_wrong = any(o.harms for run in usable for o in run.operations)
        self.counted = usable if self.went_wrong else runs
        self.tally = Tally(o for run in self.counted for o in run.operations)
        self.in_doubt = bool(self.inconclusive or self.tally.undecided or self.tally.awaiting)
        self.unclear = self.in_doubt and not self.went_wrong
        self.held_up = not (self.went_wrong or self.unclear)
        # These come from `compare_harm`, once the scenario's other results are known.
        self.worse_than: list[str] = []  # the strategies that did significantly less harm
        self.missed_few = False  # its missed results are rare, and so few that they rank nobody
        self._estimates: dict[str, Estimate | None] = {}

    @property
    def did_harm(self) -> bool:
        """Whether it went wrong by more than a few missed results.

        Bad luck on a lossy link can make any app late, but cannot make it charge twice.
        """
        return self.went_wrong and not (self.missed_few and list(self.tally.harms) == ["missed"])

    @property
    def title(self) -> str:
        """The scenario, with its place in any sweep in words."""
        return self.scenario.replace(self.start.scenario, scenario_words(self.start), 1)

    @property
    def standing(self) -> Standing:
        return "went wrong" if self.went_wrong else "unclear" if self.unclear else "held up"

    @cached_property
    def by_kind(self) -> dict[DeviceKind, Tally]:
        operations = [operation for run in self.counted for operation in run.operations]
        kinds = sorted({operation.kind for operation in operations}, reverse=True)
        return {kind: Tally(o for o in operations if o.kind == kind) for kind in kinds}

    @property
    def expected(self) -> dict[str, list[Expectation]]:
        """For each harm that it did, what its scenario expected of that harm."""
        stated = dict.fromkeys(check.expectation for run in self.runs for check in run.checks)
        return {
            word: [
                each
                for each in stated
                if any(harm.word == word and speaks_of(each, m) for m, harm in HARM_OF.items())
            ]
            for word in self.tally.harms
            if self.went_wrong
        }

    @property
    def kinds_differ(self) -> bool:
        """Whether the two kinds of device were harmed at clearly different rates."""
        if len(self.by_kind) < 2:
            return False
        one, other = ((tally.harmed, tally.size) for tally in self.by_kind.values())
        return compare_counts(one, other, ALPHA / 2).significant  # either may be the worse

    @property
    def was_cut_off(self) -> bool:
        """Whether a fault kept the server from an app that was running."""
        faults = (window.began for run in self.counted for window in run.fault_windows)
        return any(fault.cuts_off and not fault.background for fault in faults)

    @property
    def stormed(self) -> bool:
        return self.went_wrong and "storming" in self.tally.harms

    @property
    def least_sample(self) -> int:
        """The fewest operations that the standing rests on."""
        return (self.tally.exposed or self.tally).size

    def estimate(self, metric: str) -> Estimate | None:
        """The metric over all the runs, with its interval. Sentences and charts share it."""
        if metric not in self._estimates:
            self._estimates[metric] = estimate(metric, self.runs)
        return self._estimates[metric]

    def per_seed(self, metric: str) -> list[float]:
        """The metric in each run, lowest first."""
        return sorted(v for run in self.counted if (v := run.metrics[metric]) is not None)

    def total(self, metric: str) -> float | None:
        return sum(values) if (values := self.per_seed(metric)) else None

    def figures(self, metric: str) -> list[float]:
        """The metric pooled over the seeds, or its value in each where it cannot be pooled.

        A count of harms is their total, and a cost is per operation. Empty if it does not apply.
        """
        match METRICS[metric].estimator:
            case PercentileOf() as times:
                pooled = percentile(times.sample(self.tally.operations), times.rank)
            case ShareOf() as share if METRICS[metric].unit.kind == "share":
                pooled = ratio(map(share.part, self.tally.operations))
            case ShareOf():
                pooled = self.total(metric)
            case MeanOf() as mean:
                pooled = ratio(p for run in self.counted for p in run.by_device[metric].values())
                if pooled == 0 and mean.zero_is_unrecorded:
                    return []
            case _:
                return self.per_seed(metric)
        return [] if pooled is None else [pooled]
