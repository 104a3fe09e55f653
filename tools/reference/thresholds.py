"""The figures that are compared with a baseline, by their margins."""

import math
from collections import defaultdict

from chaoslab_reports.analysis.baseline import RANKS
from chaoslab_reports.checker.metrics import METRICS
from chaoslab_reports.checker.metrics.record import CostThreshold, PercentileOf
from tools.reference import row


def table() -> str:
    figures = defaultdict[str, list[str]](list)
    for metric in METRICS.values():
        if not (threshold := metric.baseline):
            continue
        label, margin = threshold.label, threshold.margin
        parts = [f"{margin.relative:.0%}"] if margin.relative else []
        if isinstance(threshold, CostThreshold):
            more = f"{margin.absolute * 100:g} points" if metric.is_share else ""
            parts += [more or threshold.worded(margin.absolute)] if margin.absolute else []
            if isinstance(metric.estimator, PercentileOf):
                label += f" ({', '.join(f'p{rank}' for rank in RANKS)})"
        words = " plus ".join(parts)
        if margin.at_most < math.inf:
            words += f", and at most {margin.at_most * 100:g} per 100 operations"
        figures[words].append(label)
    rows = (row(", ".join(labels).capitalize(), words) for words, labels in figures.items())
    return "\n".join(["| Figure | Margin |", "|---|---|", *rows])
