"""One line of the benchmark's output."""

from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    measured: str
    baseline: str
    result: str
    target: str
    holds: bool

    def __str__(self) -> str:
        return (
            f"{self.what}\n"
            f"  measured  {self.measured}\n"
            f"  baseline  {self.baseline}\n"
            f"  result    {self.result} (target: {self.target}): "
            f"{'holds' if self.holds else 'MISSED'}"
        )
