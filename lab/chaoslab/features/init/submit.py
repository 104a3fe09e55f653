"""Writes a sample request as `base_url`, [headers] and [submit].

What was fixed in the sample and must differ between jobs becomes {key} or {operation}. Copied as
it is, it would make every submit a repeat of the first, and so pass every test for duplicates.
"""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from chaoslab.config.errors import ConfigError, listed
from chaoslab.features.init.candidates import Candidate, Identifier
from chaoslab.features.init.draft import TOP, Draft, Remark, Table
from chaoslab.features.init.sample import (
    FORM,
    JSON,
    MULTIPART,
    SLOT,
    Leaf,
    Sample,
    has_half_character,
    leaves,
    parse_json,
    rewrite,
    slot,
    words,
)
from chaoslab.target_file.credentials import names_a_secret
from chaoslab_clients.http.messages import media_type

KEY, OPERATION = slot("key"), slot("operation")
UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)

_LONGEST_COPIED = 10_000  # characters of a body that is written twice
_URL = re.compile(r"(?is)(https?://|(?=\ufdd0))(?:([^/?]*)@)?([^/?]+)(.*)")
# The lab sets these itself, or they describe the browser and not the API.
_DROPPED = re.compile(
    r":.*|host|content-length|transfer-encoding|connection|upgrade.*|accept-(encoding|language)|te"
    r"|user-agent|referer|sec-.*|priority|pragma|cache-control|dnt|expect|keep-alive|alt-used"
    r"|if-(none-match|modified-since)|trace(parent|state)|baggage|sentry-trace|x-b3-.*|newrelic"
    r"|x-datadog-.*|postman-token|last-event-id|proxy-.*"
)
_IDEMPOTENCY = re.compile(r".*\b(idempoten\w+|idem|dedup\w*|repeatability request)\b.*")
_LIKE_A_KEY = re.compile(
    r"(.* )?((request|req|message|mutation|submission|correlation|transaction|unique) "
    r"(id|uuid|key|token)|client token|nonce)"
)
_REFERENCE = re.compile(
    r"(.* )?(reference|(client|external|order|merchant|customer|job) ref)( id| number| no)?|label"
    r"|(external|custom|job|run|execution) (id|name|key)|(task|operation) id"
)
_FREE_TEXT = re.compile(
    r"(.* )?(prompt|input|text|message|content|title|description|question|topic)"
)
_NOT_TO_VARY = re.compile(
    r"(.* )?(id|ids|url|uri|email|phone|path|to|jsonrpc|method|role|version"
    r"|model|query|operation name)"
)


def draft_submit(draft: Draft, sample: Sample) -> None:
    if sample.method not in ("POST", "PUT", "PATCH"):
        raise ConfigError(
            f"this is a {sample.method[:10]} request. Give the one that starts a job, which is a "
            "POST, PUT or PATCH"
        )
    base, login, path = split_base(sample)
    draft.notes += sample.notes
    if "app" not in draft.tables.get(TOP, ()):
        draft.put(TOP, "base_url", base)
    fresh = _FreshValues()
    own = _draft_headers(draft, sample, login, fresh)
    if sample.method != "POST":
        draft.put("submit", "method", sample.method)
    path = draft.variables.in_path(fresh.in_path(path, sample.method))
    draft.put("submit", "path", path, fresh.remark())
    key, data = read_body(sample)
    if data is not None:
        data = fresh.in_data(data)
    if fresh.has_key and not fresh.is_sure:
        own["Idempotency-Key"] = KEY
    if own:
        draft.put("submit", "headers", own)
    if data is not None:
        data = draft.variables.in_data(data)
        draft.put("submit", key, as_toml(data), fresh.remark())
    if sample.files:
        files = {name: _beside(file, draft.out) for name, file in sample.files.items()}
        draft.put("submit", "files", files)
    if not fresh.has_operation:
        _draft_other_body(draft, key, data)


def no_submit(wanted: str | None) -> str:
    """What is wrong with a file that has no request to choose. `wanted` is --submit."""
    what = f"to a path with {wanted}" if wanted else "that could start a job"
    return f"it has no POST, PUT or PATCH {what}"


def other_submits(chosen: str, others: list[str]) -> str:
    return f"This file is for {chosen}. With --submit, it can be for {listed(others[:8])}."


def split_base(sample: Sample) -> tuple[str, str | None, str]:
    """A sample's `base_url`, its user:password, and the path and query that are left."""
    if not (url := _URL.fullmatch(sample.url)):
        raise ConfigError("expected a URL that starts with http:// or https://")
    path = "/" + url[4].removeprefix(sample.prefix).removeprefix("/")
    login = sample.login or (url[2] and unquote(url[2] if ":" in url[2] else f"{url[2]}:"))
    return url[1].lower() + url[3] + sample.prefix, login, path


def read_body(sample: Sample) -> tuple[str, Any]:
    """Which key holds a sample's body, "body" or "form", and the body as data or else as text."""
    kind, text = media_type(sample.header("content-type")), sample.body
    if sample.fields or sample.files:
        return "form", _form(sample.fields) or None
    if not text:
        return "body", None
    # curl calls every body a form, even where its user plainly meant JSON.
    if isinstance(data := parse_json(text), dict | list):
        return "body", text if has_half_character(json.dumps(data, ensure_ascii=False)) else data
    if kind in ("", FORM) and re.match(r"[^\s{\[<=]+=", text):
        return "form", _form(parse_qsl(text, keep_blank_values=True))
    if "json" in kind and data is None and not SLOT.search(text):
        raise ConfigError(
            "its body should be JSON, and is not. If your shell took its quotes, paste the command "
            "into `--curl -`, and end with Ctrl-D"
        )
    return "body", text


def as_toml(data: Any) -> Any:
    """A body as a table, or as JSON text if it has what TOML lacks, such as null."""
    if any(leaf.value is None for leaf in leaves(data)):
        return json.dumps(data, ensure_ascii=False)
    return data


def with_credentials(draft: Draft, route: Candidate) -> Candidate:
    """A route with the credentials in the submit's query, which it will need too."""
    pairs = draft.tables["submit"]["path"].partition("?")[2].split("&")
    own = route.link or route.keys.get("path", "")
    query = "&".join(p for p in pairs if "\ufdd0$" in p and p.partition("=")[0] + "=" not in own)
    if not query:
        return route
    added = {"query": query} if route.link else {"path": own + "?&"["?" in own] + query}
    return replace(route, keys=route.keys | added)


def varies_by_job(name: str) -> bool:
    """Whether a field of that name is a key or a reference."""
    return any(each.fullmatch(words(name)) for each in (_IDEMPOTENCY, _LIKE_A_KEY, _REFERENCE))


def make_fresh(draft: Draft, job: Identifier) -> None:
    """Replaces a value that was sent, and came back as the job's ID, by {operation}."""
    submit = draft.tables["submit"]
    remark = Remark("GUESS", "what stood for {operation} came back as the job's ID")

    def change(leaf: Leaf) -> Any:
        if str(leaf.value) == job.value and leaf.name == job.name:
            return OPERATION
        if not isinstance(leaf.value, str) or len(job.value) < 4:  # which could be chance
            return leaf.value
        return re.sub(rf'(^|(?<=["/=])){re.escape(job.value)}(?=$|["/?&])', OPERATION, leaf.value)

    for key in submit.keys() & {"path", "body", "form", "other_body", "other_form"}:
        if (changed := rewrite(submit[key], change)) != submit[key]:
            draft.put("submit", key, changed, draft.remarks.get(("submit", key), remark))


def _draft_headers(draft: Draft, sample: Sample, login: str | None, fresh: "_FreshValues") -> Table:
    """Fills in [headers], and gives those that are for the submit alone."""
    own = {}
    for name, value in sample.headers.items():
        lower = name.lower()
        if _DROPPED.fullmatch(lower) or not value:
            continue
        if lower == "content-type":
            if media_type(value) not in (JSON, FORM, MULTIPART):
                own[name] = value
        elif lower == "accept":
            if "*/*" not in value and value != JSON:
                own[name] = value
        elif names_a_secret(name) and not _IDEMPOTENCY.fullmatch(words(name)):
            draft.put("headers", name, draft.variables.in_header(name, value))
        elif (made := fresh.for_name(words(name), value, name)) != value or KEY in value:
            own[name] = made
        elif lower in ("prefer", "content-encoding", "if-match"):
            own[name] = value
        else:
            draft.put("headers", name, draft.variables.in_header(name, value))
    if login and not sample.header("authorization"):
        draft.put("headers", "Authorization", draft.variables.for_login(login))
    if remark := fresh.remark():
        draft.remarks["submit", "headers"] = remark
    return own


class _FreshValues:
    """Puts {key} and {operation} in a request, and remembers where."""

    def __init__(self) -> None:
        self.has_key = self.is_sure = self.has_operation = False
        self._guessed: list[str] = []

    def remark(self) -> Remark | None:
        """The remark on the guesses since the last one."""
        names, self._guessed = self._guessed, []
        text = f"{listed(names, 'and')} should differ from job to job"
        return Remark("GUESS", text) if names else None

    def for_name(self, name: str, value: Any, shown: str) -> Any:
        if isinstance(value, bool) or value is None:
            return value
        if _IDEMPOTENCY.fullmatch(name) and not name.endswith(("ttl", "window", "mode")):
            self.has_key = self.is_sure = True
            return KEY
        is_reference = _REFERENCE.fullmatch(name)
        if _LIKE_A_KEY.fullmatch(name) or (is_reference and UUID.fullmatch(str(value))):
            value = KEY
        elif is_reference:
            value = OPERATION
        elif KEY not in str(value):
            return value
        self.has_key |= KEY in value
        self._guessed.append(shown)
        return value

    def in_path(self, target: str, method: str) -> str:
        path, _, query = target.partition("?")
        parent, _, last = path.rpartition("/")
        if method == "PUT" and parent and re.search(r"\d", last) and not SLOT.search(last):
            path = f"{parent}/{self.for_name('job id', last, 'the end of the path')}"
        self.has_key |= KEY in path
        pairs = [pair.partition("=") for pair in query.split("&") if pair]
        made = [name + sign + self.for_name(words(name), text, name) for name, sign, text in pairs]
        return path + ("?" + "&".join(made) if made else "")

    def in_data(self, data: Any) -> Any:
        if isinstance(data, str):  # XML, or JSON with a bare variable in it
            pair = r"""([\w-]+)("?\s*[:=]\s*"|>)([^"<]+)"""
            return re.sub(
                pair, lambda p: p[1] + p[2] + self.for_name(words(p[1]), p[3], p[1]), data
            )
        is_rpc = isinstance(data, dict) and "jsonrpc" in data

        def change(leaf: Leaf) -> Any:
            if is_rpc and leaf.path == ("id",):
                return slot("uuid")  # calls that overlap need IDs of their own
            if leaf.path and isinstance(leaf.path[-1], int):
                return leaf.value
            name = (
                "job id" if leaf.path == ("id",) and UUID.fullmatch(str(leaf.value)) else leaf.name
            )
            value = self.for_name(name, leaf.value, leaf.selector)
            self.has_operation |= value == OPERATION
            return value

        data = rewrite(data, change)
        texts = [e for e in leaves(data) if _FREE_TEXT.fullmatch(e.name) and _is_prose(e.value)]
        if texts and not self.has_operation:
            self.has_operation = True
            self._guessed.append(texts[-1].selector)
            return _with(data, texts[-1], f"{texts[-1].value} {OPERATION}")
        return data


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and not re.search(r"://|\ufdd0|^\s*[{\[<]|^\S{40}", value)


def _draft_other_body(draft: Draft, key: str, data: Any) -> None:
    """Adds a second body for key-mismatch. If the API refuses it, the probe is `unknown`."""
    free = [
        leaf
        for leaf in leaves(data)
        if leaf.path and leaf.value is not None and not SLOT.search(str(leaf.value))
        if not (_NOT_TO_VARY.fullmatch(leaf.name) or leaf.name == "stream")
    ]
    if not free or len(str(data)) > _LONGEST_COPIED:
        draft.examples.append(
            "The key-mismatch probe needs a second request that your API accepts. Put "
            f"`other_{key}` in [submit], or accept the probe as below."
        )
        return

    def harmlessness(leaf: Leaf) -> int:
        if isinstance(leaf.value, bool):
            return 0
        is_number = not isinstance(leaf.value, str) or leaf.value.isdecimal()
        return 3 if is_number else 2 if re.search(r"[\s\d]", leaf.value) else 1

    leaf = max(free, key=harmlessness)
    if isinstance(value := leaf.value, bool):
        other: Any = not value
    elif not isinstance(value, str):
        other = value - 1 if value > 1 else value + 1
    elif value.isdecimal() and len(value) < 19:
        other = str(int(value) - 1 if int(value) > 1 else int(value) + 1)
    else:
        other = re.sub(r"(\.\w{2,4})?$", r"2\1", value, count=1)
    remark = Remark("GUESS", f"your API also accepts this {leaf.selector}")
    draft.put("submit", f"other_{key}", as_toml(_with(data, leaf, other)), remark)


def _with(data: Any, leaf: Leaf, value: Any) -> Any:
    return rewrite(data, lambda each: value if each.path == leaf.path else each.value)


def _form(pairs: list[tuple[str, str]]) -> Table:
    fields: dict[str, list[str]] = {}
    for name, value in pairs:
        fields.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in fields.items()}


def _beside(file: str, out: str) -> str:
    """A file's path as seen from the target file's folder."""
    path = Path(file).expanduser()
    return str(path) if path.is_absolute() else os.path.relpath(path, Path(out).parent)
