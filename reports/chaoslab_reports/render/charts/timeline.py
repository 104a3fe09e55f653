"""The timeline chart: what happened to one operation that went wrong?"""

from chaoslab_reports.analysis.timeline import OperationTimeline
from chaoslab_reports.render.charts.canvas import (
    ALARM,
    INK,
    Canvas,
    fault_key,
    house_style,
    labelled_rows,
    shade_faults,
)
from chaoslab_reports.render.charts.styles import Style
from chaoslab_reports.render.document import Chart
from chaoslab_reports.render.sentences.timeline import describe, outcome_label, why

_MOST_ROWS = 24
_MOST_MARKS = 300


@house_style()
def timeline_chart(timeline: OperationTimeline, style: Style) -> Chart:
    operation = timeline.operation
    first = timeline.entries[0].at  # the tap, or the start of a fault that was then in force
    last = timeline.run_ended_at if operation.shown_at is None else operation.shown_at
    last = max(last, first + 1, *(end for entry in timeline.entries for _, end in entry.spans))
    faults = [
        window for window in timeline.faults if window.end >= first and window.began.at <= last
    ]
    entries = timeline.entries
    subtitle = f"{why(timeline)} {fault_key(faults)}"
    if len(entries) > _MOST_ROWS:
        subtitle += f" {len(entries) - _MOST_ROWS} of {len(entries)} events are left out."
        # Turning points first, then failures, and of equals the earliest.
        ranked = sorted(
            range(len(entries)), key=lambda i: (bool(entries[i].likeness), not entries[i].bad)
        )
        entries = [entries[index] for index in sorted(ranked[:_MOST_ROWS])]
    title = (
        f"With {timeline.start.strategy} in {timeline.start.scenario}, operation {operation.id} "
        f"on a {operation.kind} device was {outcome_label(operation)}"
    )
    canvas = Canvas(title, subtitle)
    labels = [
        (": ".join(describe(timeline, entry)), ALARM if entry.bad else INK) for entry in entries
    ]
    axes, heights = labelled_rows(canvas, labels)
    for y, entry in zip(heights, entries, strict=True):
        starts, ends = zip(*entry.spans[:: 1 + len(entry.spans) // _MOST_MARKS], strict=True)
        axes.hlines([y] * len(ends), starts, ends, color=style.colour, linewidth=2.5, alpha=0.55)
        marker, colour = ("X", ALARM) if entry.bad else ("o", style.colour)
        axes.plot(ends, [y] * len(ends), marker, color=colour, markersize=5)
    shade_faults(axes, faults)
    margin = (last - first) * 0.02
    axes.set(xlim=(first - margin, last + margin), xlabel="Time since the run began (s)")
    axes.ticklabel_format(axis="x", useOffset=False, style="plain")
    return canvas.finish()
