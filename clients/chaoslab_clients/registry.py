"""Builds a registry of records, in which no name may replace another."""

from collections.abc import Mapping
from typing import TypeVar

Record = TypeVar("Record")


def merged(what: str, tables: Mapping[str, Mapping[str, Record]]) -> dict[str, Record]:
    """One table from several, each under the name of its source. Raises ValueError at a clash."""
    sources: dict[str, str] = {}
    for source, table in tables.items():
        for name in table:
            if sources.setdefault(name, source) != source:
                raise ValueError(f'The {what} "{name}" is in both {sources[name]} and {source}.')
    return {name: tables[source][name] for name, source in sources.items()}
