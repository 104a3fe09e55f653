"""What each transport costs for one operation, with every safeguard on."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from chaoslab_reports.checker.run import Run
from chaoslab_reports.safeguards.effect import is_sound
from chaoslab_reports.safeguards.grid import SafeguardGrid
from chaoslab_reports.wording import NOT_APPLICABLE, counted

HEADINGS = {
    "requests": "Requests",
    "connections": "Connections",
    "bytes": "Traffic, kB",
    "radio_joules": "Radio energy, J (a model)",
}


@dataclass(frozen=True)
class Cost:
    calm: float | None
    under_faults: float | None  # the mean, with each fault counting alike


class Costs:
    def __init__(self, grid: SafeguardGrid) -> None:
        self.transports = grid.transports
        # Only faults that every transport has a sound run of, or the means would not compare.
        rows = [b.all_on for b in grid.blocks if all(run and is_sound(run) for run in b.all_on)]
        self.faults = len(rows)
        self._jobs = dict(grid.runs[0].start.assumptions).get("Jobs")
        self.by_metric = {
            metric: [
                Cost(_mean([calm], metric), _mean([row[column] for row in rows], metric))
                for column, calm in enumerate(grid.calm)
            ]
            for metric in HEADINGS
        }

    @property
    def caption(self) -> str:
        jobs = f"Jobs: {self._jobs}. " if self._jobs else ""
        return (
            "Per operation, with every safeguard on: calm, then the mean over "
            f"{counted(self.faults, 'fault')}. {jobs}Energy is a model of an LTE radio: no "
            "phone was measured. Costs run on after the result, while idle and dead connections "
            "close. A sync app shows no progress."
        )

    def rows(self) -> dict[str, list[str]]:
        """By transport, with "calm / under faults" for each heading."""
        return {
            transport: [
                f"{amount(costs[column].calm)} / {amount(costs[column].under_faults)}"
                for costs in self.by_metric.values()
            ]
            for column, transport in enumerate(self.transports)
        }


def per_operation(run: Run | None, metric: str) -> float | None:
    """In the unit of the metric's heading."""
    if run is None or not is_sound(run) or (value := run.metrics[metric]) is None:
        return None
    if metric in ("requests", "connections"):
        return value / len(run.operations)
    return value / 1000 if metric == "bytes" else value


def amount(value: float | None) -> str:
    return NOT_APPLICABLE if value is None else f"{value:,.1f}"


def _mean(runs: Sequence[Run | None], metric: str) -> float | None:
    values = [value for run in runs if (value := per_operation(run, metric)) is not None]
    return fmean(values) if values else None
