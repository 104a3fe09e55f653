"""The errors in a scenario or target file, and how they quote it and say where they are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from chaoslab.errors import UsageError

_LONGEST_QUOTE = 100


class ConfigError(UsageError):
    """An error in a file. Its text is the whole message: one line, safe for a terminal."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class Unexpected(ValueError):
    """A wrong value, from a reader that does not know which key the value belongs to."""

    def __init__(self, found: object, expected: str, meant: str | None = None) -> None:
        self.found, self.expected, self.meant = found, expected, meant
        self.advice = ""  # a last sentence

    def __str__(self) -> str:
        text = f"found {show(self.found)}, expected {self.expected}"
        if self.meant:
            return f"{text}. Did you mean {show(self.meant)}? {self.advice}".rstrip()
        return f"{text}. {self.advice}" if self.advice else text


@contextmanager
def located(place: str) -> Iterator[None]:
    """Says where any error found inside the block is."""
    try:
        yield
    except (Unexpected, ConfigError) as error:
        raise ConfigError(f"{place}: {error}") from None


def printable(text: str) -> str:
    """The text with control and invisible characters spelled out, as in \\x1b."""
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
    """A list such as "a, b or c", which is never cut short."""
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)
