"""Fills `{placeholders}` and `${VARIABLES}`, escaping each value for where it goes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote

from chaoslab.config.errors import ConfigError, listed
from chaoslab.config.spelling import find, suggestion

PLACEHOLDERS = ("operation", "key", "job_id", "cursor", "user", "uuid")
_COMMON_WORDS = ("user", "uuid")  # inside GraphQL or Mustache, those are its own

# The name of a variable keeps its `$`, so that one mapping holds both kinds.
_SLOT = re.compile(r"(\$?)(?<!\\)\{(\w+)\}")
_SLOT_OR_ESCAPE = re.compile(_SLOT.pattern + r"|\\(?=\{[\w. -]+\})")
# All that may have been meant for one, such as {job-id}, { key } or ${TOKEN:-none}.
_MEANT_AS_SLOT = re.compile(r"\$\{[^{}]*\}|(?<!\\)\{ *[^\W\d][\w.-]* *\}")
_GRAPHQL = re.compile(r"""(^|")\s*(\{\s*\w+\s*[({]|(query|mutation|subscription)\b[^"]*\{)""")

Values = Mapping[str, str | None]  # None leaves out the field or query parameter that has it


def slots(template: object) -> Iterator[str]:
    """The names of the placeholders and variables in any string of a value, however nested."""
    if isinstance(template, str):
        yield from (sign + name for sign, name in _SLOT.findall(template))
    elif isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from slots(part)


def between_slots(template: str) -> list[str]:
    """The text around its placeholders, which is sent as it was typed."""
    return re.split(rf"\{{(?:{'|'.join(PLACEHOLDERS)})\}}", template)


def check_slots(template: object, known: Sequence[str], *, in_body: bool = False) -> None:
    """Refuses what would be sent with its braces still on. `known` has "$" if variables work."""
    if isinstance(template, dict):
        check_slots(list(template), ())
        template = list(template.values())
    if isinstance(template, list):
        for part in template:
            check_slots(part, known, in_body=in_body)
    elif isinstance(template, str):
        for found in _MEANT_AS_SLOT.finditer(template):
            typed, word = found[0], found[0].strip("${ }")
            name = "$" if typed.startswith("$") else word
            if name in known and _SLOT.fullmatch(typed):
                continue
            is_code = in_body and _is_code(template, typed)
            likely = [each for each in known if not (is_code and each in _COMMON_WORDS)]
            hint = "" if name == "$" else suggestion(word, likely)
            is_ours = find(word, PLACEHOLDERS) and not find(word, _COMMON_WORDS)
            if not is_code or name == "$" or is_ours or hint:
                raise ConfigError(_unknown(typed, known, in_body=in_body) + hint)


def _is_code(template: str, slot: str) -> bool:
    """Whether the text is GraphQL or Mustache, which have braces of their own."""
    return bool(_GRAPHQL.search(template)) or f"{{{slot}}}" in template


def _unknown(typed: str, known: Sequence[str], *, in_body: bool) -> str:
    # A secret may have been typed between the braces.
    name = typed if re.fullmatch(r"[$A-Za-z_{}. -]{1,24}", typed) else "a word in braces"
    there = listed(["${VARIABLE}" if word == "$" else f"{{{word}}}" for word in known])
    escape = ". To send braces as text, write '\\{name}' in single quotes" * in_body
    return f"{name} means nothing here; expected {there or 'no placeholder'}{escape}"


def fill(template: str, values: Values, escape: Callable[[str], str] = str) -> str:
    """Fills in a string. Braces around an unknown word are text, as are those after a backslash."""

    def value(slot: re.Match[str]) -> str:
        if slot[0] == "\\":
            return ""
        name = slot[1] + slot[2]
        if name in _COMMON_WORDS and _is_code(template, slot[0]):
            return slot[0]
        return escape(values[name] or "") if name in values else slot[0]

    return _SLOT_OR_ESCAPE.sub(value, template)


def fill_data(template: Any, values: Values) -> Any:
    if isinstance(template, dict):
        kept = {name: part for name, part in template.items() if not _left_out(part, values)}
        return {name: fill_data(part, values) for name, part in kept.items()}
    if isinstance(template, list):
        return [fill_data(part, values) for part in template]
    return fill(template, values) if isinstance(template, str) else template


def fill_path(template: str, values: Values) -> str:
    """Fills in a path and its query. Slashes in a value stay, since some job IDs are paths."""
    path = fill(template.partition("?")[0], values, lambda text: quote(text, safe="/:"))
    return add_query(path, template.partition("?")[2], values)


def add_query(url: str, template: str, values: Values) -> str:
    pairs = [pair for pair in template.split("&") if pair and not _left_out(pair, values)]
    query = "&".join(fill(pair, values, lambda text: quote(text, safe="")) for pair in pairs)
    return url + ("&" if "?" in url else "?") + query if query else url


def matches(pattern: str, text: str) -> bool:
    """Whether the whole text is the pattern, in which `*` is any text."""
    return fnmatchcase(text, re.sub(r"[?\[]", r"[\g<0>]", pattern))


def _left_out(template: object, values: Values) -> bool:
    return isinstance(template, str) and any(values.get(s, "") is None for s in slots(template))
