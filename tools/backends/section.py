"""The part of docs/findings.md that needs the real back ends. `make findings` leaves it alone."""

from pathlib import Path

FINDINGS = Path("docs/findings.md")

_BEGIN = "<!-- `make backends` writes from here, by tools/backends/section.md.jinja. -->\n"
_END = "\n<!-- To here. -->"


def section_of(page: str) -> str:
    """With its marks."""
    return page[page.index(_BEGIN) : page.index(_END) + len(_END)]


def with_section(page: str, text: str) -> str:
    return page.replace(section_of(page), _BEGIN + text.strip() + _END)
