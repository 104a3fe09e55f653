"""Fills `{placeholders}` and `${VARIABLES}`, escaping each value for where it goes."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

# The name of a variable keeps its `$`, so that one mapping holds both kinds.
_SLOT = re.compile(r"(\$?)\{(\w+)\}")

Values = Mapping[str, str | None]  # None leaves out the field or query parameter that has it


def slots(template: object) -> Iterator[str]:
    """The names in any string of a value, however nested."""
    if isinstance(template, str):
        yield from (sign + name for sign, name in _SLOT.findall(template))
    elif isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from slots(part)


def fill(template: str, values: Values, escape: Callable[[str], str] = str) -> str:
    """Braces around any other word are text, as in GraphQL."""

    def value(slot: re.Match[str]) -> str:
        name = slot[1] + slot[2]
        return escape(values[name] or "") if name in values else slot[0]

    return _SLOT.sub(value, template)


def fill_data(template: Any, values: Values) -> Any:
    if isinstance(template, dict):
        kept = {name: part for name, part in template.items() if not _left_out(part, values)}
        return {name: fill_data(part, values) for name, part in kept.items()}
    if isinstance(template, list):
        return [fill_data(part, values) for part in template]
    return fill(template, values) if isinstance(template, str) else template


def fill_path(template: str, values: Values) -> str:
    """Slashes in a value stay, since some job IDs are paths."""
    path = fill(template.partition("?")[0], values, lambda text: quote(text, safe="/:"))
    return add_query(path, template.partition("?")[2], values)


def add_query(url: str, template: str, values: Values) -> str:
    pairs = [pair for pair in template.split("&") if pair and not _left_out(pair, values)]
    query = "&".join(fill(pair, values, lambda text: quote(text, safe="")) for pair in pairs)
    return url + ("&" if "?" in url else "?") + query if query else url


def _left_out(template: object, values: Values) -> bool:
    return isinstance(template, str) and any(values.get(s, "") is None for s in slots(template))
