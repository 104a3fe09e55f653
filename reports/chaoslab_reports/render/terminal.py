"""Renders a document in a terminal, with Rich."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich import box
from rich import table as rich_table
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.text import Text

from chaoslab_reports.render import document as doc
from chaoslab_reports.render.escaping import printable

_STYLES: dict[doc.Tone, str] = {
    "plain": "",
    "muted": "dim",
    "good": "green",
    "costly": "yellow",
    "bad": "red",
    "unclear": "magenta",
}
_WIDEST_HEADING = 16  # of a row of a filled table, so that its cells have room for their words
_LEAST_WIDTH = 8  # of a column of words
_BANNERS = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow", "none": "bold"}


def print_document(document: doc.Document, console: Console | None = None) -> None:
    """Prints the verdict, measures, evidence and answer, by default on standard output."""
    banner = document.banner
    verdict = [_text(banner.line, _BANNERS[banner.verdict], verbatim=True)] if banner else []
    notes = [_text(note, verbatim=True) for note in banner.notes] if banner else []
    headline = [_text(f"{document.headline}.", "bold")] if document.headline else []
    measures = [(_text(m.name, "bold"), _lines(list(m.found))) for m in document.measures]
    evidence = list(_blocks(document.evidence))
    pieces = [
        *([Group(*verdict, *notes)] if banner else []),
        *([*headline, _two_columns(measures, gap=2)] if measures else []),
        *evidence,
        *([] if measures else headline),
        *_blocks(document.answer),
        *(verdict if evidence else []),  # again, since a long table scrolls the first out of sight
    ]
    _print(pieces, console)


def _print(pieces: Iterable[RenderableType], console: Console | None) -> None:
    # Cropping would cut a long command short.
    (console or Console()).print(_spaced(pieces), crop=False)


def _spaced(pieces: Iterable[RenderableType]) -> Group:
    return Group(*[part for piece in pieces for part in (Text(), piece)][1:])


def _blocks(blocks: Iterable[doc.Block]) -> Iterator[RenderableType]:
    """Renders blocks as pieces that a blank line sets apart.

    A command stays with what it follows.
    """
    groups: list[list[RenderableType]] = []
    for block in doc.shown(blocks, "terminal"):
        if not (groups and isinstance(block, doc.ShellCommand)):
            groups.append([])
        groups[-1] += _block(block)
    return (Group(*group) for group in groups if group)


def _block(block: doc.Block) -> Iterator[RenderableType]:
    match block:
        case doc.Paragraph(text, tone):
            yield _text(text, _STYLES[tone])
        case doc.Notice(text):
            yield _text(text, "bold red", verbatim=True)
        case doc.Bullets(items, tone, verbatim=True):
            texts = (line for item in items for line in doc.lines_of(item))
            yield from (_text(line, _STYLES[tone], verbatim=True, indent=2) for line in texts)
        case doc.Bullets(items, tone):
            yield _two_columns(((Text("-"), _lines(item, tone)) for item in items), gap=1)
        case doc.Definitions(entries):
            yield _two_columns(((_text(term), _lines(text)) for term, text in entries), gap=2)
        case doc.ShellCommand(command):
            yield _text(command, "bold", verbatim=True, indent=2)
        case doc.Code(lines):
            yield from (_text(line, verbatim=True, indent=2) for line in lines)
        case doc.Table():
            yield _table(block)
        case doc.Section(title, blocks, tone=tone):
            yield from [_text(title, f"bold {_STYLES[tone]}", verbatim=True)] * bool(title)
            yield _spaced(_blocks(blocks))
        case doc.Details(blocks=blocks) | doc.SideBySide(blocks):
            yield _spaced(_blocks(blocks))


def _text(line: doc.Line, style: str = "", *, verbatim: bool = False, indent: int = 0) -> Text:
    text = Text(" " * indent, style)
    if verbatim:
        text.no_wrap, text.overflow = True, "ignore"
    for phrase in doc.phrases(line, "terminal"):
        text.append(printable(phrase.text), f"{'bold' * phrase.strong} {_STYLES[phrase.tone]}")
    return text


def _lines(text: doc.Line | list[doc.Line], tone: doc.Tone = "plain", indent: int = 0) -> Text:
    lines = (_text(line, _STYLES[tone], indent=indent) for line in doc.lines_of(text))
    return Text("\n").join(lines)


def _two_columns(rows: Iterable[tuple[Text, Text]], gap: int) -> RenderableType:
    """Columns without headings, of which the second takes what room is left."""
    columns = (rich_table.Column(overflow="fold") for _ in range(2))
    grid = rich_table.Table.grid(*columns, padding=(0, gap))
    for row in rows:
        grid.add_row(*row)
    return grid


def _table(table: doc.Table) -> RenderableType:
    """Lays a table out, with each group's name above its rows.

    With the name beside them, few tables would fit in 80 columns.
    """
    columns, groups = table.columns_in("terminal"), table.groups("terminal")
    indent = 2 * bool(table.group_heading)
    rows = []
    for name, group in groups.items():
        rows += [[_text(name, "bold"), *(Text() for _ in columns[1:])]] * bool(name)
        rows += [[_cell(row[0], indent), *map(_cell, row[1:])] for row in group]
    made = rich_table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0, expand=table.filled
    )
    for index, column in enumerate(columns):
        heading = printable(column.heading)
        if index == 0 and indent:
            heading = f"{printable(table.group_heading)}\n  {heading.lower()}"
        if column.figures:
            heading = _on_two_lines(heading)
            texts = (heading, *(row[index].plain for row in rows))
            width = max(cell_len(line) for text in texts for line in text.split("\n"))
            made.add_column(Text(heading), justify="right", no_wrap=True, min_width=width)
        else:
            # Equal columns stay in one place from table to table.
            ratio, least = (None, None) if not table.filled else (1, None) if index else (None, 9)
            made.add_column(Text(heading), overflow="fold", ratio=ratio, min_width=least)
            made.columns[-1].max_width = least and _WIDEST_HEADING
    # Words would read as part of the figure to their left.
    gaps = [i and columns[i - 1].figures and not c.figures for i, c in enumerate(columns)]
    for drawn, gap in zip(made.columns, gaps, strict=True):
        drawn.header = Padding.indent(drawn.header, 1) if gap else drawn.header
    for row in rows:
        made.add_row(*(Padding.indent(t, 1) if g else t for t, g in zip(row, gaps, strict=True)))
    least = sum((column.min_width or _LEAST_WIDTH) + 1 for column in made.columns)
    heads = [_cell(row[0], indent).plain for group in groups.values() for row in group]
    words = [word for name in groups for word in name.split()]
    return _AtLeast(made, least, max(map(cell_len, heads + words)) if words else None)


class _AtLeast(NamedTuple):
    """A table with a least width, which overflows a narrow terminal.

    Rich would otherwise drop its words to fit its figures.
    """

    table: rich_table.Table
    width: int
    first_column: int | None  # enough if groups' names wrap, which they do before any figures

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = max(options.max_width, self.width)
        if console.measure(self.table, options=options.update_width(width + 1)).maximum > width:
            self.table.columns[0].max_width = self.first_column
        yield from console.render(self.table, options.update_width(width))


def _cell(cell: doc.Cell, indent: int = 0) -> Text:
    note: list[doc.Line] = [doc.Phrase(cell.note, "muted")] if cell.note else []
    return _lines([*doc.lines_of(cell.text), *note], cell.tone, indent)


def _on_two_lines(heading: str) -> str:
    """Breaks text in two, where that makes it narrowest."""
    words = heading.split(" ")
    breaks = [(" ".join(words[:at]), " ".join(words[at:])) for at in range(1, len(words))]
    return "\n".join(min(breaks, key=lambda pair: max(map(len, pair)), default=(heading,)))
