"""Turns a route's template into a request: its URL, headers, and JSON, form or multipart body."""

import hashlib
import json
import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from chaoslab.runtime.virtual_clock import random_bytes
from chaoslab.target_file.model import RequestTemplate, Target, Upload
from chaoslab.target_file.selector import as_text
from chaoslab.target_file.template import Values, fill_data, fill_path
from chaoslab_clients.http.messages import Request, split_url

FORM = "application/x-www-form-urlencoded"


def build_request(
    target: Target, spec: RequestTemplate, values: Values, plain: dict[str, str], url: str = ""
) -> Request:
    """A request with the lab's `plain` headers and the file's. `url` stands in for its path."""
    # A header is left out of the requests that have no value for its placeholder.
    values = {**dict.fromkeys(target.placeholders), "uuid": new_uuid(), **values}
    origin, path = split_url(
        url or target.origin + target.prefix + fill_path(spec.path or "", values)
    )
    headers, body = {"User-Agent": "chaoslab", "Accept": "application/json"}, b""
    if spec.method != "GET":
        headers["Content-Type"], body = _body(spec, fill_data(spec.body, values))
    shared = target.headers if origin == target.origin else {}
    credentials = fill_data(shared | spec.headers, values)
    if spec.files:  # one that was pasted from a browser names another boundary
        credentials = {k: v for k, v in credentials.items() if k.lower() != "content-type"}
    return Request(spec.method, origin, path, headers | plain, body, credentials, target.origins)


def new_uuid() -> str:
    return str(uuid.UUID(bytes=random_bytes(16), version=4))


def message(data: Any) -> str | None:
    """A body or a WebSocket message: text as it stands, and anything else as JSON."""
    return data if data is None or isinstance(data, str) else json.dumps(data)


def _body(spec: RequestTemplate, data: Any) -> tuple[str, bytes]:
    if spec.files:
        return _multipart(list(_fields(data or {})), spec.files)
    if spec.form:
        return FORM, urlencode(list(_fields(data or {}))).encode()
    return "application/json", (message(data) or "{}").encode()


def _multipart(fields: list[tuple[str, str]], files: tuple[Upload, ...]) -> tuple[str, bytes]:
    parts = [(f"name={_quoted(name)}", text.encode()) for name, text in fields]
    for file in files:
        names = f"name={_quoted(file.field)}; filename={_quoted(file.name)}"
        parts.append((f"{names}\r\nContent-Type: {file.media_type}", file.content))
    # A repeat is then the same bytes, for a server that compares them under a key.
    boundary = hashlib.sha256(b"".join(content for _, content in parts)).hexdigest()[:32]
    body = b"".join(
        f"--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode()
        + content
        + b"\r\n"
        for head, content in parts
    )
    return f"multipart/form-data; boundary={boundary}", body + f"--{boundary}--\r\n".encode()


def _quoted(name: str) -> str:
    return '"' + name.translate({10: "%0A", 13: "%0D", 34: "%22"}) + '"'


def _fields(data: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """A form's fields. A table inside it is written `outer[inner]`, and a list repeats its name."""
    if isinstance(data, dict):
        for inner, part in data.items():
            yield from _fields(part, f"{name}[{inner}]" if name else inner)
    elif isinstance(data, list):
        for part in data:
            yield from _fields(part, name)
    else:
        yield name, as_text(data)
