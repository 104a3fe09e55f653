"""Takes secrets out of the text that the lab shows or stores, in whatever form they come back."""

import base64
import hashlib
import html
import re
from collections.abc import Iterator, Mapping
from functools import cache
from html.entities import html5

from chaoslab.scenario.mistakes import printable

_STANDS_ALONE_BELOW = 8  # or "1" would be taken out of every number
_SHORTEST_IN_BASE64 = 4  # a shorter secret would be found there by chance

_ESCAPE = re.compile(r"(?:%(?:25)?|\\u00)([0-7][0-9a-f])|&#?\w{1,8};|\\[nr]", re.IGNORECASE)
_BASE64_DIGIT = re.compile(r"[A-Za-z0-9+/_-]")
_NOT_BASE64 = re.compile(r"[^A-Za-z0-9+/_-]+")

Found = tuple[int, int, str]  # where a secret starts and ends, and what to show for it


class Redactor:
    """`secrets` gives the text to show for each. A server may echo one escaped, or in base64."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        # Many servers read a header's UTF-8 bytes as Latin-1.
        misread = {_as_bytes(secret).decode("latin-1"): name for secret, name in secrets.items()}
        self._secrets = [
            (re.compile(_pattern(secret)), len(secret), name)
            for secret, name in {**misread, **secrets}.items()
            if secret
        ]

    def __call__(self, text: str) -> str:
        found = [*self._in_plain_text(text), *self._in_base64(text)] if self._secrets else []
        parts, position = [], 0
        for start, end, name in sorted(found, key=lambda each: (each[0], -each[1])):
            if start >= position:
                parts += [text[position:start], name]
            position = max(position, end)  # secrets that overlap go as one
        return "".join([*parts, text[position:]])

    def __or__(self, other: "Redactor") -> "Redactor":
        both = Redactor({})
        both._secrets = self._secrets + other._secrets
        return both

    def excerpt(self, content: bytes | str, most: int = 300) -> str:
        """One safe line. It is cut after redaction, so that half a secret cannot be left."""
        text = content if isinstance(content, str) else content.decode(errors="replace")
        text = " ".join(self(text).split())
        return printable(text[:most]) + ("..." if len(text) > most else "")

    def job_name(self, job: str) -> str:
        """Different jobs keep different names. A URL loses its query, which may be signed."""
        name = self.excerpt(job.partition("?")[0], 100)
        digest = hashlib.sha256(job.encode(errors="replace")).hexdigest()[:8]
        return name if name == job else f"{name}#{digest}"

    def _in_plain_text(self, text: str) -> Iterator[Found]:
        for pattern, length, name in self._secrets:
            for match in pattern.finditer(text):
                if length >= _STANDS_ALONE_BELOW or _stands_alone(text, *match.span()):
                    yield match.start(), match.end(), name

    def _in_base64(self, text: str) -> Iterator[Found]:
        """All that could be base64 is decoded as one run, from each of its four alignments.

        A secret is so found inside a longer message, in either alphabet, and across line breaks.
        """
        unescaped = _ESCAPE.sub(_unescape, text)
        digits = _NOT_BASE64.sub("", unescaped)
        places: list[int] = []
        for skipped in range(4):
            run = digits[skipped:]
            decoded = base64.urlsafe_b64decode(run + "A" * (-len(run) % 4)).decode("latin-1")
            for pattern, length, name in self._secrets:
                for match in pattern.finditer(decoded) if length >= _SHORTEST_IN_BASE64 else ():
                    places = places or [d.start() for d in _BASE64_DIGIT.finditer(unescaped)]
                    first = skipped + match.start() * 4 // 3
                    last = min(skipped + (match.end() * 4 - 1) // 3, len(places) - 1)
                    yield places[first], places[last] + 1, name


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _stands_alone(text: str, start: int, end: int) -> bool:
    # The last letter of an escape, as in "%20" or "\n", is no part of a word.
    before = _ESCAPE.sub(" ", text[max(0, start - 10) : start])[-1:]
    return not (before.isalnum() or text[end : end + 1].isalnum())


def _unescape(escape: re.Match[str]) -> str:
    """Its character, padded so that the text keeps its length."""
    if escape[1]:
        meant = chr(int(escape[1], 16))
    else:
        meant = html.unescape(escape[0]) if escape[0].startswith("&") else ""
    return meant.rjust(len(escape[0]))


def _pattern(secret: str) -> str:
    return "".join(map(_any_escape, secret))


@cache
def _any_escape(char: str) -> str:
    """Each library escapes its own set of characters, for JSON, URLs or HTML, and some twice."""
    if char.isascii() and char.isalnum():
        return char
    units = char.encode("utf-16-be", "replace").hex(" ", 2).split()
    escapes = [
        "".join(rf"\\{{1,4}}u{unit}" for unit in units),
        "".join(f"%(?:25)?{byte:02x}" for byte in _as_bytes(char)),
        rf"&#0*{ord(char)};|&#x0*{ord(char):x};|\\{{1,4}}x{ord(char):02x}",
        *(f"&{name}" for name, meant in html5.items() if meant == char and name.endswith(";")),
        *([r"\+"] if char == " " else []),
    ]
    return rf"(?:(?i:{'|'.join(escapes)})|\\{{0,3}}{re.escape(char)})"
