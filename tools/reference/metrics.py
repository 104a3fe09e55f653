"""Every metric, with its meaning."""

import re

from chaoslab_reports.checker.metrics import METRICS
from tools.reference import entry

_LINK = re.compile(r"\[([^]]+)\]\([^)]+\)")  # a record does not know which page it stands on


def table() -> str:
    return "\n".join(entry(name, _LINK.sub(r"\1", each.meaning)) for name, each in METRICS.items())
