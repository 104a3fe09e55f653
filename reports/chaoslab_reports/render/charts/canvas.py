"""What every chart is drawn on: a canvas that is laid out in inches."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon, Rectangle
from matplotlib.transforms import Affine2D, BboxTransformTo, ScaledTranslation
from PIL import Image

from chaoslab_reports.render.charts.styles import (
    BODY,
    FOOTNOTE,
    INK,
    MUTED,
    RULE,
    Font,
    Style,
    font_families,
)
from chaoslab_reports.render.document import Chart
from chaoslab_reports.render.escaping import printable

MARGIN, WIDTH = 0.15, 5.2

_LEFT, _MARK = 2 * MARGIN, 0.2  # of labelled rows
_CAPTION = 0.28  # how far under its axis, past one line of ticks
_TITLE_PER_INCH, _LEAST_TITLE_PER_INCH = 1.9, 1.35  # points, for each inch of a page's width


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
        "axes.titley": 1,  # none has a title, but each would be measured to find it a place
        "grid.color": RULE,
        "axes.axisbelow": True,
        "lines.solid_capstyle": "butt",  # or a bar would reach past its value
        **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), MUTED),
    }
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


class _Text(NamedTuple):
    """One line, and the start of its baseline."""

    line: str
    x: float
    y: float
    font: Font
    angle: float = 0


class _Texts(Artist):
    """All the lines of text that are written on a canvas.

    Their places are known. Text artists would measure each line again for every format.
    """

    zorder = 3

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[_Text] = []

    def draw(self, renderer: RendererBase) -> None:
        faces = {
            font: FontProperties(size=font.size, weight="bold" if font.bold else "normal")
            for font in {text.font for text in self.lines}
        }
        height, context = renderer.get_canvas_width_height()[1], renderer.new_gc()
        starts = self.get_transform().transform([(text.x, text.y) for text in self.lines])
        for text, (x, y) in zip(self.lines, starts, strict=True):
            context.set_foreground(text.font.colour)
            y = height - y if renderer.flipy() else y
            renderer.draw_text(context, x, y, text.line, faces[text.font], text.angle)
        context.restore()


class Canvas:
    """A figure that is filled from the top down, in inches, and is as tall as it turns out.

    Names can be of any length, so text is wrapped by measure and pushes down what follows.
    """

    def __init__(
        self,
        title: str,
        subtitle: str,
        width: float = WIDTH,
        size: float = 10.5,
        subtitle_size: float = 0,
    ) -> None:
        self.title, self.width = title, width
        self.figure = Figure()
        corner = ScaledTranslation(0, 1, BboxTransformTo(self.figure.bbox))
        self.inches = Affine2D().scale(1, -1) + self.figure.dpi_scale_trans + corner
        self._texts = _Texts()
        self._texts.set_transform(self.inches)
        self.figure.add_artist(self._texts)
        self._axes: list[tuple[Axes, float, float, float, float]] = []
        self.y = MARGIN
        self.paragraph(title, Font(size, bold=True))
        self.paragraph(subtitle, Font(subtitle_size or max(BODY.size, size * 0.66), MUTED))
        self.y += 0.08

    def paragraph(self, text: str, font: Font = BODY, x: float = MARGIN) -> None:
        self.y += self.write(text, x, self.y, font, self.width - MARGIN - x) + 0.04

    def write(
        self, text: str, x: float, y: float, font: Font = BODY, width: float = math.inf
    ) -> float:
        """Writes downwards from `y`, wrapped to `width`, and gives the height that it takes."""
        lines = font.wrap(text, width)
        for index, line in enumerate(lines):
            self._texts.lines.append(_Text(line, x, font.baseline(y, index), font))
        return len(lines) * font.leading

    def centre(self, line: str, x: float, baseline: float, font: Font) -> None:
        """Writes one line, with its middle at `x`."""
        if line:
            self._texts.lines.append(_Text(line, x - font.measure(line) / 2, baseline, font))

    def upwards(self, line: str, baseline: float, y: float, font: Font) -> None:
        """Writes one line from the bottom up, with its middle at `y`."""
        self._texts.lines.append(_Text(line, baseline, y + font.measure(line) / 2, font, 90))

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

    def line(self, points: Sequence[tuple[float, float]], colour: str, **settings: object) -> None:
        """A line through some points, or with a `marker` a mark at each."""
        line = Line2D(*zip(*points, strict=True), color=colour, transform=self.inches)
        line.set(**settings)
        self.figure.add_artist(line)

    def area(self, points: Sequence[tuple[float, float]], colour: str, **settings: Any) -> None:
        """Fills the shape that has those corners."""
        self.figure.add_artist(Polygon(points, color=colour, transform=self.inches, **settings))

    def axes(self, height: float, left: float = 0.7, width: float | None = None) -> Axes:
        """Axes that hang from `y`. Without a `width` they reach across the canvas."""
        axes = self.figure.add_axes((0, 0, 1, 1))  # placed once the figure's height is known
        # Left to Matplotlib, every tick would be measured to find the caption its place.
        axes.xaxis.set_label_coords(0.5, -_CAPTION / height)
        self._axes.append((axes, left, self.y, width or self.width - left - 2 * MARGIN, height))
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

    def _set_height(self, total: float) -> None:
        self.figure.set_size_inches(self.width, total)
        for axes, left, top, across, height in self._axes:
            bottom = 1 - (top + height) / total
            axes.set_position((left / self.width, bottom, across / self.width, height / total))

    def finish(self) -> Chart:
        self._set_height(total := self.y + MARGIN)
        svg = io.BytesIO()
        self.figure.savefig(svg, format="svg", metadata={"Date": None})
        # Fewer dots for a very tall canvas, which would otherwise take hundreds of megabytes.
        png = self._png(min(150, 9000 / total))
        return Chart(printable(self.title), png, svg.getvalue(), self.width)

    def _png(self, dpi: float) -> bytes:
        """Without the alpha channel that Matplotlib would add, which is slow to compress."""
        self.figure.set_dpi(dpi)
        pixels, size = FigureCanvasAgg(self.figure).print_to_buffer()  # type: ignore[no-untyped-call]
        picture, png = Image.frombytes("RGB", size, pixels, "raw", "RGBX"), io.BytesIO()
        # On flat colour and text, a higher level takes longer and saves nothing.
        picture.save(png, "png", compress_level=2, dpi=(dpi, dpi))
        return png.getvalue()


class DoesNotFit(Exception):
    """A chart needs more room than its page has."""


class TitleTooLong(Exception):
    """A title does not fit on one line. Its first `most` characters would."""

    def __init__(self, most: int) -> None:
        super().__init__(most)
        self.most = most


class Page(NamedTuple):
    """A size in inches. A page that is not filled ends where its chart does."""

    width: float
    height: float
    dpi: int
    is_filled: bool

    def title_size(self, title: str) -> float:
        """The largest type, up to the usual, in which a title is one line."""
        room = self.width - 2 * MARGIN - 0.02
        length = Font(1, bold=True).measure(printable(title))
        return min(_TITLE_PER_INCH * self.width, room / (length or 1))

    def first_to_fit(self, titles: Sequence[str]) -> str:
        """The first title that is one line in type which is still larger than the rest."""
        least = max(BODY.size + 0.5, _LEAST_TITLE_PER_INCH * self.width)
        for title in titles:
            if self.title_size(title) >= least:
                return title
        raise TitleTooLong(int(len(title) * self.title_size(title) / least))


class PageCanvas(Canvas):
    """A canvas of a set size, with a title of one line and its notes at the foot."""

    def __init__(self, title: str, subtitle: str, page: Page) -> None:
        super().__init__(title, subtitle, page.width, page.title_size(title), BODY.size)
        self.page = page

    def share_out(self, parts: int, least: float, most: float, fixed: float, notes: str) -> float:
        """The height of each of some parts, in what is left after `fixed` inches and the notes."""
        room = self._top_of(notes) - self.y - fixed
        if room < parts * least:
            raise DoesNotFit
        height = max(least, min(most, room / parts))
        self.y += (room - parts * height) / 2 * self.page.is_filled
        return height

    def footnote(self, notes: str) -> None:
        if self.y > (top := self._top_of(notes)) + 0.01:
            raise DoesNotFit
        self.y = top if self.page.is_filled else self.y + 0.04
        self.y += self.write(notes, MARGIN, self.y, FOOTNOTE, self.width - 2 * MARGIN)

    def _top_of(self, notes: str) -> float:
        lines = FOOTNOTE.wrap(notes, self.width - 2 * MARGIN)
        return self.page.height - MARGIN - len(lines) * FOOTNOTE.leading

    def export(self, file_format: str) -> bytes:
        """The file, as "png", "svg" or "pdf". It has no date, so one chart has one content."""
        page, content = self.page, io.BytesIO()
        self._set_height(page.height if page.is_filled else min(page.height, self.y + MARGIN))
        if file_format == "png":
            return self._png(page.dpi)
        undated = {"Date" if file_format == "svg" else "CreationDate": None}
        self.figure.savefig(content, format=file_format, dpi=page.dpi, metadata=undated)
        return content.getvalue()
