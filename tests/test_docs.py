"""The manual's links lead somewhere, it agrees with the lab, and it stays short."""

import re
from pathlib import Path

import pytest
import typer
from tools.reference import regenerated

from chaoslab.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]


def anchor_of(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_every_link_has_its_file_and_heading(page):
    broken = []
    for name, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / name if name else page
        text = target.read_text("utf-8") if anchor and target.is_file() else ""
        headings = [anchor_of(each) for each in re.findall(r"(?m)^#+ (.*)", text)]
        if not target.exists() or (anchor and anchor not in headings):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def test_the_reference_tables_are_what_the_records_say():
    pages = [page.read_text("utf-8") for page in (ROOT / "docs").rglob("*.md")]
    assert [regenerated(page) for page in pages] == pages, "run `make docs`"


def test_every_command_in_the_manual_has_the_options_that_it_is_given():
    commands = typer.main.get_command(app).commands
    text = "".join(page.read_text("utf-8") for page in PAGES if page.name != "CHANGELOG.md")
    lines = re.findall(r"(?m)(?:^|`)chaoslab ([a-z]+)( [^`#\n]*)", text)
    assert len(lines) > 30
    known = {
        name: {"--help", *(option for each in command.params for option in each.opts)}
        for name, command in commands.items()
    }
    assert [
        (name, option)
        for name, rest in lines
        for option in re.findall(r" (--[\w-]+)", re.sub(r"'.*'", "", rest))  # but for curl's
        if option not in known[name]
    ] == []


def test_the_manual_stays_short():
    pages = [page for page in PAGES if page.name != "CHANGELOG.md"]
    words = sum(len(page.read_text("utf-8").split()) for page in pages)
    assert words < 23_500, "cut repetition, or move a long table to a data file"
