"""Finds the target file's routes, keys and job IDs in requests that the lab did not build."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote

from chaoslab.target_file.api import is_made_from
from chaoslab.target_file.model import Target
from chaoslab.target_file.template import fill, slots
from chaoslab_clients.api import Route
from chaoslab_clients.http.events import RequestHead


@dataclass(frozen=True)
class ParsedRequest:
    """The head of a request, with its path and query apart."""

    method: str
    path: str  # decoded
    query: dict[str, str]
    headers: dict[str, str]

    @classmethod
    def of(cls, head: RequestHead) -> "ParsedRequest":
        path, _, query = head.target.partition("?")
        return cls(head.method, unquote(path), dict(parse_qsl(query)), head.headers)


class RouteMatcher:
    """Matches requests against the templates of a target file."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def is_submit(self, request: ParsedRequest) -> bool:
        submit = self._target.submit
        return request.method == submit.method and self._in_path(submit.path, request) is not None

    def follows(self, request: ParsedRequest) -> Iterator[tuple[Route, str | None]]:
        """Each route with a `path` that this could be, and the job that it would then name."""
        for route, follow in self._target.routes.items():
            fits = follow.method == request.method
            if fits and follow.path and self._in_path(follow.path, request) is not None:
                yield route, self._find("job_id", follow.path, follow.headers, request)

    def key(self, request: ParsedRequest, body: bytes) -> str | None:
        submit = self._target.submit
        key = self._find("key", submit.path, submit.headers, request)
        if key is None and submit.form:
            fields = dict(parse_qsl(body.decode(errors="replace")))
            key = self._in_data("key", dict(_form_fields(submit.body or {})), fields)
        elif key is None:
            key = self._in_data("key", submit.body, as_json(body))
        return (key or request.headers.get("idempotency-key", "")).strip('"') or None

    def _find(
        self, slot: str, path: str, headers: dict[str, str], request: ParsedRequest
    ) -> str | None:
        query = dict(parse_qsl(path.partition("?")[2]))
        lowered = {name.lower(): value for name, value in headers.items()}
        return (
            (self._in_path(path, request) or {}).get(slot)
            or self._in_data(slot, query, request.query)
            or self._in_data(slot, lowered, request.headers)
        )

    def _in_path(self, template: str, request: ParsedRequest) -> dict[str, str] | None:
        path = unquote(self._target.prefix + template.partition("?")[0])
        return self._match(path.rstrip("/"), request.path.rstrip("/"), "[^/]+")

    def _in_data(self, slot: str, template: Any, data: Any) -> str | None:
        if slot not in slots(template):
            return None
        if isinstance(template, str):
            scalar = isinstance(data, str | int)
            return (self._match(template, str(data), ".+") or {}).get(slot) if scalar else None
        pairs: list[tuple[Any, Any]] = []
        if isinstance(template, dict) and isinstance(data, dict):
            pairs = [(part, data.get(name)) for name, part in template.items()]
        elif isinstance(template, list) and isinstance(data, list):
            pairs = list(zip(template, data, strict=False))
        return next(filter(None, (self._in_data(slot, *pair) for pair in pairs)), None)

    def _match(self, template: str, text: str, value: str) -> dict[str, str] | None:
        pieces = re.split(r"\{(\w+)\}", fill(template, self._target.variables))
        names = pieces[1::2]
        groups = ["(.+)" if name == "job_id" else f"({value})" for name in names]
        pattern = "".join(re.escape(a) + b for a, b in zip(pieces[::2], [*groups, ""], strict=True))
        found = re.fullmatch(pattern, text)
        return dict(zip(names, found.groups(), strict=True)) if found else None


def is_echo(job: str, key: str | None, submit: ParsedRequest, body: bytes) -> bool:
    """Whether a job's ID was made from the app's key, or chosen by the app outright."""
    if key and is_made_from(job, key):
        return True
    own_part = job.partition("?")[0].rstrip("/").rpartition("/")[2]
    parts = [submit.path, *submit.query.values(), *submit.headers.values()]
    sent = " ".join([*parts, unquote(body.decode(errors="replace"))])
    # A short one, such as "1", would be found there by chance.
    return len(own_part) >= 8 and has_word(sent, own_part)


def has_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text))


def as_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _form_fields(table: dict[str, Any], outer: str = "") -> Iterator[tuple[str, Any]]:
    for inner, part in table.items():
        name = f"{outer}[{inner}]" if outer else inner
        yield from _form_fields(part, name) if isinstance(part, dict) else [(name, part)]
