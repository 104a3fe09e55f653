"""Faults on a time axis."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from chaoslab_reports.history.index import FaultWindow
from chaoslab_reports.history.spans import merge
from chaoslab_reports.wording import listed

_SHADE, _STROKE = "#e4e0ea", "#9c8fb3"


def shade_faults(axes: Axes, windows: Sequence[FaultWindow], unit_s: float = 1) -> None:
    across = axes.get_xaxis_transform()
    spans = merge((w.began.at / unit_s, w.end / unit_s) for w in windows if w.began.lasts)
    bars = [(start, end - start) for start, end in spans]
    axes.broken_barh(bars, (0, 1), transform=across, color=_SHADE, linewidth=0.5, zorder=0)
    moments = sorted({round(w.began.at, 1) / unit_s for w in windows if not w.began.lasts})
    axes.vlines(moments, 0, 1, transform=across, color=_STROKE, linewidth=1.2, zorder=0.2)


def fault_key(windows: Sequence[FaultWindow]) -> str:
    keys = []
    for lasts, look in ((True, "Shaded"), (False, "Purple line")):
        kinds = dict.fromkeys(w.began.kind for w in windows if w.began.lasts == lasts)
        if kinds:
            keys.append(f"{look}: {listed(kinds)}.")
    return " ".join(keys)
