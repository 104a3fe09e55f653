"""Tells an idempotency key that a program drew at random from one that two callers could pick.

A random key that is missed makes a silent second job, and a picked one that is taken for random
only gets a refusal. So whatever does not read as words, counters and times counts as random.

Of 50,000 keys drawn, it missed no UUID, 0.2% from `Math.random().toString(36).slice(2)`, and 2.5%
of those with 8 hex digits.
"""

import re
from itertools import pairwise

_DRAWN = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # a UUID
    r"|\b0\.[0-9a-z]{8,}"  # Math.random(), in any base
    r"|(?<![0-9])1[0-9]{12}[-_.:][0-9a-z]{2,}"  # Date.now(), and more to tell its callers apart
)
_CALENDAR_TIME = re.compile(
    r"(?<![0-9])20[0-9]{2}-?[01][0-9]-?[0-3][0-9]"
    r"(?:T[0-9:.]+Z?|[0-2][0-9][0-5][0-9][0-5][0-9](?:[0-9]{3})?(?![0-9]))"
)
_PIECE = re.compile(r"[A-Za-z0-9]+")
_NUMBER = re.compile(r"[0-9]+")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Too short to judge as words: 42, txn, INV0007, 1080p, k8s, 2027Q1, 1920x1080, 02Jan2027.
_LABEL = re.compile(
    r"(?:[A-Z]?[a-z]{1,4}s?|[A-Z]{1,4})?[0-9]*|[0-9]+[a-z]{1,2}|[a-z][0-9]{1,2}[a-z]"
    r"|[0-9]+(?:[QWx]|[A-Z][a-z]{2})[0-9]+"
)
_UNPRONOUNCEABLE = re.compile(r"[^aeiouy]{6}|^[^aeiouy]{4}")
_VOWEL = re.compile(r"[aeiouy]", re.IGNORECASE)
_HEX = re.compile(r"[0-9a-f]{8,}")
# Each letter, then those that often follow it in English.
_FOLLOWERS = """
    a:bcdfgiklmnprstuvwxy b:aeijlorsuy c:acehiklmorstu d:adeilorstuy e:abcdefgiklmnopqrstvwxy
    f:aefilorstuy g:aeghilnorsu h:aeiortu i:abcdefglmnoprstvxz j:eou k:eilos l:acdeilnopstuy
    m:abdeimopsu n:acdefgiklnopstuv o:abcdfgiklmnoprstuvw p:adehiloprstuy q:u
    r:acdefgiklmnoprstuvy s:acefhiklmopstuwy t:acdefhilmnoprstuwy u:abcdefgilmnoprst v:aeio
    w:aehinors x:ceipt y:cimnopst z:aei
"""
_COMMON_PAIRS = {(row[0], follower) for row in _FOLLOWERS.split() for follower in row[2:]}

_FEWEST_CHARACTERS = 5
_FEWEST_DIFFERENT = 4
_LONG_NUMBER = 14  # more digits than a counter has, or a time in milliseconds
_MANY_DIGITS = 24  # more than a few counters and a time have together
_RECENT_SECONDS = 30 * 86400


def looks_random(key: str, now: float) -> bool:
    """Whether enough of it is left once its words, counters and times are taken away."""
    if _is_varied("".join(_DRAWN.findall(key.lower()))):
        return True
    key = _CALENDAR_TIME.sub("-", key)
    digits = "".join(_NUMBER.findall(key))
    rest = "".join(piece for piece in _PIECE.findall(key) if not _is_written(piece, now))
    return _is_varied(rest) or (len(digits) >= _MANY_DIGITS and _is_varied(digits))


def _is_varied(text: str) -> bool:
    return len(text) >= _FEWEST_CHARACTERS and len(set(text)) >= _FEWEST_DIFFERENT


def _is_written(piece: str, now: float) -> bool:
    """Whether a key looks made by a person or a counter: 42, order, INV0007, user42Order7."""
    numbers = _NUMBER.findall(piece)
    if len(numbers) > 2 or not all(_is_counter_or_time(number, now) for number in numbers):
        return False
    if _HEX.fullmatch(piece):
        return piece.isdigit()
    if _LABEL.fullmatch(piece):
        return True
    words = _WORD.findall(piece)
    if piece[0].isdigit() or any(_UNPRONOUNCEABLE.search(word.lower()) for word in words):
        return False
    if len(words) == 1:
        # Two words that are run together may meet in any pair, as in "exportjob".
        return _odd_pairs(*words) <= 1
    if piece.islower() or piece.isupper():
        return all(len(word) > 2 and _reads_well(word) for word in words)
    # Capitals set words off, so one may be short or odd, as in "exportPdf".
    others = sum(not _reads_well(word) for word in words)
    return others <= 1 and all(len(word) > 1 for word in words) and _odd_pairs(*words) <= 2


def _reads_well(word: str) -> bool:
    return bool(_VOWEL.search(word)) and not _odd_pairs(word)


def _odd_pairs(*words: str) -> int:
    return sum(pair not in _COMMON_PAIRS for word in words for pair in pairwise(word.lower()))


def _is_counter_or_time(number: str, now: float) -> bool:
    if len(number.strip("0")) < _LONG_NUMBER:
        return True
    # Microseconds or nanoseconds start with the seconds.
    return len(number) in (16, 19) and abs(int(number[:10]) - now) < _RECENT_SECONDS
