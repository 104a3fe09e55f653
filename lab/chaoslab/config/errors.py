"""How a mistake in a scenario is put to its author."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from chaoslab.errors import UsageError

_LONGEST_QUOTE = 100


class ScenarioError(UsageError):
    """Its text is the whole message: one line, safe to print on a terminal."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class Unexpected(ValueError):
    """A wrong value, from a reader that does not know which key the value belongs to."""

    def __init__(self, found: object, expected: str) -> None:
        super().__init__(f"found {show(found)}, expected {expected}")


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say where any mistake found inside the block is."""
    try:
        yield
    except (Unexpected, ScenarioError) as mistake:
        raise ScenarioError(f"{place}: {mistake}") from None


def printable(text: str) -> str:
    """With control and invisible characters spelled out, as in \\x1b."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."


def show(value: object) -> str:
    """A value much as the file spells it, and never long."""
    match value:
        case bool():
            return str(value).lower()
        case str():
            return f'"{shorten(value)}"'
        case dict():
            return "a table"
        case list():
            return "a list" if value else "an empty list"
        case int() if abs(value) >= 10**30:
            return "a number of over 30 digits"
        case _:
            return str(value)


def listed(words: Sequence[str], last: str = "or") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)
