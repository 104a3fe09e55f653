"""Reads and writes lengths of time. It is strict: a misread time spoils a run unnoticed."""

import re
from decimal import Decimal
from typing import NamedTuple

from chaoslab.config.errors import Unexpected
from chaoslab.config.quantities import (
    NUMBER,
    bare_number,
    notation_hint,
    refuse_grouping,
    short_text,
)
from chaoslab.config.spelling import nearest

_UNITS = {
    name: Decimal(seconds)
    for seconds, names in {
        "0.001": "ms msec msecs millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
    }.items()
    for name in names.split()
}
_PART = re.compile(rf"({NUMBER}) ?([a-z]+) ?")
# Not three dots: "1...5s" could be 1 s to 0.5 s.
_BETWEEN = re.compile(r"(?<!\.)\.\.(?!\.)|[\u2010-\u2015-]| to ")


class Range(NamedTuple):
    """A span of seconds, from which a time is drawn evenly. A single time has both ends alike."""

    low: float
    high: float

    @classmethod
    def exactly(cls, seconds: float) -> "Range":
        return cls(seconds, seconds)


AT_ONCE = Range(0.0, 0.0)


def read_time(value: object) -> float:
    """A time such as "1h30m", in seconds."""
    text = short_text(value).lower()
    if (seconds := _seconds(text)) is not None:
        _refuse_grouping(value)
        return seconds
    if bare_number(value) == 0:
        return 0.0
    if _ends(text):
        raise Unexpected(value, 'a single time such as "30s": this key takes no range')
    raise _not_a_time(value, 'a time such as "30s", "100ms" or "1h30m"')


def read_range(value: object) -> Range:
    """A range such as "20s..30s", or a single time."""
    text = short_text(value).lower()
    if _seconds(text) is not None or bare_number(value) == 0:
        return Range.exactly(read_time(value))
    ends = _ends(text)
    if ends is None:
        raise _not_a_time(value, 'a time such as "30s" or "1h30m", or a range such as "20s..30s"')
    _refuse_grouping(value)
    if ends.low > ends.high:
        found = f"{write_time(ends.low)} to {write_time(ends.high)}"
        raise Unexpected(value, f"the shorter time first, but this is {found}")
    return ends


def write_time(seconds: float) -> str:
    """A time for people to read, such as "100 ms", "1.5 s" or "1 h 30 min"."""
    if 0 < seconds < 1:
        return f"{seconds * 1000:g} ms"
    minutes, rest = divmod(round(seconds, 3), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = ((days, "day" if days == 1 else "days"), (hours, "h"), (minutes, "min"), (rest, "s"))
    return " ".join(f"{amount:g} {unit}" for amount, unit in parts if amount) or "0 s"


def write_range(times: Range) -> str:
    low, high = map(write_time, times)
    return low if low == high else f"{low} to {high}"


def _refuse_grouping(value: object) -> None:
    units = {_UNITS.get(unit) for _, unit in _PART.findall(short_text(value).lower())}
    refuse_grouping(value, whole=units == {_UNITS["ms"]})


def _seconds(text: str) -> float | None:
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _UNITS for _, unit in parts):
        return None
    sizes = [_UNITS[unit] for _, unit in parts]
    # "10s 20s" is more likely a range gone wrong than a sum.
    if sizes != sorted(set(sizes), reverse=True):
        return None
    return float(sum(Decimal(amount) * _UNITS[unit] for amount, unit in parts))


def _ends(text: str) -> Range | None:
    halves = [half.strip() for half in _BETWEEN.split(text)]
    if len(halves) != 2:
        return None
    first, last = halves
    if re.fullmatch(NUMBER, first) and (part := _PART.fullmatch(last)):
        first += part[2]
    low, high = (0.0 if bare_number(half) == 0 else _seconds(half) for half in (first, last))
    return None if low is None or high is None else Range(low, high)


def _not_a_time(value: object, expected: str) -> Unexpected:
    number = bare_number(value)
    if number is not None and number > 0:
        amount = number if re.fullmatch(NUMBER, str(number)) else 30
        return Unexpected(value, f'a time with its unit, such as "{amount}s" or "{amount}ms"')
    words = re.findall("[a-z]+", short_text(value).lower())
    unknown = next((word for word in words if word not in _UNITS), None)
    hint = notation_hint(value)
    return Unexpected(value, expected + hint, None if hint else nearest(unknown, _UNITS))
