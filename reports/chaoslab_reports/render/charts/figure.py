"""A figure that is filled from the top down, in inches, and is as tall as it turns out.

Names can be of any length, so text is wrapped by measure and pushes down what follows.
"""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, BboxTransformTo, ScaledTranslation

from chaoslab_reports.render.document import Chart
from chaoslab_reports.render.escaping import printable

INK, MUTED, RULE, ALARM = "#1c2329", "#56616b", "#dde1e5", "#b23c0b"
MARGIN = 0.15
SIZE = 9.0

_WIDE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")


@contextmanager
def house_style() -> Iterator[None]:
    """Charts are made inside this, whatever the user's matplotlibrc says."""
    settings = {
        "font.family": [*_fonts(), "sans-serif"],
        "font.size": SIZE,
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


class Sheet:
    def __init__(self, title: str, subtitle: str, width: float = 5.2, size: float = 10.5) -> None:
        self.title, self.width = title, width
        self.figure = Figure()
        corner = ScaledTranslation(0, 1, BboxTransformTo(self.figure.bbox))
        self.inches = Affine2D().scale(1, -1) + self.figure.dpi_scale_trans + corner
        self._axes: list[tuple[Axes, float, float, float]] = []
        self.y = MARGIN
        self.paragraph(title, size=size, bold=True)
        self.paragraph(subtitle, colour=MUTED, size=max(SIZE, size * 0.66))
        self.y += 0.08

    def paragraph(
        self,
        text: str,
        *,
        x: float = MARGIN,
        size: float = SIZE,
        bold: bool = False,
        colour: str = INK,
    ) -> None:
        lines = wrap(text, self.width - MARGIN - x, size, bold)
        self.y += self.write(lines, x, self.y, size=size, bold=bold, colour=colour) + 0.04

    def write(
        self,
        lines: list[str],
        x: float,
        y: float,
        *,
        size: float = SIZE,
        bold: bool = False,
        colour: str = INK,
    ) -> float:
        """Returns the height that the lines take."""
        style: dict[str, Any] = {"size": size, "weight": "bold" if bold else "normal"}
        for index, line in enumerate(lines):
            baseline = y + (index + 0.78) * leading(size)
            self.figure.text(x, baseline, line, transform=self.inches, color=colour, **style)
        return len(lines) * leading(size)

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
        # Fewer dots for a very tall sheet, which would otherwise take hundreds of megabytes.
        self.figure.savefig(png, format="png", dpi=min(150, 9000 / total))
        self.figure.savefig(svg, format="svg", metadata={"Date": None})
        return Chart(printable(self.title), png.getvalue(), svg.getvalue(), width)


def leading(size: float = SIZE) -> float:
    return size * 1.35 / 72


def wrap(text: str, width: float, size: float = SIZE, bold: bool = False) -> list[str]:
    """Breaks at spaces, and inside a word only if that alone is too wide."""
    lines, line = [], ""
    for character in re.sub(r"(?<=\d) (?=s\b)", "\N{NO-BREAK SPACE}", printable(text)):
        line += character
        if len(line) > 1 and character != " " and measure(line, size, bold) > width:
            head, _, tail = line.rpartition(" ")
            lines.append(head or line[:-1])
            line = tail if head else character
    return [*lines, line] if line else lines


def measure(text: str, size: float = SIZE, bold: bool = False) -> float:
    return sum(_advance(character, bold) for character in text) * size / 72


@lru_cache(maxsize=4096)
def _advance(character: str, bold: bool) -> float:
    """In ems. Measured between two bars, because a space alone has no extent."""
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
