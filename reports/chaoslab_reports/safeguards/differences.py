"""What clearly changed when a safeguard was switched off, in runs where nobody was harmed.

The two runs meet the same plan, so each operation is compared with its own twin.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.run import Run
from chaoslab_reports.stats.comparison import Margin, compare_paired
from chaoslab_reports.wording import number

Measure = Literal["time", "requests", "bytes"]

# Stricter than the usual 5%, since a grid makes hundreds of comparisons.
CHANCE = 0.01
FEWEST = math.ceil(math.log2(2 / CHANCE))  # operations, for even a unanimous change to be clear
LEAST_S = 1.0
LEAST_SHARE = 0.2  # of the requests or bytes with every safeguard on

# Time runs from the tap, because a fault on the submit delays the job, and not the news of it.
# Every device of the grid has one operation, so its load is that operation's.
_MEASURES: dict[Measure, Callable[[Run, Operation], float]] = {
    "time": lambda run, operation: operation.wait_s,
    "requests": lambda run, operation: run.by_device["requests"][operation.device][0],
    "bytes": lambda run, operation: run.by_device["bytes"][operation.device][0],
}


@dataclass(frozen=True)
class Difference:
    measure: Measure
    change: float  # in the mean per operation; above zero is worse without the safeguard

    def __str__(self) -> str:
        scale, unit = {"time": (1, "s"), "requests": (1, "req"), "bytes": (1000, "kB")}[
            self.measure
        ]
        sign = "+" if self.change > 0 else "-"
        return f"{sign}{number(abs(self.change) / scale)} {unit}"


def differences(all_on: Run, without: Run) -> list[Difference]:
    found = list(_clear_ones(all_on, without))
    # More requests are more bytes, which would only say the same again.
    if any(each.measure == "requests" for each in found):
        return [each for each in found if each.measure != "bytes"]
    return found


def _clear_ones(all_on: Run, without: Run) -> Iterator[Difference]:
    twins = {operation.id: operation for operation in without.operations}
    for measure, of in _MEASURES.items():
        before = [of(all_on, operation) for operation in all_on.operations]
        after = [of(without, twins[operation.id]) for operation in all_on.operations]
        least = LEAST_S if measure == "time" else LEAST_SHARE * fmean(before)
        found = compare_paired(after, before, Margin(absolute=least), CHANCE / 2)
        if found.significant:
            yield Difference(measure, found.a - found.b)
