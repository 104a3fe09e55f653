"""Reads one table of the file, and says where a stray key belongs."""

from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError, create_model

from chaoslab.config.errors import ScenarioError, Unexpected, listed, located, shorten, show
from chaoslab.config.spelling import find, fold, nearest
from chaoslab.scenario.schema import FAULT, KEYS, STRATEGY, TOP

# Words that people reach for, too far from the key for a spelling match to find it.
_SYNONYMS = {
    "type": "kind",
    "latency": "rtt",
    "delay": "rtt",
    "packet_loss": "loss",
    "burst": "loss_burst",
    "burst_loss": "loss_burst",
    "duration": "for",
    "lasts": "for",
    "start": "at",
    "strategy": "compare",
    "strategies": "strategy",
    "timeout": "request_timeout",
    "missed": "missed_terminal",
    "wrong": "wrong_outcome",
    "duplicates": "duplicate_jobs",
}
_NOT_KEYS = {
    (TOP, "name"): "a scenario takes its name from its file; remove this key",
    (TOP, "seed"): "the seed is given on the command line, with --seed",
}


def place(key: str, title: str) -> str:
    """How a message names a key."""
    return f"`{shorten(key)}`" if title == TOP else f"`{shorten(key)}` in {title}"


def read_table(header: str, table: object, title: str | None = None) -> dict[str, Any]:
    """The keys that the table has, in their usual spelling, with their values read."""
    title = title or header
    if not isinstance(table, dict):
        with located(title):
            raise Unexpected(table, f"a table: the line {header} once, with its keys below it")
    typed: dict[str, str] = {}
    for spelling, value in table.items():
        with located(place(spelling, title)):
            key = find(spelling, KEYS[header])
            if key is None:
                raise ScenarioError(_stray(spelling, value, header))
            if key in typed:
                raise ScenarioError(f"this is the same key as `{typed[key]}`; keep one of them")
        typed[key] = spelling
    try:
        read = _model(header).model_validate({key: table[typed[key]] for key in typed})
    except ValidationError as error:
        first = error.errors()[0]
        spelling = typed[str(first["loc"][0])]
        raise ScenarioError(f"{place(spelling, title)}: {first['ctx']['error']}") from None
    return {key: getattr(read, key) for key in typed}


def numbered(header: str, tables: object, most: int) -> list[tuple[str, object]]:
    """Each table of a [[list]] with its title. One in single brackets is a list of one."""
    if isinstance(tables, dict):
        tables = [tables]
    with located(header):
        if not isinstance(tables, list):
            raise Unexpected(tables, f"tables, each starting with the line {header}")
        if len(tables) > most:
            raise ScenarioError(f"found {len(tables):,} tables, expected at most {most:,}")
    return [(f"{header} number {number}", table) for number, table in enumerate(tables, 1)]


def homes(key: str) -> str:
    """Where a key can go, if anywhere."""
    return listed(
        [
            "at the top of the file, above the first [table]" if header == TOP else f"in {header}"
            for header, keys in KEYS.items()
            if find(key, keys)
        ]
    )


@cache
def _model(header: str) -> type[BaseModel]:
    fields: dict[str, Any] = {key: (hint, None) for key, hint in KEYS[header].items()}
    return create_model("Table", **fields)


def _stray(key: str, value: object, header: str) -> str:
    if reason := _NOT_KEYS.get((header, fold(key))):
        return reason
    known = KEYS[header]
    if header == STRATEGY and isinstance(value, dict):
        return 'found a table inside a strategy. Quote a name with a dot in it: [strategies."v1.2"]'
    if header == FAULT and isinstance(value, dict):
        return f"found a table inside a fault. Start each with {FAULT}, then kind = {show(key)}"
    synonym = _SYNONYMS.get(fold(key))
    if (header, fold(key)) == (TOP, "strategy") and isinstance(value, dict):
        synonym = "strategies"
    near = synonym if synonym in known else nearest(key, known)
    if elsewhere := homes(key):
        if synonym in known:
            return f"not a key here. Did you mean {show(synonym)}? Otherwise it goes {elsewhere}"
        return f"this key does not belong here. It goes {elsewhere}"
    if near:
        return f"unknown key. Did you mean {show(near)}?"
    unknown = f"unknown key; expected {listed(list(known))}"
    far = synonym or nearest(key, [name for keys in KEYS.values() for name in keys])
    return f"{unknown}. Did you mean {show(far)}, which goes {homes(far)}?" if far else unknown
