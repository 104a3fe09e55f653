"""Every metric: what it means, and how a sweep estimates it."""

from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import MeanOf, OverSeeds, PercentileOf, ShareOf
from tools.reference import row

_KINDS = {ShareOf: "share", PercentileOf: "percentile", MeanOf: "mean", OverSeeds: "per run"}


def table() -> str:
    rows = [
        "| Metric | Meaning | Worse if | In a sweep ([interval](#intervals)) |",
        "|---|---|---|---|",
    ]
    for name, metric in METRICS.items():
        charted = f"{metric.label.capitalize()} ({_KINDS[type(metric.estimator)]})"
        rows.append(row(f"`{name}`", metric.meaning, metric.worse or "", charted))
    return "\n".join(rows)
