"""Writes the manual's reference tables from the records that the lab itself reads.

A page marks the place with `<!-- generated: NAME -->` and `<!-- end -->`, and `table()` in the
module NAME beside this one gives the text. A word after NAME is its argument.
"""

import re
from importlib import import_module

_SECTION = re.compile(r"(<!-- generated: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def regenerated(page: str) -> str:
    def section(found: re.Match[str]) -> str:
        name, *arguments = found[2].split()
        table = import_module(f"{__name__}.{name}").table(*arguments)
        return f"{found[1]}{table.strip()}\n{found[3]}"

    return _SECTION.sub(section, page)


def row(*cells: str) -> str:
    """One row of a table. A `|` in a cell stays text."""
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def entry(term: str, meaning: str) -> str:
    """One item of a list of keys, options or names."""
    if not meaning:
        raise ValueError(f"`{term}` has no words for the manual. Add them where it is defined.")
    return f"- `{term}`: {meaning.rstrip('.')}."
