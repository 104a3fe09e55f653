"""The tables of a target file, their keys, how each is read and what it means."""

import json
import re
from functools import partial
from typing import Any

from chaoslab.config import values
from chaoslab.config.errors import ConfigError, listed, located, show
from chaoslab.config.spelling import find, pick, suggestion
from chaoslab.config.tables import TOP, Reader, Schema
from chaoslab.config.values import ValueType
from chaoslab.target_file.probes import PROBE_IDS
from chaoslab.target_file.selector import EVENT_ID, EVENT_NAME, HEADER, STATUS, Selector, as_text
from chaoslab.target_file.template import PLACEHOLDERS, check_slots

Key = ValueType[Any]

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWN_HEADERS = (
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "accept-encoding",
)


def _text(value: object) -> str:
    # Never quoted back: it may be a secret that was typed straight into the file.
    if not isinstance(value, str) or not value.strip().isprintable() or not value.strip():
        raise ConfigError("expected one line of text in quotes, with no tab or no-break space")
    return value.strip()


def _path(value: object) -> str:
    if "://" in _text(value).partition("?")[0]:
        raise ConfigError('expected a path such as "/jobs"; the host goes in `base_url`')
    return "/" + _text(value).removeprefix("/")


def _token(value: object) -> str:
    if not _TOKEN.fullmatch(_text(value)):
        raise ConfigError("expected one word, without spaces or punctuation")
    return _text(value)


def _headers(table: object) -> dict[str, str]:
    if not isinstance(table, dict):
        raise ConfigError('expected a table of names and values, such as { X-Team = "blue" }')
    headers = {}
    for name, value in table.items():
        # A whole header may have been pasted where its name belongs.
        with located(show(re.sub(r"(?s)([:=\s]).+", r"\1...", name))):
            if name.lower() in _OWN_HEADERS:
                raise ConfigError("the lab sets this header itself; remove it")
            headers[_token(name)] = _text(_any_as_text(value))
    return headers


def _data(value: object) -> Any:
    """Converts a TOML value to JSON data. TOML's dates become text."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=lambda day: day.isoformat()))
    except ValueError:
        raise ConfigError("JSON has no nan or inf") from None


def _any_as_text(value: object) -> str:
    return as_text(_data(value))


def _form(value: object) -> Any:
    if not isinstance(value, dict):
        raise ConfigError('expected a table of fields, such as { amount = "100" }')
    return _data(value)


def _each(read: Reader) -> Reader:
    """A reader of a list, for which one value does as a list of one."""
    return lambda value: tuple(map(read, value if isinstance(value, list) else [value]))


def _commands(value: object) -> tuple[tuple[str, ...], ...]:
    """One command or several. No shell reads them, so one string is refused."""
    several = isinstance(value, list) and all(isinstance(each, list) for each in value)
    commands: list[Any] = value if several and isinstance(value, list) else [value]
    if not commands or not all(isinstance(each, list) and each for each in commands):
        raise ConfigError('expected a list of words, such as ["uvicorn", "shop.main:api"]')
    return tuple(tuple(map(_any_as_text, each)) for each in commands)


def _selector(*others: str) -> Reader:
    return lambda value: Selector.read(value, *others)


def _link(value: object) -> Selector:
    if isinstance(value, str) and re.match(r"\s*(\w+://|/)|[^\[]*\?", value):
        raise ConfigError(
            "found a URL, expected a selector for one in the submit's answer, such as "
            '"links.self" or "header:Location". A fixed URL goes in `path`'
        )
    return Selector.read(value, HEADER)


def _key(read: Reader, meaning: str) -> Key:
    return ValueType(read).means(meaning)


def _state(*others: str) -> Key:
    return _key(
        _selector(*others),
        "A selector for the job's state. By default it is the event's name in `[events]`, and as "
        "in `[status]` elsewhere",
    )


def _cursor(*others: str) -> Key:
    return _key(
        _selector(*others),
        "A selector for where to resume, sent wherever `{cursor}` stands. By default, SSE sends "
        "the event's ID as `Last-Event-ID`",
    )


_ROUTE_HEADERS = _key(_headers, "Headers for this route alone")
_JOB_ROUTE = {
    "path": _key(_path, "The path, with `{job_id}`"),
    "url": _key(_link, "In place of `path`, a selector for a URL in the submit's answer"),
    "query": _key(lambda value: _text(value).removeprefix("?"), "A query to add to `url`"),
    "headers": _ROUTE_HEADERS,
    "succeeded": _key(_each(_any_as_text), "The states that mean success"),
    "failed": _key(_each(_any_as_text), "The states that mean failure. Any other means running"),
}
_RESUMABLE_ROUTE = _JOB_ROUTE | {
    "first_cursor": _key(_any_as_text, "What `{cursor}` is before any event")
}

KEYS: dict[str, dict[str, Key]] = {
    "submit": {
        "path": _key(_path, "The path under `base_url` (required)"),
        "method": _key(
            lambda value: pick(value, ("POST", "PUT", "PATCH")),
            "`POST` (the default), `PUT` or `PATCH`",
        ),
        "headers": _ROUTE_HEADERS,
        "body": _key(_data, "A table to send as JSON, or a string to send as it is"),
        "other_body": _key(_data, "A second valid body, for the `key-mismatch` probe"),
        "form": _key(_form, "Form fields, in place of `body`"),
        "other_form": _key(_form, "A second valid form"),
        "job_id": _key(
            _selector(HEADER), "A selector for the job's ID. By default, the status URL"
        ),
        "idempotency_key": _key(
            values.flag,
            "`false` sends no key. Otherwise it goes wherever `{key}` stands, or else in "
            "`Idempotency-Key`",
        ),
    },
    "status": _JOB_ROUTE | {"state": _state(STATUS, HEADER)},
    "events": _RESUMABLE_ROUTE
    | {
        "state": _state(EVENT_NAME),
        "cursor": _cursor(EVENT_ID),
        "names": _key(_each(_text), "The event names that your app listens to. By default, all"),
    },
    "long_poll": _RESUMABLE_ROUTE
    | {
        "state": _state(STATUS, HEADER),
        "cursor": _cursor(HEADER),
        "items": _key(_selector(), "A selector for the list of events, if the answer has one"),
    },
    "websocket": _RESUMABLE_ROUTE
    | {
        "state": _state(),
        "cursor": _cursor(),
        "subprotocol": _key(_token, "The subprotocol to ask for"),
        "send": _key(_data, "A first message, as text or a table"),
    },
    "executions": {
        "path": _key(_path, "A route with `{operation}`"),
        "count": _key(
            _selector(HEADER), "A selector for how often that operation's work has started"
        ),
    },
    "check": {
        "accept": _key(
            _each(partial(pick, known=PROBE_IDS)),
            "Probes whose `fail` or `unknown` you accept. They are still run and shown",
        )
    },
}
TOP_KEYS = {
    "base_url": _key(
        _each(_text),
        "An HTTP or HTTPS URL, with any path prefix (required). A list names replicas",
    ),
    "start": _key(
        _commands,
        "The command that runs the server, as a list of words, or a list of such commands",
    ),
    "start_timeout": values.interval.means("How long the server may take to listen"),
    "origins": _key(_each(_text), "Other origins that redirects and returned URLs may lead to"),
    "job_timeout": values.interval.means("The longest that a job may take"),
    "answer_timeout": values.interval.means("How long the lab waits for a submit or a status"),
    "headers": _key(_headers, "Headers for every request to the origin of `base_url`"),
}
_BODIES = ("body", "other_body", "form", "other_form", "send")
_TEMPLATES = ("base_url", "start", "origins", "path", "query", "headers", *_BODIES)
_PLACEHOLDERS_IN = {
    "[submit]": ("operation", "key"),
    "[status]": ("job_id",),
    "[executions]": ("operation",),
    **dict.fromkeys(("[events]", "[long_poll]", "[websocket]"), ("job_id", "cursor")),
}


def _checking_slots(header: str, readers: dict[str, Key]) -> dict[str, Reader]:
    """A table's readers, each also refusing the placeholders that mean nothing in its key."""

    def read(key: str, value: object) -> Any:
        found = readers[key](value)
        known = _PLACEHOLDERS_IN.get(header, PLACEHOLDERS if key == "headers" else ())
        check_slots(value, (*known, "$") if key in _TEMPLATES else (), in_body=key in _BODIES)
        return found

    return {key: partial(read, key) for key in readers}


def _advise(header: str, key: str, value: object) -> str | None:
    """Advice on a key at the top that is named as a table is, such as `status`."""
    known = list(_SCHEMA.tables[header])
    hint = suggestion(key, known) or f"; expected {listed(known)}"
    return f"unknown key{hint}" if find(key, KEYS) else None


_SCHEMA: Schema = Schema(
    {f"[{name}]": _checking_slots(f"[{name}]", keys) for name, keys in KEYS.items()}
    | {TOP: _checking_slots(TOP, TOP_KEYS) | dict.fromkeys(KEYS, lambda table: table)},
    advise=_advise,
    secret=True,
)


def read_tables(document: dict[str, Any]) -> dict[str, Any]:
    """The whole file with its keys in their usual spelling, and their values read."""
    top = _SCHEMA.read(TOP, document)
    return top | {name: _SCHEMA.read(f"[{name}]", top[name]) for name in KEYS if name in top}
