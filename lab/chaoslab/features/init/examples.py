"""Follows an OpenAPI document's `$ref`s, and makes up values that fit its schemas."""

import re
from typing import Any
from urllib.parse import unquote

from chaoslab.config.errors import ConfigError, show
from chaoslab.features.init.sample import words
from chaoslab.features.init.submit import varies_by_job

_DEEPEST, _MOST_VALUES = 8, 2000  # a schema may hold itself, and YAML's aliases multiply
_BY_FORMAT = {
    "uuid": "00000000-0000-4000-8000-000000000000",
    "date": "2025-01-01",
    "date-time": "2025-01-01T00:00:00Z",
    "email": "user@example.com",
    "uri": "https://example.com/",
    "url": "https://example.com/",
}


class Choice(str):
    """A made-up value, with the others that its schema lists."""

    among: tuple[str, ...] = ()


class Upload(str):
    """A made-up value that stands for a file."""


class Document:
    """An OpenAPI document. Nothing outside it is ever read."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self._values_left = 0

    def follow(self, part: Any) -> dict[str, Any]:
        """A part of the document, or the one that its `$ref` names."""
        seen = []
        while isinstance(part, dict) and isinstance(link := part.get("$ref"), str):
            if not link.startswith("#"):
                raise ConfigError(
                    f"the `$ref` {show(link.partition('?')[0])} leads outside the document; "
                    "bundle it into one file"
                )
            if link in seen:
                raise ConfigError(f"the `$ref` {show(link)} leads back to itself")
            seen.append(link)
            target: Any = self.data
            for step in (
                unquote(s).replace("~1", "/").replace("~0", "~") for s in link.split("/")[1:]
            ):
                items = enumerate(target) if isinstance(target, list) else target.items()
                target = target[step] if step in target else {str(k): v for k, v in items}.get(step)
                if not isinstance(target, dict | list):
                    raise ConfigError(f"the `$ref` {show(link)} leads to nothing")
            part = target | {key: value for key, value in part.items() if key != "$ref"}
        return part if isinstance(part, dict) else {}

    def has_example(self, media: dict[str, Any]) -> bool:
        keys = {*media, *self.follow(media.get("schema"))}
        return bool(keys & {"example", "examples", "default", "enum", "const"})

    def of_media(self, media: Any, *, whole: bool = False) -> Any:
        """A value for a body or a parameter. `whole` is for an answer, which gets every field."""
        media, self._values_left = self.follow(media), _MOST_VALUES
        schema = media.get("itemSchema") or media.get("schema")
        named = (self.follow(each).get("value") for each in (media.get("examples") or {}).values())
        example = media.get("example", next(named, None))
        if example is not None and not (whole and schema):
            return self._copy(example)
        return self._of_schema(schema, "", 0, whole)

    def _copy(self, example: Any) -> Any:
        self._values_left -= 1
        if self._values_left < 0:
            raise ConfigError(f"an example has over {_MOST_VALUES} values")
        if isinstance(example, dict):
            return {str(key): self._copy(part) for key, part in example.items()}
        return [self._copy(part) for part in example] if isinstance(example, list) else example

    def _merged(self, schema: Any, depth: int) -> dict[str, Any]:
        """A schema with all of its `allOf`, and the first of its alternatives."""
        schema = self.follow(schema)
        either = [
            e for e in schema.get("oneOf") or schema.get("anyOf") or () if e != {"type": "null"}
        ]
        merged: dict[str, Any] = {}
        self._values_left -= 1
        parts = (
            [*(schema.get("allOf") or ()), *either[:1]]
            if depth < _DEEPEST and self._values_left > 0
            else []
        )
        for part in [*(self._merged(each, depth + 1) for each in parts), schema]:
            required = part.get("required")
            merged |= part | {
                "properties": merged.get("properties", {}) | (part.get("properties") or {}),
                "required": merged.get("required", [])
                + (required if isinstance(required, list) else []),
            }
        return merged

    def _of_schema(self, schema: Any, name: str, depth: int, whole: bool) -> Any:
        schema = self._merged(schema, 0)
        kinds = schema.get("type")
        kind = next((k for k in kinds if k != "null"), None) if isinstance(kinds, list) else kinds
        listed = [each for each in schema.get("enum") or () if isinstance(each, str | int | float)]
        if whole and listed:
            choice = Choice(listed[0])
            choice.among = tuple(map(str, listed))
            return choice
        examples = schema.get("examples")
        given = [schema.get(key) for key in ("const", "example", "default")]
        given += [*(examples if isinstance(examples, list) else ()), *listed]
        example = next((each for each in given if each is not None), None)
        if example is not None and not (whole and schema["properties"]):
            return self._copy(example)
        has_room = depth < (3 if whole else _DEEPEST) and self._values_left > 0
        if kind == "object" or schema["properties"] or (not depth and not kind):
            names = self._fields(schema, whole) if has_room else []
            return {
                str(n): self._of_schema(schema["properties"].get(n), str(n), depth + 1, whole)
                for n in names
            }
        if kind == "array":
            count = min(schema.get("minItems") or 1, 10) if has_room else 0
            return [
                self._of_schema(schema.get("items"), name, depth + 1, whole) for _ in range(count)
            ]
        if kind in ("integer", "number"):
            above = schema.get("exclusiveMinimum")
            least = schema.get("minimum", 1) if isinstance(above, bool | None) else above
            return min(
                max(1, least + (above is not None and above is not False)),
                schema.get("maximum", 1e18),
            )
        return False if kind == "boolean" else _text(schema, name)

    def _fields(self, schema: dict[str, Any], whole: bool) -> list[str]:
        """The fields to fill in: for a request, those that are needed or tell jobs apart."""
        if whole:
            return list(schema["properties"])
        writable = [
            n
            for n, part in schema["properties"].items()
            if not (isinstance(part, dict) and part.get("readOnly"))
        ]
        needed = [n for n in writable if n in schema["required"] or varies_by_job(str(n))]
        # One more, which is safe to send, gives `other_body` something to change.
        usual = [n for n in writable if self.follow(schema["properties"][n]).get("default")]
        return list(dict.fromkeys(needed + usual[:1])) or writable[:1]


def _text(schema: dict[str, Any], name: str) -> str:
    if schema.get("format") == "binary" or "contentMediaType" in schema:
        return Upload()
    is_link = re.search(r"\b(url|uri|href|link)$", words(name))
    plain = (
        _BY_FORMAT["url"]
        if is_link
        else "example".ljust(min(schema.get("minLength") or 0, 200), "x")
    )
    return _BY_FORMAT.get(schema.get("format", ""), plain[: schema.get("maxLength")])
