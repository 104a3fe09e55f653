"""Reads the tables of a TOML file by a schema, and says where a stray key belongs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, get_origin, get_type_hints

from chaoslab.config.errors import ConfigError, Unexpected, listed, located, shorten, show
from chaoslab.config.spelling import find, fold, nearest
from chaoslab.config.values import ValueType

TOP = "the top of the file"  # in place of a header, for the keys above the first table

Reader = Callable[[object], Any]


def place(key: str, title: str) -> str:
    """How a message names a key."""
    return f"`{shorten(key)}`" if title == TOP else f"`{shorten(key)}` in {title}"


def key_error(key: str, title: str, problem: str) -> ConfigError:
    return ConfigError(f"{place(key, title)}: {problem}")


def keys_of(model: type) -> dict[str, ValueType[Any]]:
    """The keys of a dataclass's table: its fields that are `Annotated` with a type of value.

    Text after the type of value is the key's meaning.
    """
    hints = get_type_hints(model, include_extras=True).items()
    keys = {name: hint.__metadata__ for name, hint in hints if get_origin(hint) is Annotated}
    return {name: value_type.means(*meaning) for name, (value_type, *meaning) in keys.items()}


def numbered(header: str, tables: object, most: int) -> list[tuple[str, object]]:
    """Each table of a [[list]] with its title. One in single brackets is a list of one."""
    if isinstance(tables, dict):
        tables = [tables]
    with located(header):
        if not isinstance(tables, list):
            raise Unexpected(tables, f"tables, each starting with the line {header}")
        if len(tables) > most:
            raise ConfigError(f"found {len(tables):,} tables, expected at most {most:,}")
    return [(f"{header} number {number}", table) for number, table in enumerate(tables, 1)]


@dataclass(frozen=True)
class Schema:
    """The tables that one kind of file can have."""

    tables: Mapping[str, Mapping[str, Reader]]  # by header, such as "[network]", and then by key
    # Words that people reach for, too far from the key for a spelling match to find it.
    synonyms: Mapping[str, str] = field(default_factory=dict)
    # From a header, an unknown key and its value: advice that is better than the usual, if any.
    advise: Callable[[str, str, object], str | None] = lambda header, key, value: None
    secret: bool = False  # values may be secrets, so the schema's own messages quote none

    def read(self, header: str, table: object, title: str | None = None) -> dict[str, Any]:
        """The keys that a table has, in their usual spelling, with their values read."""
        title = title or header
        return read_values(self.match(header, table, title), self.tables[header], title)

    def match(self, header: str, table: object, title: str) -> dict[str, tuple[str, object]]:
        """The keys that a table has, each with its spelling in the file and its unread value."""
        if not isinstance(table, dict):
            lines = f"the line {header} once, with its keys below it"
            with located(title):
                if self.secret:
                    raise ConfigError(f"expected {lines}")
                raise Unexpected(table, f"a table: {lines}")
        typed: dict[str, tuple[str, object]] = {}
        for spelling, value in table.items():
            key = find(spelling, self.tables[header])
            if key is None:
                problem = self.advise(header, spelling, value) or self._stray(spelling, header)
                raise key_error(spelling, title, problem)
            if key in typed:
                problem = f"this is the same key as `{typed[key][0]}`; keep one of them"
                raise key_error(spelling, title, problem)
            typed[key] = spelling, value
        return typed

    def homes(self, key: str) -> str:
        """Where a key can go, if anywhere."""
        top = "at the top of the file, above the first [table]"
        headers = (header for header, keys in self.tables.items() if find(key, keys))
        return listed([top if header == TOP else f"in {header}" for header in headers])

    def _stray(self, key: str, header: str) -> str:
        known, synonym = self.tables[header], self.synonyms.get(fold(key))
        if homes := self.homes(key):
            if synonym in known:
                return f"not a key here. Did you mean {show(synonym)}? Otherwise it goes {homes}"
            return f"this key does not belong here. It goes {homes}"
        if near := synonym if synonym in known else nearest(key, known):
            return f"unknown key. Did you mean {show(near)}?"
        unknown = f"unknown key; expected {listed(list(known))}"
        if far := synonym or nearest(key, [name for keys in self.tables.values() for name in keys]):
            return f"{unknown}. Did you mean {show(far)}, which goes {self.homes(far)}?"
        return unknown


def read_values(
    typed: Mapping[str, tuple[str, object]], readers: Mapping[str, Reader], title: str
) -> dict[str, Any]:
    """Reads the values that `Schema.match` found."""
    read = {}
    for key, (spelling, value) in typed.items():
        with located(place(spelling, title)):
            read[key] = readers[key](value)
    return read
