"""What a scenario expects of a run, and the metrics that it can name."""

import operator
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

DeviceKind = Literal["web", "mobile"]
Comparison = Literal["==", "<", "<=", ">", ">="]
Unit = Literal["count", "seconds", "share", "number"]

# In the order that results.json lists them.
METRIC_UNITS: dict[str, Unit] = {
    "operations": "count",
    "exposed": "count",
    "shown": "count",
    "missed_terminal": "count",
    "late": "count",
    "never_shown": "count",
    "wrong_outcome": "count",
    "refused": "count",
    "lost": "count",
    "undecided": "count",
    "duplicate_jobs": "count",
    "overdue_jobs": "count",
    "failed_jobs": "count",
    "wait_p50_s": "seconds",
    "wait_p99_s": "seconds",
    "notice_p50_s": "seconds",
    "notice_p99_s": "seconds",
    "progress_seen": "share",
    "requests": "count",
    "connections": "count",
    "peak_rps": "count",
    "peak_connections": "count",
    "storm_rate": "number",
    "overload_s": "seconds",
    "recovery_s": "seconds",
    "bytes": "number",
    "radio_joules": "number",
    "messages": "count",
    "messages_lost": "count",
    "messages_repeated": "count",
    "messages_reordered": "count",
    "send_p50_s": "seconds",
    "send_p99_s": "seconds",
    "receive_p50_s": "seconds",
    "receive_p99_s": "seconds",
    "steps_repeated": "count",
    "compensations_missed": "count",
    "takeover_s": "seconds",
}

# The metric that counts each outcome.
OUTCOME_METRICS = {
    "shown": "shown",
    "missed": "missed_terminal",
    "wrong": "wrong_outcome",
    "refused": "refused",
    "lost": "lost",
    "undecided": "undecided",
}

# Each counts some of the operations. Only these can be compared with "all".
OPERATION_COUNTS = (*OUTCOME_METRICS.values(), "exposed", "late", "never_shown")
# To expect any of these above 0 is to expect harm.
HARM_METRICS = (
    *("missed_terminal", "late", "never_shown", "wrong_outcome", "refused", "lost"),
    *("duplicate_jobs", "overdue_jobs", "failed_jobs", "compensations_missed"),
    *("messages_lost", "messages_repeated", "messages_reordered"),
)
HIGHER_IS_BETTER = ("shown", "progress_seen")

# A job that has not ended can still add to these.
STEP_COUNTS = ("steps_repeated", "compensations_missed")

COMPARISONS: dict[Comparison, Callable[[float, float], bool]] = {
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Expectation(Struct, frozen=True):
    metric: str
    comparison: Comparison
    value: float | Literal["all"]  # "all" stands for the number of operations
    kind: DeviceKind | None = None  # judge only these devices

    def needs_harm(self, operations: int) -> bool:
        """Whether it is a control's: a run in which nothing went wrong would violate it."""
        target = operations if self.value == "all" else self.value
        holds = COMPARISONS[self.comparison]
        if self.metric == "shown":
            # Asking for more results than there are operations is a mistake, not a control.
            return not holds(operations, target) and (target < operations or self.comparison == "<")
        return self.metric in HARM_METRICS and not holds(0, target)

    def __str__(self) -> str:
        comparison = "=" if self.comparison == "==" else self.comparison
        value = self.value if self.value == "all" else f"{self.value:.10g}"
        return f"{self.metric} {comparison} {value}" + (f" on {self.kind}" if self.kind else "")
