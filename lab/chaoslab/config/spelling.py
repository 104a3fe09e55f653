"""Matches a word as typed to a known one."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

from chaoslab.config import limits
from chaoslab.config.errors import Unexpected, listed, show

_SEPARATORS = re.compile(r"[\s_\u2010-\u2015-]+")


@lru_cache(maxsize=1024)
def fold(word: str) -> str:
    """One form for spellings that differ only in case, in width, or in `_`, `-` and space."""
    return _SEPARATORS.sub("_", unicodedata.normalize("NFKC", word).strip().casefold())


def find(typed: str, known: Iterable[str]) -> str | None:
    """The known word that is the same once both are folded."""
    folded = fold(typed)
    return next((word for word in known if fold(word) == folded), None)


def nearest(typed: object, known: Iterable[str]) -> str | None:
    """The known word that was probably meant."""
    if not isinstance(typed, str):
        return None
    words = {fold(word): word for word in known}
    close = difflib.get_close_matches(fold(typed[: limits.NAME_LENGTH]), words, n=1)
    return words[close[0]] if close else None


def suggestion(typed: object, known: Iterable[str]) -> str:
    """A sentence to end a message with, or nothing if no word is near."""
    word = nearest(typed, known)
    return f". Did you mean {show(word)}?" if word else ""


def pick(typed: object, known: Collection[str]) -> str:
    """Finds the known word, or raises an error that lists the choices."""
    if isinstance(typed, str) and (word := find(typed, known)):
        return word
    raise Unexpected(typed, listed([show(word) for word in known]), nearest(typed, known))
