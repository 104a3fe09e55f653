"""The tables of a target file, their keys, how each is read and what it means."""

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from chaoslab.config import values
from chaoslab.config.errors import ConfigError, listed, located, shorten, show
from chaoslab.config.spelling import find, pick, suggestion
from chaoslab.config.tables import TOP, Reader, Schema, numbered
from chaoslab.config.values import ValueType
from chaoslab.target_file.probes import PROBE_IDS
from chaoslab.target_file.scenarios import SCENARIOS
from chaoslab.target_file.selector import EVENT_ID, EVENT_NAME, HEADER, STATUS, Selector, as_text
from chaoslab.target_file.template import PLACEHOLDERS, check_slots

Key = ValueType[Any]

MOST_REPLICAS = 8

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


def _named(read: Reader, example: str) -> Reader:
    """A reader of a table whose keys are the user's own."""

    def read_table(table: object) -> dict[str, Any]:
        if not isinstance(table, dict):
            raise ConfigError(f"expected a table, such as {example}")
        found = {}
        for name, value in table.items():
            with located(f"`{shorten(name)}`"):
                found[name] = read(value)
        return found

    return read_table


def _line(value: object) -> str:
    if "{operation}" not in _text(value):
        raise ConfigError('it needs {operation}, as in "started {operation}"')
    return _text(value)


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


def _capture(*others: str) -> Key:
    return _key(
        _named(_selector(HEADER, *others), '{ token = "access_token" }'),
        "Names, each with a selector into the answer, for use as `{name}`",
    )


REQUEST_KEYS = {
    "path": _key(_path, "The path under `base_url`"),
    "method": _key(
        lambda value: pick(value, ("GET", "POST", "PUT", "PATCH")),
        "`POST` for a submit or with a body, and otherwise `GET`; or `PUT` or `PATCH`",
    ),
    "headers": _key(_headers, "Headers for this route alone"),
    "body": _key(_data, "A table to send as JSON, or a string to send as it is"),
    "form": _key(_form, "Form fields, in place of `body`"),
}
_JOB_ROUTE = REQUEST_KEYS | {
    "url": _key(_link, "In place of `path`, a selector for a URL in the submit's answer"),
    "append": _key(_path, "More path to add to `url`, such as `/events`"),
    "query": _key(lambda value: _text(value).removeprefix("?"), "A query to add to `url`"),
    "succeeded": _key(_each(_any_as_text), "The states that mean success"),
    "failed": _key(_each(_any_as_text), "The states that mean failure. Any other means running"),
}
_RESUMABLE_ROUTE = _JOB_ROUTE | {"first_cursor": _key(_any_as_text, "The cursor before any event")}

KEYS: dict[str, dict[str, Key]] = {
    "setup": REQUEST_KEYS
    | {
        "capture": _capture(),
        "again_on": _key(
            _each(values.count(400, 499)), "Statuses besides 401 that call for a new set-up"
        ),
    },
    "submit": REQUEST_KEYS
    | {
        "other_body": _key(_data, "A second valid body, for the `key-mismatch` probe"),
        "other_form": _key(_form, "A second valid form"),
        "files": _key(
            _named(_text, '{ file = "rows.csv" }'),
            "Fields and their files, sent with `form` as multipart; 512 KiB at most",
        ),
        "stream": _key(values.flag, "`true` if the answer is the stream that `[events]` describes"),
        "job_id": _key(
            _selector(HEADER, EVENT_ID),
            "A selector for the job's ID. By default, the status URL. A stream needs none",
        ),
        "capture": _capture(EVENT_ID),
        "harmless_repeats": _key(values.flag, "`true` if a second job does no harm"),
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
        "format": _key(
            lambda value: pick(value, ("sse", "json-lines")), "`sse` (the default) or `json-lines`"
        ),
        "ends_by_closing": _key(
            values.flag,
            "`true` if a stream that ends, uncut, means that the job has. Without `[status]` or a "
            "`failed` state, that is success",
        ),
    },
    "long_poll": _RESUMABLE_ROUTE
    | {
        "state": _state(STATUS, HEADER),
        "cursor": _cursor(HEADER),
        "items": _key(_selector(), "A selector for the list of events, if the answer has one"),
    },
    "websocket": {k: v for k, v in _RESUMABLE_ROUTE.items() if k not in ("method", "body", "form")}
    | {
        "state": _state(),
        "cursor": _cursor(),
        "subprotocol": _key(_token, "The subprotocol to ask for"),
        "send": _key(_data, "A first message, as text or a table"),
        "prefix": _key(_any_as_text, "Only messages that start with this are read, without it"),
        "replies": _key(
            _named(_data, '{ "2" = "3" }'),
            "Messages, such as pings, each with its answer. `*` is any text",
        ),
    },
    "executions": REQUEST_KEYS
    | {
        "count": _key(
            _selector(HEADER), "A selector for how often that operation's work has started"
        ),
        "file": _key(_text, "In place of a route, a log that the server writes line by line"),
        "started": _key(
            _line, "Text in a start's line, with `{operation}` (the default). `*` is any text"
        ),
        "succeeded": _key(_line, "Likewise for a success"),
        "failed": _key(_line, "Likewise for a failure"),
    },
    "check": {
        "accept": _key(
            _each(partial(pick, known=(*PROBE_IDS, *SCENARIOS))),
            "Probes, and scenarios of `verify`, that need not pass. They are still run and shown",
        )
    },
}
TOP_KEYS = {
    "base_url": _key(
        _each(_text),
        "An HTTP or HTTPS URL, with any path prefix. A list names replicas",
    ),
    "app": _key(
        _text, "In place of `base_url`, an ASGI app as `module:name`, for the `sim` engine"
    ),
    "python": _key(_text, "The interpreter of `app`. The default is the lab's own"),
    "replicas": values.count(1, MOST_REPLICAS).means("How many processes of `app` to run"),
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
_MOST_STEPS, _MOST_USERS = 20, 1000
_BODIES = ("body", "other_body", "form", "other_form", "send", "replies")
_TEMPLATES = ("base_url", "start", "python", "origins", "path", "query", "headers", *_BODIES)
_LINES = ("started", "succeeded", "failed")


def _checking_slots(
    readers: dict[str, Key], known: Sequence[str], *, at_top: bool = False
) -> dict[str, Reader]:
    """A table's readers, each also refusing the placeholders that mean nothing in its key."""

    def read(key: str, value: object) -> Any:
        found = readers[key](value)
        allowed = (*(() if at_top and key != "headers" else known), "$") * (key in _TEMPLATES)
        if key in _LINES and "file" in readers:
            allowed = ("operation",)
        if key not in ("capture", "replies"):
            check_slots(value, allowed, in_body=key in _BODIES)
        elif key == "replies":  # whose keys are the server's messages
            check_slots(list(found.values()), allowed, in_body=True)
        return found

    return {key: partial(read, key) for key in readers}


def _advise(header: str, key: str, value: object) -> str | None:
    """Advice on a key at the top that is named as a table is, such as `status`."""
    known = list(_schema((), ()).tables[header])
    hint = suggestion(key, known) or f"; expected {listed(known)}"
    return f"unknown key{hint}" if find(key, KEYS) else None


def _schema(of_user: Sequence[str], of_job: Sequence[str]) -> Schema:
    """The schema of a file that defines these placeholders: for all requests, and for a job's."""
    common = ("user", "uuid", *of_user)
    known = {
        "setup": common,
        "submit": ("operation", "key", *common),
        "status": ("job_id", "operation", *of_job, *common),
        "executions": ("operation", *common),
    }
    resumable = ("job_id", "cursor", "operation", *of_job, *common)
    tables = {
        "[[setup]]" if name == "setup" else f"[{name}]": _checking_slots(
            keys, known.get(name, resumable)
        )
        for name, keys in KEYS.items()
    }
    top = _checking_slots(TOP_KEYS, (*PLACEHOLDERS, *of_user, *of_job), at_top=True)
    tables[TOP] = top | dict.fromkeys((*KEYS, "users"), lambda table: table)
    return Schema(tables, advise=_advise, secret=True)


def _tables_of(name: str, found: object, most: int) -> list[tuple[str, object]]:
    if not isinstance(found, dict | list):  # it is not quoted, since it may be a secret
        raise ConfigError(f"`{name}`: expected tables, each starting with the line [[{name}]]")
    return numbered(f"[[{name}]]", found, most)


def _read_users(found: object) -> list[dict[str, str]]:
    users: list[dict[str, str]] = []
    for title, table in _tables_of("users", found, _MOST_USERS):
        with located(title):
            users.append(_named(lambda v: _text(_any_as_text(v)), '{ name = "ada" }')(table))
            check_slots(table, ("$",), in_body=True)
            if users[-1].keys() != users[0].keys():
                raise ConfigError("every user needs the same keys")
    return users


def _own_placeholders(*groups: Sequence[str]) -> tuple[str, ...]:
    names = [name for group in groups for name in dict.fromkeys(group)]
    for name in names:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ConfigError(f"{show(name)} cannot be a placeholder: use letters, digits and _")
        if names.count(name) > 1 or (name in PLACEHOLDERS and name != "user"):
            raise ConfigError(f"{{{name}}} has a meaning already; choose another name")
    return tuple(names)


def _captured_in(*tables: object) -> list[str]:
    """The names that tables capture, before those have been read."""
    items = (item for table in tables if isinstance(table, dict) for item in table.items())
    found = (names for key, names in items if find(key, ["capture"]) and isinstance(names, dict))
    return [name for names in found for name in names]


def read_tables(document: dict[str, Any]) -> dict[str, Any]:
    """The whole file with its keys in their usual spelling, and their values read.

    Under "placeholders" are all that it can use.
    """
    typed = {key: each for key, (_, each) in _schema((), ()).match(TOP, document, TOP).items()}
    steps = _tables_of("setup", typed.get("setup", []), _MOST_STEPS)
    users = _read_users(typed.get("users", []))
    given, captured = list(users[0] if users else ()), _captured_in(*(each for _, each in steps))
    of_job = _captured_in(typed.get("submit"))
    own = _own_placeholders(given, captured, of_job)
    schema = _schema((*given, *captured), of_job)
    top = schema.read(TOP, document)
    single = (name for name in KEYS if name in top and name != "setup")
    return top | {
        **{name: schema.read(f"[{name}]", top[name]) for name in single},
        "setup": [schema.read("[[setup]]", table, title) for title, table in steps],
        "users": users,
        "placeholders": (*PLACEHOLDERS, *own),
    }
