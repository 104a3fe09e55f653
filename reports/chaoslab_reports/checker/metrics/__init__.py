"""Every metric, by name, in the order of results.json.

docs/how-to/extend-the-lab.md adds one. The scenario parser imports this, so no module here
may import anything heavy.
"""

from importlib import import_module

from chaoslab_reports.checker.metrics.record import Harm, Metric

MODULES = (
    "operations",
    "times",
    "traffic",
    "messages",
    "steps",
)

METRICS: dict[str, Metric] = {}
HARMS: dict[str, Harm] = {}  # by word
for _module in MODULES:
    for _metric in import_module(f"{__name__}.{_module}").METRICS:
        if METRICS.setdefault(_metric.name, _metric) is not _metric:
            raise ValueError(f"two metrics are named {_metric.name}")
        if (_harm := _metric.harm) and HARMS.setdefault(_harm.word, _harm) is not _harm:
            raise ValueError(f"{_metric.name}: another harm has the word {_harm.word}")

# The harm that each metric counts, if any. A duplicate is the gravest, and so is told first.
HARM_OF = {
    name: harm
    for name in dict.fromkeys(("duplicate_jobs", *METRICS))
    if (harm := METRICS[name].harm)
}
