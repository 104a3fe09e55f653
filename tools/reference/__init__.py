"""Writes the manual's reference tables from the records that the lab itself reads.

A page marks the place with `<!-- generated: NAME -->` and `<!-- end -->`, and `table()` in the
module NAME beside this one gives the text.
"""

import re
from importlib import import_module

_SECTION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def regenerated(page: str) -> str:
    def section(found: re.Match[str]) -> str:
        table = import_module(f"{__name__}.{found[2]}").table()
        return f"{found[1]}{table.strip()}\n{found[3]}"

    return _SECTION.sub(section, page)


def row(*cells: str) -> str:
    """One row of a table. A `|` in a cell stays text."""
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
