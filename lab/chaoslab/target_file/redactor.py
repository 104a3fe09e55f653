"""Takes secrets out of the text that the lab shows or stores, in whatever form they come back."""

import base64
import hashlib
import html
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from html.entities import html5

from chaoslab.config.errors import printable

COOKIE = "[cookie]"

_STANDS_ALONE_BELOW = 8  # or "1" would be taken out of every number
_SHORTEST_IN_BASE64 = 4  # a shorter secret would be found there by chance

# A server may cut a secret short. IDs and words may start or end as it does, so the shorter the
# part, the more it takes to hide it.
_SHORTEST_PART = 8  # beside a mark of the cut
_SHORTEST_UNMARKED_PART = 12  # if it is no mere words, and no part of a longer word
_ALWAYS_A_PART = 20
_CUT_MARKS = ("..", "…", "**", "••", "xxx", "XXX", r"\u2026", "%2A%2A", "&hellip;")
_NOT_WORDS = re.compile(r"[0-9]|[a-z][A-Z]")
_LONGEST_ESCAPE = 24
_SHORTEST_LEARNT = _CLUE = 4
_MOST_COOKIES = 10_000  # a server may set a new cookie with every answer

_ESCAPE = re.compile(r"(?:%(?:25)?|\\u00)([0-7][0-9a-f])|&#?\w{1,8};|\\[nr]", re.IGNORECASE)
_BASE64_DIGIT = re.compile(r"[A-Za-z0-9+/_-]")
_NOT_BASE64 = re.compile(r"[^A-Za-z0-9+/_-]+")

Found = tuple[int, int, str]  # where a secret starts and ends, and what to show for it


class _Secret:
    """Finds one secret in a text: whole, or a long part from its start or its end."""

    def __init__(self, value: str, name: str, *, in_parts: bool = True) -> None:
        self._in_parts = in_parts
        self.value = value
        self.name = name
        # No spelling changes letters and digits, so a text without these has no part of it.
        self.clues = [
            max(re.findall("[A-Za-z0-9]*", part), key=len)[:_CLUE]
            for part in (value[:_SHORTEST_PART], value[-_SHORTEST_PART:])
        ]

    @cached_property
    def _whole(self) -> re.Pattern[str]:
        return re.compile(_pattern(self.value))

    @cached_property
    def _head(self) -> re.Pattern[str]:
        return re.compile(_pattern(self.value[:_SHORTEST_PART]))

    @cached_property
    def _tail(self) -> re.Pattern[str]:
        return re.compile(_pattern(self.value[-_SHORTEST_PART:]))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        yield from (match.span() for match in self._whole.finditer(text))
        # Other URLs start as this one does. Its host, path and password are secrets of their own.
        if self._in_parts and len(self.value) > _SHORTEST_PART and "://" not in self.value:
            yield from self._leading_parts(text)
            yield from self._trailing_parts(text)

    def _leading_parts(self, text: str) -> Iterator[tuple[int, int]]:
        end = 0
        while head := self._head.search(text, end):
            end, length = head.end(), _SHORTEST_PART
            while length < len(self.value) and (after := _step_on(text, end, self.value[length])):
                end, length = after, length + 1
            if _is_cut(self.value[:length], text.startswith(_CUT_MARKS, end), text[end : end + 1]):
                yield head.start(), end

    def _trailing_parts(self, text: str) -> Iterator[tuple[int, int]]:
        # From the right, so that a secret which repeats itself is not walked over many times.
        start = len(text)
        for tail in reversed(list(self._tail.finditer(text))):
            if tail.start() >= start:
                continue
            start, left = tail.start(), len(self.value) - _SHORTEST_PART
            while left and (before := _step_back(text, start, self.value[left - 1])) is not None:
                start, left = before, left - 1
            is_marked = text.endswith(_CUT_MARKS, 0, start)
            if _is_cut(self.value[left:], is_marked, _character_before(text, start)):
                yield start, tail.end()


class Redactor:
    """Replaces each of `secrets` by the text given for it, even if escaped, cut or in base64."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        # Many servers read a header's UTF-8 bytes as Latin-1.
        misread = {_as_bytes(secret).decode("latin-1"): name for secret, name in secrets.items()}
        self._given = [
            _Secret(secret, name) for secret, name in {**misread, **secrets}.items() if secret
        ]
        # Thousands of devices have a token each, so those are looked up by their clues.
        self._learnt: dict[str, dict[str, _Secret]] = {}
        self._cookies: deque[_Secret] = deque()  # among those, the oldest first

    def learn(self, value: str, name: str, *, in_parts: bool = True) -> None:
        """Hides one more from now on, which a server has given.

        An ID is not hidden `in_parts`, since others that were made just then may start as it does.
        """
        secret = _Secret(value, name, in_parts=in_parts)
        if len(value) < _SHORTEST_LEARNT or value in self._learnt.get(secret.clues[0], ()):
            return
        for clue in secret.clues:
            self._learnt.setdefault(clue, {})[value] = secret
        if name == COOKIE:
            self._cookies.append(secret)
        if len(self._cookies) > _MOST_COOKIES:
            oldest = self._cookies.popleft()
            for clue in set(oldest.clues):
                del self._learnt[clue][oldest.value]
                if not self._learnt[clue]:
                    del self._learnt[clue]

    def _suspects(self, text: str) -> list[_Secret]:
        """The secrets that may be in a text."""
        clues: Iterable[str] = self._learnt
        if len(self._learnt) > _CLUE * len(text):
            places = range(len(text))
            clues = sorted({text[at : at + size] for at in places for size in range(_CLUE + 1)})
        learnt = (self._learnt[each] for each in clues if each in self._learnt and each in text)
        return [*self._given, *dict.fromkeys(s for found in learnt for s in found.values())]

    def __call__(self, text: str) -> str:
        has_secrets = self._given or self._learnt
        found = [*self._in_plain_text(text), *self._in_base64(text)] if has_secrets else []
        parts, position = [], 0
        for start, end, name in sorted(found, key=lambda each: (each[0], -each[1])):
            if start >= position:
                parts += [text[position:start], name]
            position = max(position, end)  # secrets that overlap go as one
        return "".join([*parts, text[position:]])

    def __or__(self, other: "Redactor") -> "Redactor":
        both = Redactor({})
        both._given = self._given + other._given
        both._learnt = self._learnt or other._learnt  # only a target's own learns any
        return both

    def excerpt(self, content: bytes | str, most: int = 300) -> str:
        """One safe line. It is cut after redaction, so that half a secret cannot be left."""
        text = content if isinstance(content, str) else content.decode(errors="replace")
        text = " ".join(self(text).split())
        return printable(text[:most]) + ("..." if len(text) > most else "")

    def job_name(self, job: str) -> str:
        """A job's ID, safe to show and still unique. A URL loses its query, which may be signed."""
        name = self.excerpt(job.partition("?")[0], 100)
        digest = hashlib.sha256(job.encode(errors="replace")).hexdigest()[:8]
        return name if name == job else f"{name}#{digest}"

    def _in_plain_text(self, text: str) -> Iterator[Found]:
        for secret in self._suspects(text):
            for start, end in secret.spans(text):
                if len(secret.value) >= _STANDS_ALONE_BELOW or _stands_alone(text, start, end):
                    yield start, end, secret.name

    def _in_base64(self, text: str) -> Iterator[Found]:
        """Finds secrets in base64: in a longer message, in either alphabet, across line breaks.

        All that could be base64 is decoded as one run, from each of its four alignments.
        """
        unescaped = _ESCAPE.sub(_unescape, text)
        digits = _NOT_BASE64.sub("", unescaped)
        places: list[int] = []
        for skipped in range(4):
            run = digits[skipped:]
            decoded = base64.urlsafe_b64decode(run + "A" * (-len(run) % 4)).decode("latin-1")
            for secret in self._suspects(decoded):
                if len(secret.value) < _SHORTEST_IN_BASE64:
                    continue
                for start, end in secret.spans(decoded):
                    places = places or [d.start() for d in _BASE64_DIGIT.finditer(unescaped)]
                    first = skipped + start * 4 // 3
                    last = min(skipped + (end * 4 - 1) // 3, len(places) - 1)
                    yield places[first], places[last] + 1, secret.name


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _stands_alone(text: str, start: int, end: int) -> bool:
    return not (_character_before(text, start).isalnum() or text[end : end + 1].isalnum())


def _character_before(text: str, start: int) -> str:
    # The last letter of an escape, as in "%20" or "\n", is no part of a word.
    return _ESCAPE.sub(" ", text[max(0, start - 10) : start])[-1:]


def _is_cut(part: str, is_marked: bool, neighbour: str) -> bool:
    """Whether `part` of a secret is an echo of it, given what stands where it breaks off."""
    if is_marked or len(part) >= _ALWAYS_A_PART:
        return True
    is_long = len(part) >= _SHORTEST_UNMARKED_PART
    return is_long and not neighbour.isalnum() and bool(_NOT_WORDS.search(part))


def _step_on(text: str, position: int, char: str) -> int | None:
    """Where `char` ends, if it starts at `position` in any spelling."""
    if char.isascii() and char.isalnum():
        return position + 1 if text.startswith(char, position) else None
    match = re.match(_any_escape(char), text[position : position + _LONGEST_ESCAPE])
    return position + match.end() if match else None


def _step_back(text: str, position: int, char: str) -> int | None:
    """Where `char` starts, if it ends at `position` in any spelling."""
    if char.isascii() and char.isalnum():
        return position - 1 if text.endswith(char, 0, position) else None
    before = text[max(0, position - _LONGEST_ESCAPE) : position]
    match = re.search(_any_escape(char) + r"\Z", before)
    return position - len(match[0]) if match else None


def _unescape(escape: re.Match[str]) -> str:
    """The character that an escape stands for, padded so that the text keeps its length."""
    if escape[1]:
        meant = chr(int(escape[1], 16))
    else:
        meant = html.unescape(escape[0]) if escape[0].startswith("&") else ""
    return meant.rjust(len(escape[0]))


def _pattern(secret: str) -> str:
    return "".join(map(_any_escape, secret))


@cache
def _any_escape(char: str) -> str:
    """A pattern for a character as any library escapes it for JSON, URLs or HTML, even twice."""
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
