"""What every chart is drawn with: strategies' styles, measured text, a canvas and shared marks."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import cycle, pairwise
from typing import NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, BboxTransformTo, ScaledTranslation

from chaoslab_reports.history.index import FaultWindow
from chaoslab_reports.history.spans import merge
from chaoslab_reports.render.document import Chart
from chaoslab_reports.render.escaping import printable
from chaoslab_reports.wording import listed

INK, MUTED, RULE, ALARM = "#1c2329", "#56616b", "#dde1e5", "#b23c0b"
MARGIN = 0.15

_LEFT, _MARK = 2 * MARGIN, 0.2  # of labelled rows
_SHADE, _STROKE = "#e4e0ea", "#9c8fb3"  # of faults
_WIDE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")

# Okabe and Ito's colours for colour-blind readers, less yellow, then four of Paul Tol's.
# The lengths share no factor, so strategies that repeat a colour differ in line and marker.
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000"),
    *("#882255", "#999933", "#332288", "#44aa99"),
)
_LINES = ("solid", "dashed", "dashdot", "dotted")
_MARKERS = "os^DvPX"


@dataclass(frozen=True)
class Style:
    """A strategy's colour, line and marker, the same in every chart of a report."""

    colour: str
    line: str
    marker: str


def styles_for(
    strategies: Sequence[str], together: Iterable[Sequence[str]] = ()
) -> dict[str, Style]:
    """A style for each. When colours run out, those drawn `together` still get different ones."""
    supply = map(Style, cycle(_COLOURS), cycle(_LINES), cycle(_MARKERS))
    groups, styles = list(together), dict[str, Style]()
    for name in strategies:
        peers = (peer for group in groups if name in group for peer in group)
        taken = {styles[peer].colour for peer in peers if peer in styles}
        styles[name] = next(
            p for p in supply if p.colour not in taken or len(taken) == len(_COLOURS)
        )
    return styles


class Font(NamedTuple):
    """How some text is set, and how much room that takes, in inches."""

    size: float = 9.0
    colour: str = INK
    bold: bool = False
    most_lines: int | None = None  # longer text ends in an ellipsis

    @property
    def leading(self) -> float:
        """The height of a line."""
        return self.size * 1.35 / 72

    def baseline(self, top: float, line: int) -> float:
        return top + (line + 0.78) * self.leading

    def measure(self, text: str) -> float:
        return sum(_advance(character, self.bold) for character in text) * self.size / 72

    def wrap(self, text: str, width: float) -> list[str]:
        """Breaks at spaces, and inside a word only if that alone is too wide."""
        lines, line = [], ""
        for character in re.sub(r"(?<=\d) (?=s\b)", "\N{NO-BREAK SPACE}", printable(text)):
            line += character
            if len(line) > 1 and character != " " and self.measure(line) > width:
                head, _, tail = line.rpartition(" ")
                lines.append(head or line[:-1])
                line = tail if head else character
        lines += [line] if line else []
        if (most := self.most_lines) and len(lines) > most:
            lines[most - 1 :] = [f"{lines[most - 1]}\N{HORIZONTAL ELLIPSIS}"]
        return lines


BODY, BOLD, SMALL, FOOTNOTE = Font(), Font(bold=True), Font(8.5), Font(8.5, MUTED)


@lru_cache(maxsize=4096)
def _advance(character: str, bold: bool) -> float:
    """A character's width in ems. Measured between two bars, as a space alone has no extent."""
    font = FontProperties(family=_fonts(), size=100, weight="bold" if bold else "normal")
    framed, frame = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        for text in (f"|{character}|", "||")
    )
    return (framed - frame) / 100


@cache
def _fonts() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed)]


@contextmanager
def house_style() -> Iterator[None]:
    """The settings under which every chart is made, whatever the user's matplotlibrc says."""
    settings = {
        "font.family": [*_fonts(), "sans-serif"],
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
        axes = self.figure.add_axes((0, 0, 1, 1))
        self._axes.append((axes, left, self.y, height))
        self.y += height
        return axes

    def finish(self) -> Chart:
        width, total = self.width, self.y + MARGIN
        self.figure.set_size_inches(width, total)
        for axes, left, top, height in self._axes:
            across = width - left - 2 * MARGIN
            axes.set_position(
                (left / width, 1 - (top + height) / total, across / width, height / total)
            )
        png, svg = io.BytesIO(), io.BytesIO()
        # Fewer dots for a very tall canvas, which would otherwise take hundreds of megabytes.
        self.figure.savefig(png, format="png", dpi=min(150, 9000 / total))
        self.figure.savefig(svg, format="svg", metadata={"Date": None})
        return Chart(printable(self.title), png.getvalue(), svg.getvalue(), width)


def labelled_rows(canvas: Canvas, labels: Sequence[tuple[str, str]]) -> tuple[Axes, list[float]]:
    """Axes with a row for each text and colour, and the y at which to draw each row.

    A label sits above its row, so that the chart stays narrow.
    """
    height, rows, edges, room = 0.0, [], [0.0], canvas.width - 2 * _LEFT - 0.1
    for text, colour in labels:
        top = canvas.y + height + 0.03
        height += canvas.write(text, _LEFT + 0.05, top, Font(colour=colour), room) + _MARK
        rows.append(height - _MARK * 0.45)
        edges.append(height)
    axes = canvas.axes(height, left=_LEFT)
    axes.set(ylim=(height, 0), yticks=[])
    axes.spines["left"].set_visible(False)
    for start, end in list(pairwise(edges))[::2]:
        axes.axhspan(start, end, color=INK, alpha=0.05, linewidth=0, zorder=0.1)
    canvas.y += 0.42
    return axes, rows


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
