"""The manual's links lead somewhere, and the findings leave no claim out."""

import re
from pathlib import Path

import pytest
import typer
from tools.reference import regenerated

from chaoslab.cli import app
from chaoslab.scenario.load import built_in_names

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


def test_the_findings_give_the_command_of_every_claim():
    named = set(
        re.findall(r"`chaoslab run ([\w-]+)`", (ROOT / "docs/findings.md").read_text("utf-8"))
    )
    assert named == set(built_in_names()) - {"polling-storm-short"}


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
        for option in re.findall(r" (--[\w-]+)", rest)
        if option not in known[name]
    ] == []
