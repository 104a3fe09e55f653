"""Every metric, by name, in the order of results.json. docs/extending/metric.md adds one.

The scenario parser imports this, so no module here may import anything heavy.
"""

from importlib import import_module

from chaoslab_reports.checker.metrics.record import Metric

MODULES = (
    "operations",
    "times",
    "traffic",
    "messages",
    "steps",
)

METRICS: dict[str, Metric] = {}
for _module in MODULES:
    for _metric in import_module(f"{__name__}.{_module}").METRICS:
        if METRICS.setdefault(_metric.name, _metric) is not _metric:
            raise ValueError(f"two metrics are named {_metric.name}")
