"""Operations pooled over seeds, so that no percentile or share is an average of others."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from chaoslab_reports.checker.metrics.operations import count_exposed
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.stats.confidence import percentile


class Tally:
    """Counts of what came of some operations."""

    def __init__(self, operations: Iterable[Operation]) -> None:
        self.operations = pooled = list(operations)
        self.size = len(pooled)
        self.outcomes = Counter[str](operation.outcome for operation in pooled)
        self.duplicated = sum(operation.jobs_created > 1 for operation in pooled)
        self.overdue = sum(operation.overdue for operation in pooled)
        self.garbled = sum(operation.garbled for operation in pooled)
        self.uncompensated = sum(operation.uncompensated for operation in pooled)
        self.failed = sum(operation.failed_by_fault for operation in pooled)
        self.undecided = sum(operation.is_open for operation in pooled)
        self.awaiting = sum(o.awaits_messages and not o.is_open for o in pooled)
        # An operation can be both missed and duplicated, and then counts once here.
        self.harmed = sum(bool(operation.harms) for operation in pooled)
        self.notices = sorted(o.notice_s for o in pooled if o.notice_s is not None)
        self.never_shown = self.notices.count(math.inf)
        made = sum(operation.progress_made for operation in pooled)
        self.progress_seen = sum(o.progress_seen for o in pooled) / made if made else None

    @cached_property
    def exposed(self) -> "Tally | None":
        """The operations on which a fault had its effect. None if that was not recorded."""
        if count_exposed(self.operations) is None:
            return None
        return Tally(operation for operation in self.operations if operation.exposed)

    def notice(self, rank: int) -> float | None:
        """A percentile of the time from a job's end to the screen."""
        return percentile(self.notices, rank)

    def count(self, outcome: str) -> int:
        """Operations with one harm, or that were "shown". "other" is wrong, lost or refused."""
        names = ("wrong", "lost", "refused") if outcome == "other" else (outcome,)
        return sum({**self.outcomes, **self.harms}.get(name, 0) for name in names)

    @property
    def harms(self) -> dict[str, int]:
        """Operations by what went wrong with them, the commonest first."""
        counts = Counter({name: self.outcomes[name] for name in ("wrong", "missed", "lost")})
        counts.update(duplicated=self.duplicated, refused=self.outcomes["refused"])
        counts.update(overdue=self.overdue, garbled=self.garbled, uncompensated=self.uncompensated)
        counts.update(failed=self.failed)
        return {name: count for name, count in counts.most_common() if count}
