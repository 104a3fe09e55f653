import io
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from chaoslab_reports.render import document as doc
from chaoslab_reports.render.html import to_html
from chaoslab_reports.render.markdown import to_markdown
from chaoslab_reports.render.terminal import print_document

AWKWARD = "1. <i>|[red]x[/] `$a$` *b* \x1b[2J\nnext"
TAMED = "1. <i>|[red]x[/] `$a$` *b* \ufffd[2J next"


class Shown(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags = "", set()
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def printed(document, width=200):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    print_document(document, console)
    return console.file.getvalue()


def in_markdown(document):
    return Shown(MarkdownIt("commonmark").enable("table").render(to_markdown(document).decode()))


def texts(*blocks, **rest):
    document = doc.Document(title="title", answer=blocks, **rest)
    return {
        "terminal": printed(document),
        "markdown": in_markdown(document).text,
        "page": Shown(to_html(document).decode()).text,
    }


@pytest.mark.parametrize(
    "block",
    [
        doc.Paragraph(AWKWARD),
        doc.Paragraph(("a ", doc.Phrase(AWKWARD, "bad", strong=True))),
        doc.Notice(AWKWARD),
        doc.Bullets([AWKWARD]),
        doc.Definitions([(AWKWARD, "a")]),
        doc.Definitions([("a", ["b", AWKWARD])]),
        doc.ShellCommand(AWKWARD),
        doc.Code([AWKWARD], "toml"),
        doc.ShellCommand(f"```\n{AWKWARD}"),
        doc.Bullets(["```", AWKWARD], verbatim=True),
        doc.Table([doc.Column(AWKWARD)], [["a"]]),
        doc.Table([doc.Column("a"), doc.Column("b", figures=True)], [["c", AWKWARD]]),
        doc.Table([doc.Column("a")], [[doc.Cell(["b", AWKWARD])]]),
        doc.Table([doc.Column("a")], {AWKWARD: [["b"]]}, group_heading="c"),
        doc.Section(AWKWARD, []),
        doc.Details("a", [doc.SideBySide([doc.Paragraph(AWKWARD)])]),
    ],
    ids=lambda block: type(block).__name__,
)
def test_users_text_stays_text(block):
    for medium, text in texts(block).items():
        assert TAMED in text, medium


def test_users_text_stays_text_in_what_only_the_page_has():
    assert TAMED in texts(doc.EventList([("1 s", AWKWARD)]))["page"]


def test_a_medium_shows_only_its_own():
    table = doc.Table([doc.Column("a"), doc.Column("b", media=["markdown"])], [["c", "in-column"]])
    found = texts(
        doc.on_page([doc.Paragraph("in-full")]),
        doc.off_page([doc.Paragraph("in-short")]),
        doc.Paragraph(doc.Phrase("in-phrase", media=["terminal"])),
        table,
    )
    words = ("in-full", "in-short", "in-phrase", "in-column")
    assert {medium: [w for w in words if w in text] for medium, text in found.items()} == {
        "terminal": ["in-short", "in-phrase"],
        "markdown": ["in-short", "in-column"],
        "page": ["in-full"],
    }


def test_a_terminal_has_the_answer_last_and_the_verdict_at_both_ends():
    document = doc.Document(
        title="title",
        banner=doc.Banner("fail", "Why."),
        headline="Headline",
        answer=[doc.Paragraph("answer")],
        evidence=[doc.Paragraph("evidence")],
    )
    said = " ".join(printed(document).split())
    assert said == "FAIL: Why. evidence Headline. answer FAIL: Why."
    assert in_markdown(document).text.split()[-3:] == ["Headline.", "answer", "evidence"]


def test_a_narrow_terminal_cuts_no_figure_or_command_short():
    columns = [doc.Column("name"), *[doc.Column("figure", figures=True)] * 4]
    command = "chaoslab run " * 9 + "calm"
    blocks = [doc.Table(columns, [["a", *["1,234,567 s"] * 4]]), doc.ShellCommand(command)]
    text = printed(doc.Document(title="", answer=blocks), width=30)
    assert text.count("1,234,567 s") == 4
    assert command in text


def test_figures_do_not_squeeze_out_the_name_of_their_row():
    columns = [doc.Column(""), *[doc.Column("heading", figures=True)] * 6]
    table = doc.Table(columns, [["requests", *["1,234,567"] * 6]])
    assert "requests" in printed(doc.Document(title="", evidence=[table]), width=40)


def test_only_the_page_draws_and_only_once():
    drawn = []
    figure = doc.Figure("a", lambda: drawn.append(1) or doc.Chart("A", b"", b"<svg/>", 5))
    document = doc.Document(title="", answer=[doc.Gallery([figure])] * 2)
    printed(document), to_markdown(document)
    assert not drawn
    assert to_html(document).count(b'alt="A"') == 2
    assert drawn == [1]


def test_the_terminal_loads_neither_jinja_nor_matplotlib():
    code = "import sys, chaoslab_reports.render.terminal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jinja2", "matplotlib"} & set(loaded)
