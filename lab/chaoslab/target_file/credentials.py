"""Finds the secrets in headers, URLs, bodies and environment variables, for the redactor to hide.

A header's value is a secret unless it is known to be ordinary. In a URL or a body it is the other
way round, since hiding every value there would garble the IDs and states that a report is made of.
"""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote, unquote_plus

from chaoslab.target_file.selector import as_text
from chaoslab.target_file.template import between_slots

Secrets = Iterator[tuple[str, str]]  # each with the text to show in its place

# A typed value such as "1" hides nothing, and taking it out would garble IDs and addresses.
_SHORTEST = 4
_SHORTEST_WORD = 8  # of a longer value, which a server may echo in part

_SECRET_WORD = re.compile(
    r"(\w*(password|passwd|passphrase|passcode|secret|token|credential|signature|cookie)"
    r"|\w*(api|access|auth|app|private|secret|license|master)key|\w*sess(ion)?id"
    r"|key|o?auth|authori[sz]ation|authentication|bearer|jwt"
    r"|pass|pwd?|pin|t?otp|cv[cv]|sig|hmac|session|sid|ticket|csrf|xsrf|dsn)s?"
)
# `token_type` and `sort_key` tell about a secret, or have nothing to do with one.
_ORDINARY_NAME = re.compile(
    r"(.* )?(type|kind|name|mode|method|format|version|url|uri|length|count|limit|ttl|scope)"
    r"|(.* )?(sort|partition|idempotency|cache|object|routing|primary|foreign|public) keys?"
    r"|(.* )?(max|min|num|total) (.* )?tokens"
)
# In a path, an ordinary ID follows these.
_COLLECTIONS = ("sessions", "tickets", "pins", "signatures", "authorizations")
_ORDINARY_HEADER = re.compile(
    r"accept(-.+)?|content-(language|encoding)|cache-control|pragma|prefer|user-agent|origin"
    r"|x-requested-with|.+-(type|version|format)"
)
_ORDINARY_VALUE = re.compile(
    r"true|false|null|none|bearer|basic|token|(application|text|image|audio|video)/[\w.+-]+",
    re.IGNORECASE,
)
# A name and its value, as a query, a cookie, JSON, GraphQL or XML has them.
_PAIR = re.compile(
    r"""(?<![\w.-])([\w.-]+)[\]\\"']*\s*[:=>]\s*"""
    r"""(?=\\"(.*?)\\"|"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s&;,<"')]+))"""
)
_QUOTED = re.compile(r""" "((?:[^"\\]|\\.)*)" | '([^']*)' """, re.VERBOSE)
_NAMED_LIST = re.compile(
    r"""(?<![\w.-])([\w.-]+)["']?\s*[:=]\s*(?=\[((?:"(?:[^"\\]|\\.)*"|'[^']*'|[^]\["'])*)\])"""
)
_AFTER_SCHEME = re.compile(r"\b(bearer|basic)\s+([\w.~+/=-]+)", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_WELL_KNOWN_TOKEN = re.compile(r"\b(?:eyJ[\w-]+\.[\w-]+\.|[sr]k[_-]|gh[opsu]_|xox\w-)[\w-]{12,}")


def names_a_secret(name: str) -> bool:
    words = _words(name)
    return not _ORDINARY_NAME.fullmatch(words) and any(map(_SECRET_WORD.fullmatch, words.split()))


def names_an_id(name: str) -> bool:
    is_id = _words(name).rpartition(" ")[2] in ("id", "uuid", "thread", "run", "task")
    return is_id and not names_a_secret(name)


def looks_random(word: str) -> bool:
    """Whether a word looks like a token, as a name, a number or a UUID does not."""
    return all(re.search(sign, word) for sign in (r"^[\w:+=-]{20,}$", "[a-z]", "[A-Z]", "[0-9]"))


def in_variables(variables: Mapping[str, str]) -> Secrets:
    """The secrets in environment variables: every value, however short, and its parts."""
    for name, value in variables.items():
        parts = [value, *_parts(value), *(secret for secret, _ in in_data(value))]
        if url := re.fullmatch(r"\w+://([^/:]+)(:\d+)?(/.*)?", value):
            parts += [url[1], url[1].lower(), url[1] + (url[2] or ""), (url[3] or "").strip("/")]
        yield from ((part, f"${{{name[1:]}}}") for part in parts)


def in_header(name: str, value: str) -> Secrets:
    """The secrets in a header, whose variables have been filled in but not its placeholders."""
    secrets = [secret for secret, _ in in_data(value)]
    if names_a_secret(name):
        secrets += _typed(value)
        secrets += _typed(value.partition(" ")[2])  # without its scheme, whatever that is
    elif not _ORDINARY_HEADER.fullmatch(name.lower()):
        # The "export" of "export-{operation}" is a label, and may well be in job IDs too.
        has_labels = len(between_slots(value)) > 1
        secrets += [
            part
            for part in _typed(value)
            if not (has_labels and part.isalpha() and len(part) < _SHORTEST_WORD)
        ]
    return ((secret, f"[{name}]") for secret in secrets)


def in_url(url: str) -> Secrets:
    path, _, query = url.partition("?")
    segments = path.split("/")
    for before, segment in zip(["", *segments], segments, strict=False):
        follows_name = (
            names_a_secret(before) and before not in _COLLECTIONS and not segment.isalpha()
        )
        if looks_random(segment) or (follows_name and len(segment) >= _SHORTEST_WORD):
            yield from ((secret, "[secret]") for secret in _typed(segment))
    for name, _, value in (pair.partition("=") for pair in query.split("&")):
        # Azure Functions takes its key as `code`.
        is_secret = names_a_secret(unquote(name)) or name == "code" or looks_random(value)
        yield from in_data(value, under=unquote(name)) if is_secret else in_data(unquote(value))
    yield from in_data(path)


def in_command(words: Sequence[str]) -> Secrets:
    """The secrets in a command: those in a word, and a word after an option such as --password."""
    for before, word in zip(["", *words], words, strict=False):
        option = before.lstrip("-") if before.startswith("-") and "=" not in before else ""
        yield from in_data(word, under=option if names_a_secret(option) else None)


def in_data(data: object, under: str | None = None) -> Secrets:
    """The secrets in a body, form or message. `under` is a key that marks `data` as secret."""
    if isinstance(data, dict):
        label = data.get("name", data.get("key")) if "value" in data else None
        for key, part in data.items():
            name = label if key == "value" and isinstance(label, str) else key
            inherited = None if _ORDINARY_NAME.fullmatch(_words(key)) else under
            yield from in_data(part, name if names_a_secret(name) else inherited)
    elif isinstance(data, list):
        for part in data:
            yield from in_data(part, under)
    elif data is not None:
        text = as_text(data)
        yield from _in_text(text)
        if under:
            yield from _named(text, under)
        if text.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                yield from in_data(json.loads(text), under)


def _named(value: str, name: str) -> Secrets:
    """The secrets in a value that `name` marks as one, or as several with commas between them."""
    words = _words(name)
    values = {value, *(map(str.strip, value.split(",")) if words.endswith("s") else ())}
    for each in sorted(values):
        if not (words.endswith("tokens") and each.isdigit()):  # a language model's, counted
            yield from ((secret, f"[{name}]") for secret in _typed(each))


def _in_text(text: str) -> Secrets:
    found = [(match[match.lastindex or 0], match[1]) for match in _PAIR.finditer(text)]
    for name, items in _NAMED_LIST.findall(text):
        found += [("".join(item), name) for item in _QUOTED.findall(items)]
    found = [
        (re.sub(r"\\(.)", r"\1", value), name) for value, name in found if names_a_secret(name)
    ]
    found += [(password, "password") for password in _URL_PASSWORD.findall(text)]
    found += [(token, "token") for token in _WELL_KNOWN_TOKEN.findall(text)]
    for scheme, token in _AFTER_SCHEME.findall(text):
        login = _login(token) if scheme.lower() == "basic" else []
        if login or not token.isalpha():  # "basic plan" is prose
            found += [(part, scheme) for part in (token, *login)]
    return (secret for value, name in found for secret in _named(value, name))


def _login(token: str) -> list[str]:
    """The secret parts of Basic credentials, decoded."""
    try:
        login = base64.urlsafe_b64decode(token + "==")
    except ValueError:
        return []
    user, colon, password = login.partition(b":")
    # Some APIs take their key as the user, with a dummy password or none.
    is_key = len(password) < _SHORTEST or len(user) >= 16
    parts = [login, password, *([user] if is_key else [])] if colon else []
    return [part.decode(coding, "replace") for part in parts for coding in ("utf-8", "latin-1")]


def _typed(value: str) -> list[str]:
    """What to hide of a value that is a secret, but for its placeholders."""
    pieces = between_slots(value)
    if len(pieces) > 1:
        pieces = [piece.strip(" -_.:;,=/|") for piece in pieces]
    spellings = {
        spelling
        for piece in pieces
        for part in (piece, *_parts(piece))
        for spelling in (part, unquote(part), unquote_plus(part))
    }
    return [
        s for s in sorted(spellings) if len(s) >= _SHORTEST and not _ORDINARY_VALUE.fullmatch(s)
    ]


def _parts(value: str) -> list[str]:
    words = re.split(r"""[\s;,=:"']+""", value)
    return [w for w in words if len(w) >= _SHORTEST_WORD and not w.startswith("//")]


def _words(name: str) -> str:
    """A name's words, so that `X-Api-Key`, `apiKey2` and `auth[api_key]` are all split alike."""
    return " ".join(re.findall(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
