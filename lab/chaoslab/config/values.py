"""The kinds of value that keys take, each with its bounds. A reader raises `Unexpected`."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, get_args

from pydantic import PlainValidator

from chaoslab.config import limits
from chaoslab.config.errors import Unexpected, show
from chaoslab.config.quantities import (
    read_bandwidth,
    read_count,
    read_power,
    read_share,
    read_size,
    write_bandwidth,
    write_power,
    write_size,
)
from chaoslab.config.spelling import fold, pick
from chaoslab.config.times import Range, read_range, read_time, write_time

_SWITCH = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off", "none", "never"), False),
}
# What would steer a terminal, reorder the text around it, or make an XML file invalid.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def switch(value: object) -> bool | None:
    """On or off, or None for a value that says neither."""
    if isinstance(value, str):
        return _SWITCH.get(fold(value))
    return value if isinstance(value, bool) else None


def flag(value: object) -> bool:
    if (on := switch(value)) is None:
        raise Unexpected(value, "true or false")
    return on


def interval(value: object) -> float:
    return _within(value, read_time(value), limits.SHORTEST_INTERVAL, limits.LONGEST_TIME)


def interval_or_auto(value: object) -> float | None:
    return None if isinstance(value, str) and fold(value) == "auto" else interval(value)


def time(value: object) -> float:
    return _within(value, read_time(value), 0, limits.LONGEST_TIME)


def power(value: object) -> float:
    return _within(value, read_power(value), 0, limits.MOST_POWER, write_power)


def size(most: int) -> Callable[[object], int]:
    return lambda value: int(_within(value, read_size(value), 1, most, write_size))


def round_trip(value: object) -> float:
    return _within(value, read_time(value), 0, limits.LONGEST_RTT)


def worker_timeout(value: object) -> float:
    return _within(value, read_time(value), *limits.WORKER_TIMEOUT)


def steps(value: object) -> int:
    with suppress(Unexpected):
        if (number := read_count(value, 1, 3)) != 2:
            return number
    raise Unexpected(value, "1, or 3 for reserve, charge and ship")


def time_range(value: object) -> Range:
    times = read_range(value)
    _within(value, times.high, 0, limits.LONGEST_TIME)
    return times


def bandwidth(value: object) -> float:
    bounds = limits.LEAST_BANDWIDTH, limits.MOST_BANDWIDTH
    return _within(value, read_bandwidth(value), *bounds, write_bandwidth)


def some_devices(value: object) -> float:
    if not (share := read_share(value)):
        raise Unexpected(value, "a share above 0%, or the fault would hit no device")
    return share


def text(value: object, longest: int = limits.DESCRIPTION_LENGTH) -> str:
    if not isinstance(value, str):
        raise Unexpected(value, "text in quotes")
    if len(value) > longest:
        raise Unexpected(value, f"at most {longest:,} characters, not {len(value):,}")
    if control := _CONTROL.search(value):
        raise Unexpected(value, f"text without the control character {show(control[0])}")
    return value.strip()


def count(least: int, most: int) -> Callable[[object], int]:
    return lambda value: read_count(value, least, most)


def one_of(literal: object) -> Callable[[object], str]:
    words = get_args(literal)
    return lambda value: "off" if "off" in words and switch(value) is False else pick(value, words)


def some_of(words: Sequence[str]) -> Callable[[object], tuple[str, ...]]:
    """One of the words, or a list of them."""
    return lambda value: tuple(
        dict.fromkeys(pick(each, words) for each in (value if isinstance(value, list) else [value]))
    )


def or_off(read: Callable[[object], object]) -> Callable[[object], object]:
    """Also takes `false`, which gives None."""

    def read_unless_off(value: object) -> object:
        if switch(value) is False:
            return None
        try:
            return read(value)
        except Unexpected as mistake:
            sentence = str(mistake) if str(mistake).endswith("?") else f"{mistake}."
            mistake.args = (f"{sentence} To switch it off, write false",)
            raise

    return read_unless_off


def read_by(read: Callable[[object], object]) -> PlainValidator:
    """The annotation that makes a field a key of the file."""
    return PlainValidator(read)


def _within(
    value: object,
    amount: float,
    least: float,
    most: float,
    write: Callable[[float], str] = write_time,
) -> float:
    if amount < least:
        raise Unexpected(value, f"at least {write(least)}")
    if amount > most:
        raise Unexpected(value, f"at most {write(most)}")
    return amount


Flag = Annotated[bool, read_by(flag)]
Interval = Annotated[float, read_by(interval)]
IntervalOrOff = Annotated[float | None, read_by(or_off(interval))]
Time = Annotated[float, read_by(time)]
Power = Annotated[float, read_by(power)]
Share = Annotated[float, read_by(read_share)]
TimeRange = Annotated[Range, read_by(time_range)]
DeviceCount = Annotated[int, read_by(count(1, limits.DEVICES))]
