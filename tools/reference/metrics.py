"""Every metric, with its meaning."""

from chaoslab_reports.checker.metrics import METRICS
from tools.reference import entry


def table() -> str:
    return "\n".join(entry(name, each.meaning) for name, each in METRICS.items())
