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
    "shown": "count",
    "missed_terminal": "count",
    "wrong_outcome": "count",
    "refused": "count",
    "lost": "count",
    "undecided": "count",
    "duplicate_jobs": "count",
    "overdue_jobs": "count",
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

# The metric that counts each outcome. Only these can be compared with "all".
OUTCOME_METRICS = {
    "shown": "shown",
    "missed": "missed_terminal",
    "wrong": "wrong_outcome",
    "refused": "refused",
    "lost": "lost",
    "undecided": "undecided",
}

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

    def __str__(self) -> str:
        comparison = "=" if self.comparison == "==" else self.comparison
        value = self.value if self.value == "all" else f"{self.value:.10g}"
        return f"{self.metric} {comparison} {value}" + (f" on {self.kind}" if self.kind else "")
