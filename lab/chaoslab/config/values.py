"""The types of value that keys take, each with its unit and its bounds."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Annotated, Generic, Literal, TypeVar, get_args

from chaoslab.config import limits, quantities
from chaoslab.config.errors import Unexpected, show
from chaoslab.config.spelling import fold, pick
from chaoslab.config.times import Range, read_range, read_time, write_time

T = TypeVar("T", covariant=True)
N = TypeVar("N", int, float)
ValueUnit = Literal["seconds", "share", "bits/s", "bytes", "watts", "number"]

_SWITCH = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off", "none", "never"), False),
}
# What would steer a terminal, reorder the text around it, or make an XML file invalid.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


@dataclass(frozen=True)
class ValueType(Generic[T]):
    """How a key's value is read. Annotating a dataclass's field with one makes the field a key."""

    read: Callable[[object], T]  # raises `Unexpected`
    unit: ValueUnit = "number"  # for writing it to a file, and for the axis of a sweep
    meaning: str = field(default="", compare=False)  # of the key, for the manual

    def __call__(self, value: object) -> T:
        return self.read(value)

    def means(self, meaning: str = "") -> "ValueType[T]":
        """The same type of value, with the words for one key."""
        return replace(self, meaning=meaning)


def switch(value: object) -> bool | None:
    """On or off, or None for a value that says neither."""
    if isinstance(value, str):
        return _SWITCH.get(fold(value))
    return value if isinstance(value, bool) else None


@ValueType
def flag(value: object) -> bool:
    if (on := switch(value)) is None:
        raise Unexpected(value, "true or false")
    return on


def text(longest: int) -> ValueType[str]:
    def read(value: object) -> str:
        if not isinstance(value, str):
            raise Unexpected(value, "text in quotes")
        if len(value) > longest:
            raise Unexpected(value, f"at most {longest:,} characters, not {len(value):,}")
        if control := _CONTROL.search(value):
            raise Unexpected(value, f"text without the control character {show(control[0])}")
        return value.strip()

    return ValueType(read)


def count(least: int, most: int) -> ValueType[int]:
    return ValueType(lambda value: quantities.read_count(value, least, most))


def seconds(least: float, most: float) -> ValueType[float]:
    return _bounded(read_time, write_time, "seconds", least, most)


def size(most: int) -> ValueType[int]:
    return _bounded(quantities.read_size, quantities.write_size, "bytes", 1, most)


def one_of(literal: object) -> ValueType[str]:
    """One of the words of a `Literal`."""
    words = get_args(literal)
    return ValueType(
        lambda value: "off" if "off" in words and switch(value) is False else pick(value, words)
    )


def some_of(words: Collection[str]) -> ValueType[tuple[str, ...]]:
    """One of the words, or a list of them."""

    def read(value: object) -> tuple[str, ...]:
        typed = value if isinstance(value, list) else [value]
        return tuple(dict.fromkeys(pick(each, words) for each in typed))

    return ValueType(read)


def or_off(usual: ValueType[T]) -> ValueType[T | None]:
    """A type of value that also takes `false`, for None."""

    def read(value: object) -> T | None:
        try:
            return None if switch(value) is False else usual(value)
        except Unexpected as error:
            error.advice = "To switch it off, write false"
            raise

    return ValueType(read, usual.unit)


def _bounded(
    read: Callable[[object], N], write: Callable[[float], str], unit: ValueUnit, least: N, most: N
) -> ValueType[N]:
    def read_within(value: object) -> N:
        if (amount := read(value)) < least:
            raise Unexpected(value, f"at least {write(least)}")
        if amount > most:
            raise Unexpected(value, f"at most {write(most)}")
        return amount

    return ValueType(read_within, unit)


def _read_time_range(value: object) -> Range:
    if (times := read_range(value)).high > limits.LONGEST_TIME:
        raise Unexpected(value, f"at most {write_time(limits.LONGEST_TIME)}")
    return times


time = seconds(0, limits.LONGEST_TIME)
interval = seconds(limits.SHORTEST_INTERVAL, limits.LONGEST_TIME)
round_trip = seconds(0, limits.LONGEST_RTT)
time_range = ValueType(_read_time_range, "seconds")
share = ValueType(quantities.read_share, "share")
power = _bounded(quantities.read_power, quantities.write_power, "watts", 0, limits.MOST_POWER)
bandwidth = _bounded(
    quantities.read_bandwidth, quantities.write_bandwidth, "bits/s", *limits.BANDWIDTH
)

Flag = Annotated[bool, flag]
Interval = Annotated[float, interval]
IntervalOrOff = Annotated[float | None, or_off(interval)]
Time = Annotated[float, time]
Power = Annotated[float, power]
Share = Annotated[float, share]
TimeRange = Annotated[Range, time_range]
