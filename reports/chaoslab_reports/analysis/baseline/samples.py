"""The unit of comparison: one device in one run, since its operations share its faults."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chaoslab_reports.checker.measures import Load
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.run import Run


@dataclass(frozen=True)
class Sample:
    operations: list[Operation]
    load: Load
    lot: tuple[str, frozenset[int]]  # its kind, and the faults that hit it

    @property
    def all_shown(self) -> bool:
        return all(operation.outcome == "shown" for operation in self.operations)


def samples_of(runs: Sequence[Run]) -> Iterator[Sample]:
    for run in runs:
        operations = defaultdict[int, list[Operation]](list)
        for operation in run.operations:
            operations[operation.device].append(operation)
        faults = defaultdict[int | None, set[int]](set)
        for window in run.fault_windows:
            faults[window.began.device].add(window.began.fault)
        for device, own in operations.items():
            yield Sample(own, run.loads[device], (own[0].kind, frozenset(faults[device])))
