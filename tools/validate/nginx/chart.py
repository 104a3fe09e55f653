"""How much of a held stream has reached the device, as the server writes it."""

from itertools import accumulate

from chaoslab_reports.render.charts.canvas import Canvas, house_style
from chaoslab_reports.render.charts.styles import INK, MUTED
from tools.validate.nginx.wire import Trial

_NGINX = "#d55e00"


def draw(trial: Trial) -> bytes:
    sizes = (sum(a for a in step if isinstance(a, int)) for step in trial.case.steps)
    written = list(accumulate(sizes))
    same = sum(ours == real for ours, real in zip(trial.gateway, trial.nginx, strict=True))
    steps = range(1, len(written) + 1)
    with house_style():
        canvas = Canvas(
            f"The gateway has passed on the same bytes as nginx at {same} of {len(steps)} steps",
            "A stream without X-Accel-Buffering: no. The server writes an event at each step, "
            "and ends the stream at the last.",
            width=6.6,
        )
        axes = canvas.axes(2.4, left=0.85)
        axes.plot(steps, written, ":", color=MUTED, label="Written by the server")
        ours, real = ([seen.body_bytes for seen in each] for each in (trial.gateway, trial.nginx))
        axes.step(steps, ours, where="post", color=INK, label="Through the gateway")
        axes.plot(steps, real, "o", color=_NGINX, markersize=4.5, label="Through nginx")
        axes.set_xticks(steps)
        axes.set(xlabel="Step", ylabel="Body (bytes)")
        axes.grid(axis="y")
        axes.legend(loc="lower right", edgecolor="none", framealpha=1)
        canvas.y += 0.45
        return canvas.finish().png
