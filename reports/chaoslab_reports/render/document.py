"""A report as data: what it says, in order, apart from how any medium shows it.

terminal.py, markdown.py and html.py each render a `Document`. Every string in one is plain text,
users' names included: only a renderer escapes, so nothing here can be markup.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Literal

from chaoslab_reports.analysis.overall_verdict import EXIT_STATUS
from chaoslab_reports.checker.verdicts import Verdict

Medium = Literal["terminal", "markdown", "page"]
EVERYWHERE: tuple[Medium, ...] = ("terminal", "markdown", "page")
OFF_PAGE: tuple[Medium, ...] = ("terminal", "markdown")
OFF_TERMINAL: tuple[Medium, ...] = ("markdown", "page")

# Colour only repeats what the words say.
Tone = Literal["plain", "muted", "good", "costly", "bad", "unclear"]


@dataclass(frozen=True)
class Look:
    """How a tone is marked and coloured, on the page and in charts."""

    mark: str
    meaning: str
    fill: str
    ink: str


# Blue against orange-red, and far apart in lightness, so that they differ for every reader.
LOOKS: dict[Tone, Look] = {
    "good": Look("\N{CHECK MARK}", "held up", "#dcecf7", "#0b3d5c"),
    "costly": Look("\N{CHECK MARK}", "held up, at a cost", "#fcefc0", "#574200"),
    "bad": Look("\N{BALLOT X}", "went wrong", "#b23c0b", "#ffffff"),
    "unclear": Look("?", "unclear", "#e6e6e6", "#3d3d3d"),
}
# Fill and ink in a filled table, where grey is taken by the cells that have no news.
FILLS: dict[Tone, tuple[str, str]] = {
    **{tone: (look.fill, look.ink) for tone, look in LOOKS.items()},
    "unclear": ("#d9d2ec", "#2f2259"),
    "muted": ("#f3f5f7", "#56616b"),
    "plain": ("#ffffff", "#6b757e"),
}
_LABELS: dict[Verdict, str] = {
    "pass": "PASS",
    "none": "NO VERDICT",
    "fail": "FAIL",
    "inconclusive": "INCONCLUSIVE",
}


@dataclass(frozen=True)
class Phrase:
    """Words within a line that are set apart from the rest."""

    text: str
    tone: Tone = "plain"
    _: KW_ONLY
    strong: bool = False
    code: bool = False
    link: str = ""  # an anchor on the page
    badge: Tone | None = None  # on the page, that tone's mark comes first
    swatch: str = ""  # on the page, a dot of this colour comes first
    media: Sequence[Medium] = EVERYWHERE


Line = str | Phrase | tuple[str | Phrase, ...]


@dataclass(frozen=True)
class Paragraph:
    """Running text."""

    text: Line
    tone: Tone = "plain"


@dataclass(frozen=True)
class Notice:
    """A warning that must not be missed."""

    text: Line


@dataclass(frozen=True)
class Bullets:
    """A list, each item a line or a list of lines. A terminal only indents `verbatim` ones."""

    items: Sequence[Line | list[Line]]
    tone: Tone = "plain"
    verbatim: bool = False  # also leaves wrapping to the terminal, so a search finds a line whole


@dataclass(frozen=True)
class Definitions:
    """Terms, each with a line or a list of lines. On the page, `strong` terms are headings."""

    entries: Sequence[tuple[Line, Line | list[Line]]]
    strong: bool = False


@dataclass(frozen=True)
class ShellCommand:
    """A command to copy. It is never wrapped, and an empty one is left out."""

    text: str


@dataclass(frozen=True)
class Code:
    """Lines of a file to copy, in a language such as "toml". They are never wrapped."""

    lines: Sequence[str]
    language: str


@dataclass(frozen=True)
class EventList:
    """Events in order, each a time, optionally who acted, and what they did. Only on the page."""

    events: Sequence[Sequence[Line]]


@dataclass(frozen=True)
class Column:
    """A table's column. One of `figures` is set to the right, and never wrapped or cut short."""

    heading: str
    figures: bool = False
    media: Sequence[Medium] = EVERYWHERE


@dataclass(frozen=True)
class Cell:
    """A table's cell: a line, or a list of them, which Markdown joins with commas."""

    text: Line | list[Line]
    tone: Tone = "plain"
    _: KW_ONLY
    note: str = ""  # in small print, such as an interval
    details: "Details | None" = None  # only on the page


TableRow = Sequence[Cell | str]


@dataclass(frozen=True)
class Table:
    """Rows, each headed by its first cell. A dict of them is in groups, under its keys."""

    columns: Sequence[Column]
    rows: Sequence[TableRow] | dict[str, list[TableRow]]
    _: KW_ONLY
    group_heading: str = ""  # what the groups are, such as "Scenario"
    filled: bool = False  # equal columns of cells that are coloured by their tone
    long: bool = False  # on the page it scrolls under its headings

    def groups(self, medium: Medium) -> dict[str, list[list[Cell]]]:
        """The cells that `medium` shows. Rows that are not in groups are under ""."""

        def cells(row: TableRow) -> list[Cell]:
            pairs = zip(row, self.columns, strict=True)
            kept = (cell for cell, column in pairs if medium in column.media)
            return [Cell(cell) if isinstance(cell, str) else cell for cell in kept]

        groups = self.rows if isinstance(self.rows, dict) else {"": self.rows}
        return {name: [cells(row) for row in rows] for name, rows in groups.items()}

    def columns_in(self, medium: Medium) -> list[Column]:
        return [column for column in self.columns if medium in column.media]


@dataclass(frozen=True)
class Measure:
    """One of the few figures that open a report: its name, what it means, and what was found."""

    name: str
    meaning: str  # only on the page
    tone: Tone
    found: Sequence[Line]


@dataclass(frozen=True)
class Chart:
    """A picture that has been drawn."""

    title: str
    png: bytes
    svg: bytes
    width: float  # in inches


@dataclass(frozen=True)
class Figure:
    """A chart that is drawn when it is first asked for, and only once.

    `draw` gives None if there is nothing to show. It should import matplotlib itself, which is
    slow to load, so that a document can be built without it.
    """

    name: str  # of its files in charts/
    draw: Callable[[], Chart | None]

    @cached_property
    def chart(self) -> Chart | None:
        return self.draw()


@dataclass(frozen=True)
class Gallery:
    """Figures side by side, or what to say if none has anything to show. Only on the page."""

    figures: Sequence[Figure]
    otherwise: str = ""


@dataclass(frozen=True)
class Section:
    """Blocks under a title, if any.

    On the page, a `folded` one shows only its title, and one with a `link` is in the contents.
    """

    title: Line
    blocks: Sequence["Block"]
    _: KW_ONLY
    anchor: str = ""
    link: str = ""
    folded: bool = False
    tone: Tone = "plain"


@dataclass(frozen=True)
class Details:
    """Blocks that fold away under a summary. A terminal cannot fold, and shows them."""

    summary: str
    blocks: Sequence["Block"]
    open: bool = False


@dataclass(frozen=True)
class SideBySide:
    """Blocks that are next to each other on a wide page, and one after another elsewhere."""

    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Popup:
    """Blocks that appear when a link to `anchor` is followed. Only on the page."""

    anchor: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Only:
    """Blocks for some media. A generator of them is not run unless one of those is rendered."""

    media: Sequence[Medium]
    source: Iterable["Block"]

    @cached_property
    def blocks(self) -> list["Block"]:
        return list(self.source)


Block = (
    Paragraph
    | Notice
    | Bullets
    | Definitions
    | ShellCommand
    | Code
    | EventList
    | Table
    | Gallery
    | Section
    | Details
    | SideBySide
    | Popup
    | Only
)


@dataclass(frozen=True)
class Banner:
    """The verdict that opens a report."""

    verdict: Verdict
    reason: str  # whole sentences
    limitations: Sequence[str] = ()  # what the verdict leaves out
    links: Sequence[Phrase] = ()  # to the evidence, on the page

    @property
    def label(self) -> str:
        return _LABELS[self.verdict]

    @property
    def notes(self) -> list[str]:
        return [f"Note: {limitation}." for limitation in self.limitations]

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    @property
    def line(self) -> str:
        return f"{self.label}: {self.reason}"


@dataclass(frozen=True, kw_only=True)
class Document:
    """A whole report: its verdict, its answer, and the evidence for that.

    The page and Markdown keep this order. A terminal has the answer last, where the eye lands.
    """

    title: str  # of the Markdown
    banner: Banner | None = None
    question: str = ""  # above the page's headline
    headline: str = ""  # the answer in one sentence, without its full stop
    measures: Sequence[Measure] = ()  # straight after the headline, in every medium
    overview: Sequence[Block] = ()  # beside those, on the page
    answer: Sequence[Block] = ()
    evidence: Sequence[Block] = ()
    figures: Callable[[], Sequence[Figure]] = list  # gives those that are also saved as files


def chapter(anchor: str, title: str, *blocks: Block, link: str = "") -> Section:
    """A section that is in the page's contents, under its title unless `link` is shorter."""
    return Section(title, blocks, anchor=anchor, link=link or title)


def folded(anchor: str, title: str, *blocks: Block) -> Section:
    """A section that the page shows only to those who open it."""
    return Section(title, blocks, anchor=anchor, folded=True)


def on_page(blocks: Iterable[Block]) -> Only:
    """Detail for which only the page has room."""
    return Only(("page",), blocks)


def off_page(blocks: Iterable[Block]) -> Only:
    """The terminal's and Markdown's short form of what the page has in full."""
    return Only(OFF_PAGE, blocks)


def shown(blocks: Iterable[Block], medium: Medium) -> Iterator[Block]:
    """The blocks that `medium` shows, with each `Only` opened or left out."""
    for block in blocks:
        if isinstance(block, Only):
            yield from shown(block.blocks if medium in block.media else (), medium)
        elif isinstance(block, EventList | Gallery | Popup) and medium != "page":
            continue
        elif not isinstance(block, Paragraph | ShellCommand) or block.text:
            yield block


def phrases(line: Line, medium: Medium) -> list[Phrase]:
    """The parts of a line that `medium` shows."""
    parts = line if isinstance(line, tuple) else (line,)
    found = (Phrase(part) if isinstance(part, str) else part for part in parts)
    return [phrase for phrase in found if medium in phrase.media]


def lines_of(text: Line | list[Line]) -> list[Line]:
    return text if isinstance(text, list) else [text]
