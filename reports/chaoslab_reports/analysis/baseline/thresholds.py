"""What is compared, and how much worse it must get to matter. Higher is always worse."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from chaoslab_reports.analysis.baseline.samples import Sample
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.times import percentile
from chaoslab_reports.history.events import RunStarted
from chaoslab_reports.wording import number, percent, seconds

Part = tuple[float, float]  # an amount, and what it is out of


@dataclass(frozen=True)
class Harm:
    name: str
    count: Callable[[Operation], int]

    def value(self, sample: Sample) -> float | None:
        return fmean(map(self.count, sample.operations))

    def standard(self, sample: Sample) -> float | None:
        return self.value(sample)

    def change(self, before: Sequence[Sample], after: Sequence[Sample]) -> str | None:
        """In words, if the pooled figure has grown by enough to matter."""
        (old, old_size), (new, new_size) = self._pooled(before), self._pooled(after)
        rate = old / old_size
        if new / new_size <= rate + min(0.05, 0.25 * rate):
            return None
        return f"{self.name}: from {old:,} in {old_size:,} operations to {new:,} in {new_size:,}"

    def _pooled(self, samples: Sequence[Sample]) -> tuple[int, int]:
        counts = [self.count(operation) for sample in samples for operation in sample.operations]
        return sum(counts), len(counts)


@dataclass(frozen=True)
class Cost:
    name: str
    part: Callable[[Sample], Part]
    allowed: Callable[[float], float]  # the most that a figure may grow to
    worded: Callable[[float], str]

    def value(self, sample: Sample) -> float | None:
        return self._pooled([sample])

    def standard(self, sample: Sample) -> float | None:
        """What a device of the baseline holds the new ones to.

        The allowance is inside the test, so jitter that is slight but steady proves nothing.
        An app that hangs is cheap, and curing it is no regression: it sets no standard.
        """
        if not sample.all_shown:
            return math.inf
        value = self.value(sample)
        return None if value is None else self.allowed(value)

    def change(self, before: Sequence[Sample], after: Sequence[Sample]) -> str | None:
        return self._grown(self.name, self._pooled(before), self._pooled(after))

    def _grown(self, name: str, old: float | None, new: float | None) -> str | None:
        if old is None or new is None or new <= self.allowed(old):
            return None
        return f"{name}: from {self.worded(old)} to {self.worded(new)}"

    def _pooled(self, samples: Sequence[Sample]) -> float | None:
        parts = [self.part(sample) for sample in samples]
        whole = sum(whole for _, whole in parts)
        return sum(amount for amount, _ in parts) / whole if whole else None


class Notice(Cost):
    """Pooled by percentile, since one result that was never shown makes a mean infinite."""

    def change(self, before: Sequence[Sample], after: Sequence[Sample]) -> str | None:
        old, new = ([time for each in side for time in _notices(each)] for side in (before, after))
        changes = (
            self._grown(f"{self.name}, p{rank}", percentile(old, rank), percentile(new, rank))
            for rank in (50, 75, 90, 99)
        )
        return next(filter(None, changes), None)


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
        lambda time: 1.25 * time + 1,
        seconds,
    ),
    Cost(
        "progress seen",
        _progress_unseen,
        lambda share: share + 0.1,
        lambda unseen: percent(1 - unseen),
    ),
    Cost(
        "requests per operation",
        lambda sample: (sample.load.requests, len(sample.operations)),
        lambda requests: 1.25 * requests + 1,
        number,
    ),
    Cost(
        "storm rate",
        lambda sample: (sample.load.requests_under_fault, sample.load.minutes_under_fault),
        lambda rate: 1.25 * rate + 2,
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
