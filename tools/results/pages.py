"""Renders a page from the data files, and refuses a verdict that they do not bear out."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from chaoslab_reports import wording

from . import tables
from .figures import Runs

RESULTS = Path(__file__).parents[2] / "docs/results"
PAGES = ("findings.md", "fidelity.md", "speed.md", "real-servers.md")


class Unsupported(Exception):
    """The data contradicts these words of a page."""


def render(page: str, data: Path) -> str:
    """The page's text. A template guards its words with `provided(condition, words)`."""
    unsupported: list[str] = []

    @cache
    def table(name: str) -> list[tables.Row]:
        return tables.read(data / name)

    def rows(name: str, **cells: object) -> list[tables.Row]:
        return [row for row in table(name) if cells.items() <= row.items()]

    def conditions(name: str) -> dict[str, Any]:
        return {row["condition"]: row["value"] for row in rows(tables.CONDITIONS, file=name)}

    def provided(condition: bool, words: str) -> str:
        if not condition:
            line = sys._getframe(2)  # the template's own, past Jinja's call
            template = line.f_globals["__jinja_template__"]
            at = template.get_corresponding_lineno(line.f_lineno)
            unsupported.append(f'{page}.jinja, line {at}: "{words}"')
        return words

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    for name in ("number", "seconds", "percent", "kilobytes", "joules", "listed"):
        environment.filters[name] = getattr(wording, name)
    text = environment.get_template(f"{page}.jinja").render(
        rows=rows, conditions=conditions, provided=provided, run=Runs(rows).find
    )
    if unsupported:
        raise Unsupported("\n".join(unsupported))
    return text


@contextmanager
def updating(results: Path = RESULTS) -> Iterator[Path]:
    """Gives a copy of the results to change, and then renders the pages from its data.

    The copy replaces the results only if every verdict holds. Otherwise it exits, and keeps the
    copy, since its data may have taken long to measure.
    """
    draft = Path(tempfile.mkdtemp(prefix="chaoslab-results-"))
    shutil.copytree(results, draft, dirs_exist_ok=True)
    try:
        yield draft
    except BaseException:
        shutil.rmtree(draft)
        raise
    try:
        for page in PAGES:
            (draft / page).write_text(render(page, draft / "data"), "utf-8")
    except Unsupported as error:
        sys.exit(
            f"{results} is left as it was, because the new data in {draft} does not support these "
            f"words. Rewrite them in tools/results:\n{error}"
        )
    shutil.copymode(results, draft)
    shutil.copytree(draft, results, dirs_exist_ok=True)
    shutil.rmtree(draft)
    print(f"Wrote {results}")
