"""What happened to one operation that went wrong?"""

from chaoslab_reports.analysis.story import Story, outcome_label
from chaoslab_reports.checker.run import Run
from chaoslab_reports.render.charts.faults import fault_key, shade_faults
from chaoslab_reports.render.charts.figure import ALARM, INK, Sheet
from chaoslab_reports.render.charts.rows import labelled_rows
from chaoslab_reports.render.charts.styles import Pen
from chaoslab_reports.render.document import Chart

_MOST_ROWS = 24
_MOST_MARKS = 300


def timeline_chart(run: Run, story: Story, pen: Pen) -> Chart:
    operation = story.operation
    first = story.steps[0].at  # the tap, or the start of a fault that was then in force
    last = story.run_ended_at if operation.shown_at is None else operation.shown_at
    last = max(last, first + 1, *(end for step in story.steps for _, end in step.spans))
    faults = [window for window in story.faults if window.end >= first and window.began.at <= last]
    steps = story.steps
    subtitle = f"{story.why} {fault_key(faults)}"
    if len(steps) > _MOST_ROWS:
        subtitle += f" {len(steps) - _MOST_ROWS} of {len(steps)} events are left out."
        # Turning points first, then failures, and of equals the earliest.
        ranked = sorted(
            range(len(steps)), key=lambda i: (bool(steps[i].likeness), not steps[i].bad)
        )
        steps = [steps[index] for index in sorted(ranked[:_MOST_ROWS])]
    title = (
        f"With {run.start.strategy} in {run.start.scenario}, operation {operation.id} on a "
        f"{operation.kind} device was {outcome_label(operation)}"
    )
    sheet = Sheet(title, subtitle)
    labels = [(f"{step.actor}: {step.text}", ALARM if step.bad else INK) for step in steps]
    axes, heights = labelled_rows(sheet, labels)
    for y, step in zip(heights, steps, strict=True):
        starts, ends = zip(*step.spans[:: 1 + len(step.spans) // _MOST_MARKS], strict=True)
        axes.hlines([y] * len(ends), starts, ends, color=pen.colour, linewidth=2.5, alpha=0.55)
        marker, colour = ("X", ALARM) if step.bad else ("o", pen.colour)
        axes.plot(ends, [y] * len(ends), marker, color=colour, markersize=5)
    shade_faults(axes, faults)
    margin = (last - first) * 0.02
    axes.set(xlim=(first - margin, last + margin), xlabel="Time since the run began (s)")
    axes.ticklabel_format(axis="x", useOffset=False, style="plain")
    return sheet.finish()
