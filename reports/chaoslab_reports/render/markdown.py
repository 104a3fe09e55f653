"""Renders a document as GitHub's Markdown."""

import html
import re
from collections.abc import Iterable, Iterator

from chaoslab_reports.render import document as doc
from chaoslab_reports.render.escaping import printable


def to_markdown(document: doc.Document, *, titled: bool = True) -> bytes:
    """The whole document. Without its title, another page can include it."""
    banner, title = document.banner, _escaped(document.title)
    pieces = [f"## {banner.label}: {title}" if banner else f"## {title}"] * titled
    if banner:
        pieces += [f"**{_escaped(banner.reason)}**", *map(_line, banner.notes)]
    pieces.append(_line(document.question))
    if headline := _escaped(document.headline):
        pieces.append(f"Finding: {headline}." if banner else f"**{headline}.**")
    measures = doc.Definitions([(each.name, list(each.found)) for each in document.measures])
    pieces += _blocks([measures, *document.answer, *document.evidence], level=3)
    return ("\n\n".join(filter(None, pieces)) + "\n").encode()


def _blocks(blocks: Iterable[doc.Block], level: int) -> Iterator[str]:
    for block in doc.shown(blocks, "markdown"):
        match block:
            case doc.Paragraph(text):
                yield _line(text)
            case doc.Notice(text):
                yield f"**{_line(text)}**"
            case doc.Bullets(items):
                yield _list(_lines(item, " ") for item in items)
            case doc.Definitions(entries):
                yield _list(f"**{_line(term)}:** {_lines(text, '; ')}" for term, text in entries)
            case doc.ShellCommand(command):
                yield _fenced(printable(command), "sh")
            case doc.Code(lines, language):
                yield _fenced("\n".join(map(printable, lines)), language)
            case doc.Table():
                yield _table(block)
            case doc.Section(title, inner):
                yield f"{'#' * level} {_line(title)}" if title else ""
                yield from _blocks(inner, level + bool(title))
            case doc.Details(summary, inner, is_open):
                said = html.escape(printable(summary))
                yield f"<details{' open' * is_open}>\n<summary>{said}</summary>"
                yield from _blocks(inner, level)
                yield "</details>"
            case doc.SideBySide(inner):
                yield from _blocks(inner, level)


def _table(table: doc.Table) -> str:
    grouped = bool(table.group_heading)
    columns = [doc.Column(table.group_heading)] * grouped + table.columns_in("markdown")
    lines = [
        [_escaped(column.heading) for column in columns],
        ["--:" if column.figures else "---" for column in columns],
        *(
            [_escaped(name)] * grouped + [_cell(cell, table.filled) for cell in row]
            for name, rows in table.groups("markdown").items()
            for row in rows
        ),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(cell: doc.Cell, filled: bool) -> str:
    text = ", ".join(_inline(line).strip() for line in doc.lines_of(cell.text))
    text = f"**{text}**" if filled and cell.tone == "bad" else text
    return f"{text} {_escaped(cell.note)}" if cell.note else text


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _lines(text: doc.Line | list[doc.Line], separator: str) -> str:
    return separator.join(filter(None, map(_line, doc.lines_of(text))))


def _line(line: doc.Line) -> str:
    """Escapes text that may begin a line, where an indent, sign or number would begin a block."""
    return re.sub(r"^(?:(?=[-+])|\d+(?=[.)](?: |$)))", r"\g<0>\\", _inline(line).strip())


def _inline(line: doc.Line) -> str:
    found = doc.phrases(line, "markdown")
    return "".join(f"**{_escaped(p.text)}**" if p.strong else _escaped(p.text) for p in found)


def _escaped(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", printable(text))
    # GitHub finds mentions and bare links after it has undone backslashes.
    return re.sub(r"(@|:(?=//)|\bwww(?=\.))", "\\1\u200b", escaped)


def _fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"
