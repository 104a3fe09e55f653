"""How the page's template asks for a figure."""

import sys
from collections.abc import Sequence

from chaoslab_reports.checker.run import Run
from chaoslab_reports.estimates import estimate
from chaoslab_reports.history.events import DeviceKind
from chaoslab_reports.stats.confidence import Estimate


def provided(condition: bool, verdict: str) -> str:
    """The verdict, if it still holds. No single run's expectations can guard a comparison."""
    if not condition:
        sys.exit(f"The runs no longer support this, so rewrite the template: {verdict}")
    return verdict


class Measured:
    """One run. Each metric is an attribute."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def __getattr__(self, metric: str) -> float | None:
        return self._run.metrics[metric]

    def count(self, metric: str, kind: DeviceKind | None = None) -> str:
        """A count such as "3 of 500", over all devices or those of one kind."""
        metrics = self._run.metrics_by_kind[kind] if kind else self._run.metrics
        whole = "messages" if metric.startswith("messages_") else "operations"
        return f"{metrics[metric]:,} of {metrics[whole]:,}"

    @property
    def duplicated(self) -> str:
        operations = self._run.operations
        return f"{sum(each.jobs_created > 1 for each in operations):,} of {len(operations):,}"

    def band(self, metric: str) -> Estimate:
        """The metric with its 95% interval. A total is given for each operation."""
        found = estimate(metric, [self._run])
        assert found is not None, f"{self._run.replay} has no {metric}"
        return found


class MeasuredRuns:
    """Finds a run by its scenario, its strategy and the labels of its point."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = {}
        for run in runs:
            point = run.start.point
            labels = [key.label for key in point.keys] if point else []
            scenario = point.sweep if point else run.start.scenario
            self._runs[scenario, run.start.strategy, *labels] = Measured(run)

    def __call__(self, scenario: str, strategy: str, *point: str) -> Measured:
        return self._runs[scenario, strategy, *point]
