"""Tells an idempotency key that a program drew at random from one that two callers could pick."""

import re

# A UUID, or what Math.random() gives in any base, as in an app that has no UUIDs.
_DRAWN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b0\.[0-9a-z]{8,}")
_HEX = re.compile(r"[0-9a-f]{16,}")
_PIECE = re.compile(r"[A-Za-z0-9]+")
_NUMBER = re.compile(r"[0-9]+")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_VOWEL = re.compile(r"[aeiouy]")
_UNPRONOUNCEABLE = re.compile(r"[^aeiouy]{5}|q[^u]|j[^aeiou]|[^aeiouyn][xzj]|^[^aeiouys]{3}|.{16}")
_ISO_TIME = re.compile(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}T[0-9:.]+Z?")
# More than any counter has, or a time in nanoseconds.
_MANY_DIGITS = 24
_FEWEST_CHARACTERS = 10
_FEWEST_DIFFERENT = 7


def looks_random(key: str) -> bool:
    """Whether enough of it is left once its words, counters and times are taken away."""
    if _is_varied("".join(_DRAWN.findall(key.lower()))):
        return True
    key = _ISO_TIME.sub("-", key)
    digits = "".join(_NUMBER.findall(key))
    rest = "".join(piece for piece in _PIECE.findall(key) if not _is_written(piece))
    return _is_varied(rest) or (len(digits) >= _MANY_DIGITS and _is_varied(digits))


def _is_varied(text: str) -> bool:
    return len(text) >= _FEWEST_CHARACTERS and len(set(text)) >= _FEWEST_DIFFERENT


def _is_written(piece: str) -> bool:
    """As a person or a counter would: 42, order, INV0007, user42Order7."""
    if piece.isdigit():
        return True
    if _HEX.fullmatch(piece.lower()) or len(_NUMBER.findall(piece)) > 2:
        return False
    words = [word.lower() for word in _WORD.findall(piece)]
    if len(words) == 1 and len(words[0]) <= 3:
        return True
    return all(_VOWEL.search(word) and not _UNPRONOUNCEABLE.search(word) for word in words)
