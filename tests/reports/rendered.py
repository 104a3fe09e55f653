"""Reports on made-up runs, as their readers get them."""

import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from rich.console import Console

from chaoslab_reports.render.outputs import report_of
from chaoslab_reports.render.terminal import print_document
from reports.made_up_histories import History

MARKUP = "_<script>$\\frac$ & \x07"


def published(*histories: History, unfinished: int = 0, only=None) -> dict[str, bytes]:
    """Every file. Drawing is slow, so `only` can name the charts that a test looks at."""
    runs = [history.run() for history in histories]
    report = report_of(runs, lambda run: histories[runs.index(run)].events(), unfinished=unfinished)
    for figure in report.document.figures():
        if only is not None and f"charts/{figure.name}.svg" not in only:
            vars(figure)["chart"] = None
    files = list(report.files())
    assert len(dict(files)) == len(files)
    return dict(files)


def chart_text(svg: bytes) -> str:
    texts = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return " ".join(" ".join(text.text or "" for text in texts).split())


class Page(HTMLParser):
    def __init__(self, files: dict[str, bytes]) -> None:
        super().__init__()
        self.tags, self.addresses, self.ids, self.text = set(), [], set(), ""
        self.feed(files["report.html"].decode())
        self.text = re.sub(r"\s+", " ", self.text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]
        self.ids |= {value for name, value in attrs if name == "id"}

    def handle_data(self, data):
        self.text += data


def data_files(runs, **about) -> dict[str, str]:
    """All but the page and the charts. None of them may read a history."""
    files = report_of(runs, pytest.fail, **about).files(draw=False)
    return {name: content.decode() for name, content in files}


def printed(runs, width=80, **about) -> str:
    console = Console(file=io.StringIO(), width=width, color_system=None)
    print_document(report_of(runs, pytest.fail, **about).document, console)
    return console.file.getvalue()


def terminal(histories) -> str:
    return printed([history.run() for history in histories])
