"""How the findings take a figure from runs.csv, and whether one figure is worse than another."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from chaoslab_reports.stats.comparison import Margin, compare_counts, compare_estimates
from chaoslab_reports.stats.confidence import Estimate

from .tables import Row

RUNS = "runs.csv"
HARMS = ("duplicated", "missed_terminal", "wrong_outcome", "lost", "storming", "messages_lost")

_MARGIN = Margin(relative=0.02)
# Far stricter than the usual 5%, so that another seed is unlikely to give another verdict.
_ALPHA = 0.001


@dataclass(frozen=True)
class Measured:
    """A row of runs.csv: one strategy at one point, over its seeds. Columns are attributes."""

    row: Row

    def __getitem__(self, column: str) -> Any:
        return self.row[column]

    def count(self, column: str) -> str:
        """A count such as "3 of 500"."""
        return "{:,} of {:,}".format(*self._counted(column))

    @property
    def unharmed(self) -> bool:
        return self["shown"] == self["operations"] and not any(self[harm] for harm in HARMS)

    def exceeds(self, other: "Measured", column: str) -> bool:
        """Whether its figure is significantly higher. A handful of events against none is not."""
        if f"{column}_low" in self.row:
            found = compare_estimates(self._estimate(column), other._estimate(column), _MARGIN)
        else:
            found = compare_counts(self._counted(column), other._counted(column), _ALPHA)
        return found.result == "worse"

    def ties(self, other: "Measured", column: str) -> bool:
        return not (self.exceeds(other, column) or other.exceeds(self, column))

    def _counted(self, column: str) -> tuple[int, int]:
        return self[column], self["messages" if column.startswith("messages_") else "operations"]

    def _estimate(self, column: str) -> Estimate:
        return Estimate(self[column], self[f"{column}_low"], self[f"{column}_high"])


@dataclass(frozen=True)
class Runs:
    """The rows of runs.csv."""

    rows: Callable[..., list[Row]]

    def find(self, arguments: str, strategy: str, *point: str, on: str = "all") -> Measured:
        """`arguments` follow `chaoslab run`. `point` has the swept values, and `on` the devices."""
        found = self.rows(RUNS, command=f"chaoslab run {arguments}", strategy=strategy, devices=on)
        for row in found:
            if [each.partition("=")[2] for each in (row["point"] or "").split()] == list(point):
                return Measured(row)
        raise LookupError(f"{RUNS} has no row for {strategy} in {arguments} at {point}, on {on}")
