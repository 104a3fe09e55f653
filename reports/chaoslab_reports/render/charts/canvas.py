"""What every chart is drawn on: a canvas that is laid out in inches, and the marks of faults."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import Affine2D, BboxTransformTo, ScaledTranslation

from chaoslab_reports.history.index import FaultWindow
from chaoslab_reports.history.spans import merge
from chaoslab_reports.render.charts.styles import BODY, INK, MUTED, RULE, Font, Style, font_families
from chaoslab_reports.render.document import Chart
from chaoslab_reports.render.escaping import printable
from chaoslab_reports.wording import listed

MARGIN = 0.15

_LEFT, _MARK = 2 * MARGIN, 0.2  # of labelled rows
_SHADE, _STROKE = "#e4e0ea", "#9c8fb3"  # of faults


@contextmanager
def house_style() -> Iterator[None]:
    """The settings under which every chart is made, whatever the user's matplotlibrc says."""
    settings = {
        "font.family": [*font_families(), "sans-serif"],
        "font.size": BODY.size,
        "text.parse_math": False,
        "text.hinting": "no_hinting",  # hinted text is wider than it measures
        "svg.fonttype": "none",  # the browser has fonts for scripts that matplotlib lacks
        "svg.hashsalt": "chaoslab",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.color": RULE,
        "axes.axisbelow": True,
        "lines.solid_capstyle": "butt",  # or a bar would reach past its value
        **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), MUTED),
    }
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


class Canvas:
    """A figure that is filled from the top down, in inches, and is as tall as it turns out.

    Names can be of any length, so text is wrapped by measure and pushes down what follows.
    """

    def __init__(self, title: str, subtitle: str, width: float = 5.2, size: float = 10.5) -> None:
        self.title, self.width = title, width
        self.figure = Figure()
        corner = ScaledTranslation(0, 1, BboxTransformTo(self.figure.bbox))
        self.inches = Affine2D().scale(1, -1) + self.figure.dpi_scale_trans + corner
        self._axes: list[tuple[Axes, float, float, float]] = []
        self.y = MARGIN
        self.paragraph(title, Font(size, bold=True))
        self.paragraph(subtitle, Font(max(BODY.size, size * 0.66), MUTED))
        self.y += 0.08

    def paragraph(self, text: str, font: Font = BODY, x: float = MARGIN) -> None:
        self.y += self.write(text, x, self.y, font, self.width - MARGIN - x) + 0.04

    def write(
        self, text: str, x: float, y: float, font: Font = BODY, width: float = math.inf
    ) -> float:
        """Writes downwards from `y`, wrapped to `width`, and gives the height that it takes."""
        lines = font.wrap(text, width)
        for index, line in enumerate(lines):
            written = self.figure.text(x, font.baseline(y, index), line, transform=self.inches)
            written.set(size=font.size, color=font.colour, weight="bold" if font.bold else "normal")
        return len(lines) * font.leading

    def box(self, x: float, width: float, height: float, fill: str) -> None:
        """A box that hangs from `y`. It goes behind any text, even text that is already there."""
        box = Rectangle((x, self.y), width, height, transform=self.inches, facecolor=fill)
        self.figure.add_artist(box)

    def legend_line(self, x: float, length: float, style: Style) -> None:
        """A sample of a strategy's line, to go before its name."""
        line = Line2D([x, x + length / 2, x + length], [self.y + BODY.leading / 2] * 3)
        line.set(color=style.colour, linestyle=style.line, marker=style.marker)
        line.set(markersize=4.5, markevery=[1], transform=self.inches)
        self.figure.add_artist(line)

    def axes(self, height: float, left: float = 0.7) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1))  # placed once the figure's height is known
        self._axes.append((axes, left, self.y, height))
        self.y += height
        return axes

    def labelled_rows(self, labels: Sequence[tuple[str, str]]) -> tuple[Axes, list[float]]:
        """Axes with a row for each text and colour, and the y at which to draw each row.

        A label sits above its row, so that the chart stays narrow.
        """
        height, rows, edges, room = 0.0, [], [0.0], self.width - 2 * _LEFT - 0.1
        for text, colour in labels:
            top = self.y + height + 0.03
            height += self.write(text, _LEFT + 0.05, top, Font(colour=colour), room) + _MARK
            rows.append(height - _MARK * 0.45)
            edges.append(height)
        axes = self.axes(height, left=_LEFT)
        axes.set(ylim=(height, 0), yticks=[])
        axes.spines["left"].set_visible(False)
        for start, end in list(pairwise(edges))[::2]:
            axes.axhspan(start, end, color=INK, alpha=0.05, linewidth=0, zorder=0.1)
        self.y += 0.42
        return axes, rows

    def finish(self) -> Chart:
        width, total = self.width, self.y + MARGIN
        self.figure.set_size_inches(width, total)
        for axes, left, top, height in self._axes:
            across, bottom = width - left - 2 * MARGIN, 1 - (top + height) / total
            axes.set_position((left / width, bottom, across / width, height / total))
        png, svg = io.BytesIO(), io.BytesIO()
        # Fewer dots for a very tall canvas, which would otherwise take hundreds of megabytes.
        self.figure.savefig(png, format="png", dpi=min(150, 9000 / total))
        self.figure.savefig(svg, format="svg", metadata={"Date": None})
        return Chart(printable(self.title), png.getvalue(), svg.getvalue(), width)


def shade_faults(axes: Axes, windows: Sequence[FaultWindow], unit_s: float = 1) -> None:
    """Marks faults on a time axis, whose unit is `unit_s` seconds."""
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
