"""Takes the credentials out of a request, and leaves environment variables in their place."""

import base64
import os
import re
from typing import Any
from urllib.parse import unquote, unquote_plus

from chaoslab.features.init.sample import SLOT, Leaf, rewrite, slot, words
from chaoslab.target_file import credentials
from chaoslab.target_file.redactor import Redactor

_SCHEME = re.compile(r"(?i)(bearer|basic|token|key|api-?key|jwt|oauth|ssws|bot) +")
# What docs write where the reader's own value goes.
_STAND_IN = re.compile(r"(?i)<[^<>]+>|\{\{?[\w -]+\}\}?|\[[\w -]+\]|your[_ -].*|.*\.\.\.|[x*]{3,}")
_TOKEN_LIKE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.~+/=:-]{20,}")
_WHO = re.compile(r"user( ?name)?|name|login|e ?mail|client id")
_SHORTEST_ECHO = 8  # a shorter secret would be found in other text by chance


class Variables:
    """The variables of a draft. Their values are kept for its one job, and never written."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._meanings: dict[str, str] = {}

    def value(self, name: str) -> str:
        return self._values.get(name) or os.environ.get(name, "").strip()

    def set(self, name: str, value: str) -> None:
        self._values[name] = value

    def filled(self, text: str) -> str:
        return SLOT.sub(lambda mark: self.value(mark[1][1:]) if "$" in mark[1] else mark[0], text)

    def describe(self, name: str) -> str:
        return f"{name}: {self._meanings.get(name, 'as in your command')}"

    def redact(self, text: str) -> str:
        return Redactor({v: f"${{{name}}}" for name, v in self._values.items()})(text)

    def declare(self, label: str, meaning: str, value: str = "") -> str:
        """The slot of a variable named after `label`. One value always gets one variable."""
        value = "" if _STAND_IN.fullmatch(value) else value
        for name, known in self._values.items():
            if value and known == value:
                return slot(f"${name}")
        plain = re.sub(r"^x |[^a-z\d ]", "", words(label))[:40]
        # Under a prefix, since the shell has a USER and a PWD of its own.
        name = first = "_".join(["API", *plain.removeprefix("api ").upper().split()])
        number = 1
        while name in self._meanings:
            number += 1
            name = f"{first}_{number}"
        self._values[name], self._meanings[name] = value, meaning
        return slot(f"${name}")

    def for_login(self, login: str | None) -> str:
        """The Authorization header for user:password, which may not be known."""
        login = login or ""
        names = [name[1:] for name in SLOT.findall(login)]
        token = base64.b64encode(self.filled(login).encode(errors="replace")).decode()
        meaning = "user:password in base64, as from: printf %s 'user:password' | base64"
        return "Basic " + self.declare("basic auth", meaning, token * all(map(self.value, names)))

    def in_header(self, name: str, value: str) -> str:
        scheme = found[0] if (found := _SCHEME.match(value)) else ""
        rest, meaning = value[len(scheme) :], f"the {name} header"
        if SLOT.search(rest) and not _has_more(rest):
            return value
        # A long value under a name that tells nothing is hidden, to be safe.
        is_opaque = _TOKEN_LIKE.fullmatch(rest) and any(credentials.in_header(name, rest))
        if not (scheme or is_opaque or credentials.names_a_secret(name)):
            return self.in_text(value, meaning)
        if SLOT.search(rest):  # some of its cookies are variables already
            return re.sub(r"([\w.-]+)=([^;]+)", lambda pair: self._cookie(pair, meaning), value)
        label = "token" if name.lower() == "authorization" else name
        return scheme + self.declare(
            label, meaning + f", after {scheme.strip()}" * bool(scheme), rest
        )

    def _cookie(self, pair: re.Match[str], meaning: str) -> str:
        if SLOT.search(pair[2]):
            return pair[0]
        return f"{pair[1]}={self.declare(pair[1], f'{pair[1]} in {meaning}', pair[2])}"

    def in_path(self, target: str) -> str:
        """A path and its query, with variables for their secrets."""
        path, _, query = target.partition("?")
        segments, pairs = path.split("/"), query.split("&") if query else []
        secrets = {secret for secret, _ in credentials.in_url(path)}
        for index, segment in enumerate(segments):
            if segment in secrets and not SLOT.search(segment):
                segments[index] = self.declare(
                    "path secret", "a part of the path", unquote(segment)
                )
            else:
                segments[index] = self.in_text(segment, "the path")
        for index, (name, equals, value) in enumerate(pair.partition("=") for pair in pairs):
            is_secret = credentials.names_a_secret(unquote(name)) or name == "code"
            plain, meaning = unquote_plus(value), f"{name} in the query, not percent-encoded"
            if value and not SLOT.search(value) and (is_secret or self._holds_secret(plain)):
                pairs[index] = name + equals + self.declare(unquote(name), meaning, plain)
        return "/".join(segments) + ("?" + "&".join(pairs) if pairs else "")

    def in_data(self, data: Any) -> Any:
        """A body or a form, with variables for its secrets."""
        secrets = {secret for secret, _ in credentials.in_data(data)}

        def hide(leaf: Leaf) -> Any:
            value, meaning = leaf.value, f"{leaf.selector} in the body" if leaf.path else "the body"
            if value in ("", None) or isinstance(value, bool):
                return value
            text = str(value)
            is_named = isinstance(value, str) and credentials.names_a_secret(leaf.name)
            is_secret = is_named or text in secrets or credentials.looks_random(text)
            if is_secret and leaf.path and not SLOT.search(text):
                return self.declare(leaf.name, meaning, text)
            return self.in_text(value, meaning) if isinstance(value, str) else value

        return rewrite(data, hide)

    def in_login(self, data: Any) -> Any:
        """A login's body, with variables for who logs in, too."""

        def hide(leaf: Leaf) -> Any:
            if isinstance(leaf.value, str) and _WHO.fullmatch(leaf.name):
                return self.declare(leaf.name, f"{leaf.selector} in the login", leaf.value)
            return leaf.value

        return self.in_data(rewrite(data, hide))

    def in_text(self, text: str, place: str) -> str:
        """Text with variables for the secrets inside it, such as the password of a URL."""
        found = dict(credentials.in_data(text))
        found |= {value: "" for value in self._values.values() if len(value) >= _SHORTEST_ECHO}
        for secret in sorted(found, key=len, reverse=True):
            pieces = re.split("(\ufdd0.*?\ufdd1)", text)
            if not re.search("[\ufdd0\ufdd1]", secret) and any(secret in p for p in pieces[::2]):
                mark = self.declare(found[secret], f"the secret inside {place}", secret)
                pieces[::2] = [piece.replace(secret, mark) for piece in pieces[::2]]
                text = "".join(pieces)
        return text

    def _holds_secret(self, text: str) -> bool:
        is_known = len(text) >= _SHORTEST_ECHO and text in self._values.values()
        return is_known or credentials.looks_random(text) or any(credentials.in_data(text))


def _has_more(text: str) -> bool:
    """Whether a header that has a variable also has a pair that was typed out."""
    return any(not SLOT.search(value) for value in re.findall(r"=([^;]+)", text))
