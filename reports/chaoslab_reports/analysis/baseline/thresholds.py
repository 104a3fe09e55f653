"""What is compared, and how much worse it must get to matter. Higher is always worse."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from chaoslab_reports.analysis.baseline.samples import Sample
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.times import percentile
from chaoslab_reports.history.events import RunStarted
from chaoslab_reports.stats.comparison import Comparison, Margin, compare_unpaired
from chaoslab_reports.stats.confidence import Part
from chaoslab_reports.wording import number, percent, seconds

Group = tuple[list[Sample], list[Sample]]  # like devices, now and in the baseline


@dataclass(frozen=True)
class Harm:
    name: str
    count: Callable[[Operation], int]

    def change(self, groups: Sequence[Group], alpha: float) -> tuple[Comparison, str]:
        now, then = (
            [self.count(o) for g in groups for s in g[side] for o in s.operations]
            for side in (0, 1)
        )
        strata = [(self._values(a), self._values(b)) for a, b in groups]
        found = compare_unpaired(fmean(now), fmean(then), strata, Margin(0.25, at_most=0.05), alpha)
        old, new = f"{sum(then):,} in {len(then):,}", f"{sum(now):,} in {len(now):,}"
        return found, f"{self.name}: from {old} operations to {new}"

    def _values(self, samples: Sequence[Sample]) -> list[float]:
        return [fmean(map(self.count, sample.operations)) for sample in samples]


@dataclass(frozen=True)
class Cost:
    name: str
    part: Callable[[Sample], Part]
    margin: Margin
    worded: Callable[[float], str]

    def change(self, groups: Sequence[Group], alpha: float) -> tuple[Comparison, str] | None:
        strata = [(self._values(now), self._standards(then)) for now, then in groups]
        sides = ([sample for group in groups for sample in group[side]] for side in (0, 1))
        for name, new, old in self._figures(*sides):
            if new is not None and old is not None:
                found = compare_unpaired(new, old, strata, self.margin, alpha, margin_in_test=True)
                if found.looks == "worse":
                    return found, f"{name}: from {self.worded(old)} to {self.worded(new)}"
        return None

    def _figures(
        self, now: list[Sample], then: list[Sample]
    ) -> list[tuple[str, float | None, float | None]]:
        return [(self.name, self._pooled(now), self._pooled(then))]

    def _values(self, samples: Sequence[Sample]) -> list[float]:
        return [amount / whole for amount, whole in map(self.part, samples) if whole]

    def _standards(self, samples: Sequence[Sample]) -> list[float]:
        """An app that hangs is cheap, and curing it is no regression: it sets no standard."""
        sound = [sample for sample in samples if sample.all_shown]
        return self._values(sound) + [math.inf] * (len(samples) - len(sound))

    def _pooled(self, samples: Sequence[Sample]) -> float | None:
        parts = [self.part(sample) for sample in samples]
        whole = sum(whole for _, whole in parts)
        return sum(amount for amount, _ in parts) / whole if whole else None


class Notice(Cost):
    """Pooled by percentile, since one result that was never shown makes a mean infinite."""

    def _figures(
        self, now: list[Sample], then: list[Sample]
    ) -> list[tuple[str, float | None, float | None]]:
        new, old = ([time for each in side for time in _notices(each)] for side in (now, then))
        return [
            (f"{self.name}, p{rank}", percentile(new, rank), percentile(old, rank))
            for rank in (50, 75, 90, 99)
        ]


def _notices(sample: Sample) -> list[float]:
    decided = (operation for operation in sample.operations if operation.outcome != "undecided")
    return [operation.notice_s for operation in decided if operation.notice_s is not None]


def _progress_unseen(sample: Sample) -> Part:
    made = sum(operation.progress_made for operation in sample.operations)
    return made - sum(operation.progress_seen for operation in sample.operations), made


Yardstick = Harm | Cost

_ALWAYS: tuple[Yardstick, ...] = (
    Harm("results not shown", lambda operation: operation.outcome != "shown"),
    Harm("wrong results", lambda operation: operation.outcome == "wrong"),
    Harm("duplicate jobs", lambda operation: max(0, operation.jobs_created - 1)),
    Harm("operations with garbled messages", lambda operation: operation.garbled),
    Notice(
        "time to notice",
        lambda sample: (sum(_notices(sample)), len(_notices(sample))),
        Margin(0.25, 1),
        seconds,
    ),
    Cost(
        "progress seen",
        _progress_unseen,
        Margin(absolute=0.1),
        lambda unseen: percent(1 - unseen),
    ),
    Cost(
        "requests per operation",
        lambda sample: (sample.load.requests, len(sample.operations)),
        Margin(0.25, 1),
        number,
    ),
    Cost(
        "storm rate",
        lambda sample: (sample.load.requests_under_fault, sample.load.minutes_under_fault),
        Margin(0.25, 2),
        lambda rate: f"{number(rate)} a minute",
    ),
)
_REPEATS = Harm("repeated steps", lambda operation: len(operation.work.repeats))
_COMPENSATIONS = Harm("missed compensations", lambda operation: operation.work.compensations_missed)
_FAILED = Harm("failed jobs", lambda operation: operation.failed_jobs)


def yardsticks_for(old: RunStarted, new: RunStarted) -> list[Yardstick]:
    """A side that could not have counted something has no zero to be held to."""
    steps = min(old.steps, new.steps)
    of_steps = [_REPEATS] * (steps > 0) + [_COMPENSATIONS] * (steps > 1)
    return [*_ALWAYS, *of_steps, *[_FAILED] * new.on_target]
