"""The candidates' figures, side by side."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from chaoslab.features.advise.measures import HARMED, Measure
from chaoslab.features.advise.verdict import Figures
from chaoslab_reports.analysis.tally import Tally
from chaoslab_reports.checker.run import Run
from chaoslab_reports.stats.confidence import Estimate
from chaoslab_reports.wording import NOT_APPLICABLE

_MEANINGS = {
    "wait_p50_s": "Wait runs from the tap to the result on the screen.",
    "notice_p50_s": "Notice runs from the job's end, or the app's return, to the screen.",
    "progress_seen": "Progress counts as seen if it is on the screen within 2 s.",
    "requests": "Costs are per operation.",
    "radio_joules": "Energy is a model of an LTE radio: no phone was measured.",
}


def table_lines(
    measures: Sequence[Measure], figures: Mapping[str, Figures], runs: Mapping[str, Run]
) -> Iterator[str]:
    """Plain text, since a table that is fitted to a narrow terminal would cut figures short."""
    rows = [["", *figures]]
    for measure in measures:
        found = {name: own.get(measure) for name, own in figures.items()}
        rows.append([measure.label, *(_figure(measure, found[n], runs[n]) for n in found)])
        rows.append(["", *(_band(measure, each) if each else "" for each in found.values())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in (row for row in rows if any(row)):
        padded = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield "  ".join([label.ljust(widths[0]), *padded]).rstrip()


def legend(measures: Sequence[Measure]) -> str:
    bands = "In brackets: the 95% interval, where it is wider than the rounding; ? is no bound."
    return " ".join([bands, *(_MEANINGS[m.metric] for m in measures if m.metric in _MEANINGS)])


def _figure(measure: Measure, found: Estimate | None, run: Run) -> str:
    if found is None:
        return NOT_APPLICABLE
    if measure.metric == HARMED:
        tally = Tally(run.operations)
        return f"{tally.harmed:,} of {tally.size:,}"
    if measure.metric == "messages_lost":
        return f"{run.metrics['messages_lost']:,} of {run.metrics['messages']:,}"
    return measure.worded(found.value)


def _band(measure: Measure, found: Estimate) -> str:
    ends = (found.low, found.high)
    low, high = ("?" if end == math.inf else measure.worded(end) for end in ends)
    if low == high:
        return ""
    low, high = (re.sub(r" \w+$", "", end) for end in (low, high))
    return f"({low.removesuffix('%')}-{high})"
