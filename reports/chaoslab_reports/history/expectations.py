"""What a scenario expects of a run, as its history stores that."""

import operator
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

DeviceKind = Literal["web", "mobile"]
Operator = Literal["==", "<", "<=", ">", ">="]

OPERATORS: dict[Operator, Callable[[float, float], bool]] = {
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Expectation(Struct, frozen=True):
    """One condition on one metric, such as `shown = "all"`."""

    metric: str
    comparison: Operator
    value: float | Literal["all"]  # "all" stands for the number of operations
    kind: DeviceKind | None = None  # judge only these devices

    def __str__(self) -> str:
        comparison = "=" if self.comparison == "==" else self.comparison
        value = self.value if self.value == "all" else f"{self.value:.10g}"
        return f"{self.metric} {comparison} {value}" + (f" on {self.kind}" if self.kind else "")
